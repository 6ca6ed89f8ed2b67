/* statics.h: where CoreCLR keeps the static fields that hold references. */
#pragma once

#include "runtime/clr/runtime.h"
#include "runtime/clr/types.h"
#include "target/mappings.h"

struct static_field {
	uint32_t offset;
	uint32_t name; /* "Shop.Bus.Changed" */
};

/** The fields of one type, either the shared ones or those that each thread has. */
struct static_block {
	uint64_t place; /* from which the block is found; see statics.c */
	uint64_t entry; /* in .NET 8, a generic type's number in its module; else CLR_ABSENT */
	size_t first, count; /* in ->fields */
	bool is_per_thread;
};

/** All zeroes is an empty one. */
struct coreclr_statics {
	VEC(struct static_block) blocks;
	VEC(struct static_field) fields;
	struct strtab names;
};

void coreclr_statics_deinit(struct coreclr_statics *statics);

/**
 * Search all types that are loaded, which takes long but needs no pause. Those that can be unloaded
 * are left out: their statics are no roots.
 * Given the process's mappings as @without_framework, it leaves out System's and Microsoft's too.
 */
void coreclr_statics_find(struct coreclr_statics *statics, struct coreclr *clr,
			  const struct mappings *without_framework);

/** The same for one type. */
void coreclr_statics_add_type(struct coreclr_statics *statics, struct coreclr *clr,
			      const struct coreclr_type *type);

/** The same for the one type at @address, if there is one. */
void coreclr_statics_find_in(struct coreclr_statics *statics, struct coreclr *clr,
			     uint64_t address);

/** Append where the shared fields are now. */
void coreclr_statics_locate(const struct coreclr_statics *statics, const struct coreclr *clr,
			    struct clr_roots *roots);

/** Append where the fields of the Thread at @thread are now. */
void coreclr_statics_locate_thread(const struct coreclr_statics *statics, const struct coreclr *clr,
				   uint64_t thread, struct clr_roots *roots);
