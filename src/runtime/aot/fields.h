/*
 * fields.h: the names of a NativeAOT program's fields.
 *
 * The program keeps only those that reflection sees; its debug file has the rest. Without either, a
 * class's statics are told by a method that uses them. Addresses are those of link time.
 */
#pragma once

#include "runtime/aot/live_types.h"

struct aot_field {
	uint64_t owner; /* a type; for a static, the place that points to those of its class */
	uint32_t offset; /* from the MethodTable pointer */
	uint32_t name; /* for a static, with its class */
};

/** The name of the statics of its class that have none of their own. */
#define AOT_ANY_OFFSET UINT32_MAX

/** All zeroes is an empty one. */
struct aot_fields {
	VEC(struct aot_field) list; /* by owner */
	struct strtab names;
	bool has_debug_file;
};

void aot_fields_init(struct aot_fields *fields, const struct aot_live_types *types);
void aot_fields_deinit(struct aot_fields *fields);

/** The first field of @owner, and how many it has. */
const struct aot_field *aot_fields_of(const struct aot_fields *fields, uint64_t owner,
				      size_t *count_out);

/* For the parts of this module. */
void aot_fields_add(struct aot_fields *fields, uint64_t owner, uint64_t offset, const char *class,
		    struct slice name);
void aot_fields_read_dwarf(struct aot_fields *fields, const struct elf_file *file,
			   const struct aot_live_types *types);
