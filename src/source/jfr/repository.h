/*
 * repository.h: the folder where a JVM keeps its chunks. Ours are held open: so that they have room
 * to grow whatever happens to the disk, and can be read if the JVM cannot make a dump of them.
 */
#pragma once

#include "base/strtab.h"
#include "source/jfr/delivery.h"

#include <dirent.h>

/** All zeroes is one that has not been found, with which every function does nothing. */
struct jfr_repository {
	const struct target *target;
	DIR *folder;
	uint64_t since_unix_ns; /* older chunks are not ours */
	struct strtab seen;
	VEC(int) chunks;
	uint64_t size; /* of ->chunks, as of jfr_repository_tend() */
};

void jfr_repository_deinit(struct jfr_repository *repository);

/** If @is_new, it was made for us, and other users are shut out of it. */
void jfr_repository_open(struct jfr_repository *repository, const struct target *target,
			 const char *path, uint64_t since_unix_ns, bool is_new);

/**
 * Find new chunks, keep about @headroom bytes allocated beyond each open one, and trim the rest.
 */
void jfr_repository_tend(struct jfr_repository *repository, uint64_t headroom);

/** Pass on what is new; chunks that are not finished too, if the JVM @is_gone. */
MUST_CHECK struct error *jfr_repository_deliver(struct jfr_repository *repository,
						struct jfr_delivery *delivery, bool is_gone);

/** Let go of the chunks that have been passed on. */
void jfr_repository_forget(struct jfr_repository *repository, const struct jfr_delivery *delivery);
