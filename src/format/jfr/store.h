/*
 * store.h: a chunk that is too large for memory. Its pools come after the events that use them, so
 * it must be kept until its end. It goes to a temporary file, which is then mapped.
 */
#pragma once

#include "base/error.h"

/** All zeroes is an empty one. */
struct jfr_store {
	bool has_file;
	int fd;
	uint64_t size;
	void *mapping;
};

/** Leaves it empty. */
void jfr_store_deinit(struct jfr_store *store);

MUST_CHECK struct error *jfr_store_add(struct jfr_store *store, const void *data, size_t size);

/** Set ->mapping to all that was added. */
MUST_CHECK struct error *jfr_store_map(struct jfr_store *store);

/** Give back the memory of the pages that have been read. They can be read again. */
void jfr_store_relax(const struct jfr_store *store);
