/*
 * spool.h: scratch storage that holds its first 512 KiB in memory and the rest in a temporary
 * file with no name. All zeroes is an empty one. The first failure sticks; see spool_error().
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct spool {
	struct buffer memory;
	uint64_t size;
	bool has_file;
	int fd, os_errno;
};

void spool_deinit(struct spool *spool);

/** Set aside @size bytes at the end, and return their offset. */
uint64_t spool_reserve(struct spool *spool, size_t size);

/** Fill bytes that were set aside. */
void spool_write(struct spool *spool, uint64_t offset, const void *data, size_t size);

/** Read back bytes that were written. After a failure they are zeroes. */
void spool_read(struct spool *spool, uint64_t offset, void *data, size_t size);

MUST_CHECK struct error *spool_error(const struct spool *spool);
