/*
 * coreclr.h: the data structures of a live CoreCLR.
 *
 * Offsets come from the runtime's descriptor where it has them, and else from a table for its
 * version. Either way they are first tried on System.Object and the main thread.
 */
#pragma once

#include "base/error.h"
#include "runtime/clr/gc.h"
#include "symbols/ecma335.h"

/** Offsets in the runtime's structures. One that a version lacks is 0. */
struct coreclr_layout {
	uint64_t first_thread;
	uint64_t thread_link, thread_id, thread_managed_id;
	uint64_t thread_frame, thread_is_cooperative, thread_stack_high;
	uint64_t thread_allocation, thread_locals, locals_allocation, thread_statics;
	uint64_t statics_in_flight;
	uint64_t domain_assemblies, assembly_module;
	uint64_t module_base, module_types, module_instances, module_allocator, module_statics;
	uint64_t allocator_handle;
	uint64_t pinvoke_sp; /* in the Frame of a P/Invoke: the stack pointer of its caller */
	uint64_t helper_classes; /* in ->dac_table: the vtables of HelperMethodFrame and its kin */
};

struct coreclr_module {
	uint8_t *data;
	struct ecma_metadata metadata; /* empty for one that was emitted at run time */
};

struct coreclr {
	const struct clr_image *image;
	const struct process_access *memory;
	unsigned major;
	struct coreclr_layout layout;
	struct gc gc;
	uint64_t thread_store, domain, object_type, free_type;
	uint64_t dac_table;
	uint64_t sync_table; /* the variable that points to it; 0 in .NET 8, which does not say */

	struct idmap by_address;
	VEC(struct coreclr_module *) modules;
	uint64_t metadata_size; /* of them all */
};

/** It is ERROR_UNSUPPORTED if the layouts cannot be proven. Call coreclr_deinit() either way. */
MUST_CHECK struct error *coreclr_init(struct coreclr *clr, const struct clr_image *image,
				      unsigned major);
void coreclr_deinit(struct coreclr *clr);

/** The addresses that the GC has reserved. All zeroes is one that has not been read. */
struct heap_bounds {
	uint64_t low, high;
	uint64_t low_variable, high_variable;
};

/** Bring @bounds up to date. Fails if the runtime's variables cannot be found. */
bool coreclr_read_heap_bounds(const struct coreclr *clr, struct heap_bounds *bounds);

typedef VEC(uint64_t) address_list;

static inline void address_list_deinit(address_list *list)
{
	free(list->items);
}

/** Append the address of each Thread, or of each Module. */
void coreclr_list_threads(const struct coreclr *clr, address_list *threads);
void coreclr_list_modules(const struct coreclr *clr, address_list *modules);

/** Where the Thread at @thread has the address of its next object, and then its limit. */
uint64_t coreclr_allocation_context(const struct coreclr *clr, uint64_t thread);

/** An address on its stack below all its managed frames; 0 while it runs managed code. */
uint64_t coreclr_managed_low(const struct coreclr *clr, uint64_t thread, uint64_t stack_high);

/** Where the image of the Module at @address begins. */
uint64_t coreclr_module_base(const struct coreclr *clr, uint64_t address);

/** The metadata of the Module at @address. It lasts as long as @clr, and may be empty. */
const struct ecma_metadata *coreclr_metadata(struct coreclr *clr, uint64_t address);
