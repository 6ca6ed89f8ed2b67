/*
 * awaits.h: all async methods of a CoreCLR that are suspended, as chains.
 *
 * The oldest generation is most of a heap and seldom gains objects, so it can be searched while the
 * process runs. Only the young ones, and the boxes themselves, need it to stand still.
 */
#pragma once

#include "model/stacks.h"
#include "runtime/clr/async_frames.h"
#include "runtime/clr/scan.h"

struct pending_box {
	uint64_t address, awaited, next;
	const struct async_type *type;
	const char *label; /* of what it awaits */
	int32_t state;
	bool is_youngest; /* it is in generation 0, where addresses are soon used again */
	bool awaits_task; /* and no other kind of source */
	bool is_awaiting_box; /* another pending box leads to it */
	uint32_t stack; /* its chain, from the outermost method to it; 0 until that is known */
	uint32_t depth;
};

/** Chains that are at the same awaits, and wait for the same kind of thing. */
struct await_chains {
	uint32_t stack; /* in ->stacks, whose frames are those of the table */
	const char *label;
	uint64_t count, lasting;
};

/** Set the first member, and the same in ->scan; the rest is zeroes. */
struct clr_awaits {
	struct clr_async *async;
	struct box_scan scan;

	struct gc_regions regions;
	uint64_t old_fingerprint; /* of the oldest generation, if ->scan begins with its boxes */
	size_t old_boxes, old_runtime_tasks;
	VEC(struct pending_box) boxes; /* by address */

	struct idmap earlier; /* the awaits of the last grouping */
	uint64_t earlier_fingerprint;
	struct stacks stacks;
	VEC(struct await_chains) groups;
};

void clr_awaits_deinit(struct clr_awaits *awaits);

/** Search the oldest generation, unless nothing has changed there. It fails if a GC comes. */
bool clr_awaits_scan_old(struct clr_awaits *awaits, uint64_t deadline_ns);

/** Whether clr_awaits_scan_old() has nothing to do. */
bool clr_awaits_know_old(struct clr_awaits *awaits);

/** After that, search the rest and fill ->boxes. It fails if a GC comes, or at @deadline_ns. */
bool clr_awaits_read(struct clr_awaits *awaits, uint64_t deadline_ns);

/** Equal for two readings that found the same boxes at the same awaits. */
uint64_t clr_awaits_hash(const struct clr_awaits *awaits);

/** Replace ->groups with the chains of ->boxes. It needs no pause. */
void clr_awaits_group(struct clr_awaits *awaits, struct async_frames *frames);
