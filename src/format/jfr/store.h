/*
 * store.h: a chunk that is mapped. Its pools come after the events that use them, so all of it is
 * needed at once. A plain file is mapped in place; a large chunk from a pipe or a decompressor goes
 * to a temporary file first.
 */
#pragma once

#include "base/error.h"

/** The JDK starts a new chunk at about 12 MB, but async-profiler only at 100 MB. */
#define JFR_MAX_CHUNK_IN_MEMORY (20 * MIB)

/** All zeroes is an empty one. */
struct jfr_store {
	bool has_file;
	int fd;
	uint64_t size;
	uint8_t *mapping;
	size_t lead; /* of ->mapping, before the chunk */
	const uint8_t *data;
};

/** Leaves it empty. */
void jfr_store_deinit(struct jfr_store *store);

MUST_CHECK struct error *jfr_store_add(struct jfr_store *store, const void *data, size_t size);

/** Set ->data to all that was added. */
MUST_CHECK struct error *jfr_store_map(struct jfr_store *store);

/**
 * Set ->data of the empty @store to @size bytes of @fd, if it has them and can be mapped. Another
 * program may change them at any time, so nothing that was checked once may be trusted later.
 */
bool jfr_store_map_file(struct jfr_store *store, int fd, uint64_t offset, uint64_t size);

/** Whether only a part of @store is to be in memory at a time. */
static inline bool jfr_store_is_large(const struct jfr_store *store)
{
	return store->mapping && store->size > JFR_MAX_CHUNK_IN_MEMORY;
}

/** If it is large, give back the pages that have been read. They can be read again. */
void jfr_store_relax(const struct jfr_store *store);
