/* gc.h: the regions, handles and finalizer queues of the GC that CoreCLR and NativeAOT share. */
#pragma once

#include "runtime/clr/descriptor.h"

/** The GC's own generations, in its order; then what it does not collect. */
enum gc_space { GC_GEN0, GC_GEN1, GC_GEN2, GC_LARGE, GC_PINNED, GC_FROZEN, GC_SPACES };

/** Where the GC keeps its state. */
struct gc {
	const struct process_access *memory;
	uint64_t invalid_count, handle_map;
	uint64_t heap_count, heaps; /* 0 unless it is the server GC */

	/* Offsets in each heap of the server GC; else addresses. */
	uint64_t generations, ephemeral_region, allocated, finalizer_queue;

	uint64_t generation_size, first_region;
	uint64_t generation_start; /* CLR_ABSENT unless generations share a segment */
};

/** From the GcDacVars at @address. Fails if they are not that, or of an unknown version. */
bool gc_init_from_variables(struct gc *gc, const struct process_access *memory, uint64_t address);

/** Fails if @descriptor has no part for the GC, or describes another layout than we know. */
bool gc_init_from_descriptor(struct gc *gc, const struct process_access *memory,
			     struct clr_descriptor *descriptor);

/** Whether it is moving objects just now. */
bool gc_is_busy(const struct gc *gc);

struct gc_region {
	uint64_t start, end; /* of its objects */
	uint64_t committed;
	enum gc_space space;
};

struct gc_regions {
	VEC(struct gc_region) list; /* by address; none is empty */
	uint64_t fingerprint; /* changes with every GC that any object survives */
	uint64_t old_fingerprint; /* changes when generation 2 gains or moves an object */
};

/** Replace @regions. Fails if they make no sense, as happens while the GC rearranges them. */
bool gc_read_regions(const struct gc *gc, struct gc_regions *regions);

/** The bytes in each generation, less the gaps between its objects. It fails as that does. */
bool gc_read_sizes(const struct gc *gc, uint64_t sizes_out[GC_FROZEN]);

enum gc_hold { GC_STRONG, GC_PINNING, GC_DEPENDENT, GC_FINALIZER_QUEUE };

/** A dependent handle keeps @dependent alive for as long as @object is. */
typedef void gc_visitor(void *context, enum gc_hold hold, uint64_t object, uint64_t dependent);

/** Visit all handles but the weak ones, and the objects that wait for their finalizers. */
bool gc_each_root(const struct gc *gc, gc_visitor *visit, void *context);

/** How many objects wait for their finalizers. */
uint64_t gc_count_finalizer_queue(const struct gc *gc);
