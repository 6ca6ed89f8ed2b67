/*
 * layout.h: a .gcdump file is a GCHeapDump in FastSerialization; see GCHeapDump.cs, Graph.cs and
 * MemoryGraph.cs in dotnet/diagnostics, src/Tools/dotnet-gcdump/DotNetHeapDump.
 *
 * Its graph has types, an offset for each node, and one blob with each node's type, size and
 * children. The roots are a tree of nodes with no size, whose names are in brackets.
 *
 * The format has no place for fields, so ours go where other readers pass over them: each child's
 * slot follows the node in the blob, and their names are lines of the collection log.
 */
#pragma once

#include "model/heap/graph.h"

#define GCDUMP_MAGIC "!FastSerialization.1"
#define GCDUMP_DUMP_TYPE "GCHeapDump"
#define GCDUMP_GRAPH_TYPE "Graphs.MemoryGraph"
#define GCDUMP_VERSION 10
#define GCDUMP_STATIC_PREFIX "static var "

/*
 * The first line of our log. Each of the others is a word, numbers and perhaps a text:
 * "field TYPE SLOT NAME", "statics TYPE OWNER", "size NODE BYTES" for what the blob cannot hold,
 * "space BYTES NAME", "free BYTES", "unreachable COUNT BYTES",
 * "rss MANAGED NATIVE STACKS CODE FILES" and "caveat TEXT".
 */
#define GCDUMP_LOG_START "sideflame heap 1\n"

enum gcdump_tag {
	GCDUMP_NULL = 1,
	GCDUMP_REFERENCE = 2,
	GCDUMP_BEGIN = 4,
	GCDUMP_END = 6,
	GCDUMP_BYTE = 8,
	GCDUMP_SKIP_REGION = 12,
	GCDUMP_STRING = 13,
};

/** The nodes right under the root. */
static const char *const gcdump_root_groups[HEAP_ROOT_KINDS] = {
	[HEAP_ROOT_STATIC] = "static vars", [HEAP_ROOT_THREAD_STATIC] = "thread static vars",
	[HEAP_ROOT_THREAD] = "threads",	    [HEAP_ROOT_STACK] = "local vars",
	[HEAP_ROOT_HANDLE] = "handles",	    [HEAP_ROOT_FINALIZER] = "finalizer queue",
	[HEAP_ROOT_OTHER] = "other roots",
};
