/* walker.h: the frames of a HotSpot JVM, from JDK 8 on, with nothing loaded into it. */
#pragma once

#include "runtime/hotspot/vmstructs.h"
#include "symbols/walk.h"

/**
 * @process and the context of @exports must outlast the walker. A JVM that is still starting is
 * read once it has; if it turns out not to be readable then, the walker's warning says so.
 *
 * Returns NULL if the JVM cannot be read, with a warning as a heap string in *problem_out.
 */
struct runtime_walker *hotspot_walker_create(const struct process_access *process,
					     struct jvm_exports exports, char **problem_out);

/** That warning, for some other @reason. */
char *hotspot_unreadable(const char *reason);
