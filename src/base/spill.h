/*
 * spill.h: large arrays that stay in memory while their pool's budget lasts, and are mapped from
 * temporary files after that, so that the kernel can page them out.
 */
#pragma once

#include "base/error.h"

struct spill_pool {
	uint64_t budget; /* in bytes of memory; 0 for no limit */
	uint64_t in_memory, on_disk;
	int os_errno; /* of the first failure */
};

/** All zeroes is an empty one. */
struct spill {
	void *data;
	size_t size;
	int fd;
	bool has_file;
};

/** A struct spill whose ->items have a type. */
#define SPILL(type) \
	union { \
		struct spill spill; \
		type *items; \
	}

/**
 * Make @spill hold @size bytes, of which new ones are zero. Its data may move. After a failure it
 * is as it was; see spill_error().
 */
bool spill_resize(struct spill_pool *pool, struct spill *spill, size_t size);
void spill_release(struct spill_pool *pool, struct spill *spill);
MUST_CHECK struct error *spill_error(const struct spill_pool *pool);

#define SPILL_RESIZE(pool, array, count) \
	spill_resize(pool, &(array)->spill, (size_t)(count) * sizeof(*(array)->items))
#define SPILL_RELEASE(pool, array) spill_release(pool, &(array)->spill)
