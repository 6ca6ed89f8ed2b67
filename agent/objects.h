/* objects.h: copy the heap objects that a captured stack leads to; see heap_plan.h. */
#pragma once

#include "protocol.h"

#include <stdbool.h>

/**
 * Append them to @record, which has its stack, in the room that is left in it. Only the kernel
 * reads the heap, through @memory_fd, so no address can cause a fault.
 */
void objects_copy(const struct heap_plan *plan, int memory_fd, struct agent_record *record,
		  bool has_registers);
