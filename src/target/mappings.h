/* mappings.h: the files that a target has mapped. */
#pragma once

#include "base/mem.h"
#include "target/target.h"

struct mapping {
	uint64_t start, end, offset, inode;
	bool is_executable, is_deleted;
	const char *path; /* as the kernel shows it to us, less " (deleted)" */
};

struct mappings {
	VEC(struct mapping) list; /* by address */
	struct buffer text;
};

/** Fails if we may not see them. Call mappings_deinit() either way. */
bool mappings_read(struct mappings *mappings, const struct target *target);

/** The same for all that is executable, be it a file or not. */
bool mappings_read_code(struct mappings *mappings, const struct target *target);
void mappings_deinit(struct mappings *mappings);

/** The one that holds @address, or NULL. */
const struct mapping *mappings_at(const struct mappings *mappings, uint64_t address);

/** The first mapping of a file whose name starts with @prefix, or NULL. */
const struct mapping *mappings_find(const struct mappings *mappings, const char *prefix);

/** The same among those that hold no code. */
const struct mapping *mappings_find_data(const struct mappings *mappings, const char *prefix);

/**
 * The file behind @mapping, for reading; or -1. One that has been deleted or replaced can be had if
 * it is the program itself, or with CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE.
 */
int mapping_open(const struct target *target, const struct mapping *mapping);

/** Whether the folder of its file has one called @name. */
bool mapping_has_sibling(const struct target *target, const struct mapping *mapping,
			 const char *name);
