/* module.h: a file of code that processes have mapped, and what is known of its addresses. */
#pragma once

#include "symbols/binary.h"
#include "symbols/cfi.h"

/** Both hold for one address, so they are worked out once. */
struct site {
	uint32_t frame;
	struct frame_rule rule;
	uint64_t address; /* at link time */
};

/** A runtime's names for the code in a file, which go before its symbols. Embed it. */
struct code_namer {
	/** As binary_frame(), but it may fail. */
	bool (*frame)(struct code_namer *self, uint64_t address, struct frame_text *frame_out);
	const char *(*unnamed_reason)(struct code_namer *self);
	void (*destroy)(struct code_namer *self);
};

struct module {
	char *path;
	uint64_t inode;
	struct binary *binary; /* NULL if the file is not ELF, or could not be opened */
	struct code_namer *namer; /* owned; may be NULL */
	int open_errno; /* why it could not; or 0 */

	struct cfi *cfi;
	bool has_tried_cfi;
	struct idmap offsets;
	VEC(struct site) sites;
	uint64_t unnamed_leaves, unnamed_callers; /* frames met in it that have no name */
};

/** Takes ownership of @binary, which may be NULL. */
struct module *module_create(const char *path, struct binary *binary);
void module_destroy(struct module *module);

/** Push the frame at @offset in the file. The result lasts until the next call. */
const struct site *module_push_frame(struct module *module, uint64_t offset, struct walk *walk);

/** Why it lacks names, as a heap string. */
char *module_unnamed_reason(const struct module *module);
