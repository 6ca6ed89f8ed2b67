/* fuzz.h: what the fuzz targets share. */
#pragma once

#include "base/error.h"
#include "base/mem.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/** A promise of the code under test, or of the machine. */
#define REQUIRE(condition) ((condition) ? (void)0 : abort())

static inline void fuzz_must(const struct error *err)
{
	if (err)
		fprintf(stderr, "%s\n", err->message);
	REQUIRE(!err);
}

/** Make the file at @fd hold just these bytes. */
static inline void fuzz_fill(int fd, const uint8_t *data, size_t size)
{
	REQUIRE(!ftruncate(fd, 0) && pwrite(fd, data, size, 0) == (ssize_t)size);
}

/** A file with these bytes. The caller closes it. */
static inline int fuzz_file(const uint8_t *data, size_t size)
{
	int fd = memfd_create("fuzz", MFD_CLOEXEC);

	fuzz_fill(fd, data, size);
	return fd;
}
