/* heap_copies.h: plan which objects the agent copies with a stack, and read those copies. */
#pragma once

#include "heap_plan.h"
#include "symbols/walk.h"

/** The agent may be reading @plan. A rule that finds no room is dropped. */
void heap_plan_add(struct heap_plan *plan, struct heap_rule rule);

/** Have the agent follow @plan, which is filled, with @room bytes for each stack. */
void heap_plan_start(struct heap_plan *plan, uint32_t room);

/** The copy after @previous, or the first if that is NULL. Returns NULL at the end. */
const struct heap_copy *heap_copies_next(const struct capture *capture,
					 const struct heap_copy *previous);

/** The process's memory as far as it is in the copies of @capture, which must outlast it. */
struct process_access heap_copies_access(const struct capture *capture);
