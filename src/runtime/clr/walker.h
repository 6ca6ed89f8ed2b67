/*
 * walker.h: read the objects and roots of a .NET heap into a graph.
 *
 * Threads stop at any instruction, and the GC may have been at work. What makes no sense is
 * reported, never skipped; the caller then lets the process run a little, and begins again.
 */
#pragma once

#include "model/heap/graph.h"
#include "runtime/clr/shape.h"

struct region_copy {
	const struct process_access *memory;
	uint64_t *words;
	const struct gc_region *region; /* that ->words hold; or NULL */
};

/** Set the first two members and zero the rest. */
struct heap_walker {
	struct clr_runtime *runtime;
	struct heap_graph *graph;

	struct gc_regions regions;
	struct clr_roots roots; /* statics by address, threads by ->next_object */
	VEC(struct clr_stack) stacks;
	uint64_t problem_address; /* where a walk failed */
	size_t unread_stacks; /* of threads that were running managed code */

	struct idmap by_type; /* its ids are the graph's too */
	VEC(struct shape) shapes;
	offset_list offsets;

	struct region_copy copy;
	uint64_t *window; /* a copy of the heap from ->window_start on */
	uint64_t window_start, window_size;
	uint64_t used_bytes[GC_SPACES], free_bytes;
};

void heap_walker_deinit(struct heap_walker *walker);

/** List the regions, for a graph that is empty. Fails if the GC is rearranging them. */
bool heap_walker_begin(struct heap_walker *walker);

/**
 * Add the roots, but only copy the stacks. @registers are those of the threads that are stopped.
 */
bool heap_walker_add_roots(struct heap_walker *walker, const struct clr_registers *registers,
			   size_t count);

/** Add the objects of @region. @next, which may be NULL, is read ahead. */
bool heap_walker_add_region(struct heap_walker *walker, const struct gc_region *region,
			    const struct gc_region *next);

/** Add objects until @size bytes of @region are read, to time it. Returns how far that got. */
uint64_t heap_walker_sample(struct heap_walker *walker, const struct gc_region *region,
			    uint64_t size);

/** Whether no GC has moved anything since heap_walker_begin(). */
bool heap_walker_is_current(const struct heap_walker *walker);

/** Add the roots in the copies of the stacks. heap_walker_finish() does it. */
void heap_walker_scan_stacks(struct heap_walker *walker);

/**
 * Scan the stacks, name the types and their fields, and account for the spaces, after the pause.
 */
void heap_walker_finish(struct heap_walker *walker);
