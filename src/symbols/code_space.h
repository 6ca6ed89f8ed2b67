/* code_space.h: which parts of a process's memory hold code, and whose. All zeroes is none. */
#pragma once

#include "base/mem.h"

struct module;

struct code_region {
	uint64_t start, end;
	uint64_t offset; /* of ->start in the module's file */
	struct module *module; /* borrowed; NULL for code that was made at run time */
};

struct code_space {
	VEC(struct code_region) regions; /* by address */
};

void code_space_deinit(struct code_space *space);

/** Add @region in the place of whatever it overlaps. */
void code_space_add(struct code_space *space, struct code_region region);

/** The bytes in all its regions. */
uint64_t code_space_size(const struct code_space *space);

/** The region with @address, which lasts until the next change; or NULL. */
const struct code_region *code_space_find(const struct code_space *space, uint64_t address);
