/* A JVM's heap dump, from its bytes to a sealed graph. */
#include "base/fd.h"
#include "format/hprof/hprof.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(fd_close) int fd = fuzz_file(data, size);
	SCOPED(mem_drop) char *path = mem_printf("/proc/self/fd/%d", fd);
	SCOPED(heap_drop) struct heap_graph *graph = heap_create(0);
	SCOPED(stream_drop) struct stream *stream = NULL;

	fuzz_must(stream_open_file(path, &stream));
	if (error_ignore(hprof_format.read(stream, graph) ?: heap_seal(graph)))
		return 0;
	for (uint32_t i = 0; i < graph->count; i++)
		REQUIRE(graph->type_of.items[i] < graph->types.count);
	for (uint32_t i = 0; i < graph->reference_count; i++)
		REQUIRE(graph->targets.items[i] < graph->count ||
			graph->targets.items[i] == HEAP_NONE);
	return 0;
}
