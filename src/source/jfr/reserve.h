/*
 * reserve.h: disk space that is set aside in a JVM's file systems. HotSpot shuts down when a write
 * to a chunk fails, so the space must be its own before anything else can fill the disk.
 */
#pragma once

#include "target/target.h"

/** Open the JVM's own file @name in @folder for reading and for reserve_ahead(); or -1. */
int reserve_open(const struct target *target, int folder, const char *name);

/** Allocate the first @size bytes of @fd, or what the disk can spare. Its length stays. */
void reserve_ahead(int fd, uint64_t size);

/** A folder, and inotify on it; or -1. */
struct folder_watch {
	int folder, news;
};

/** Space that we hold in a file with no name, for chunks that the JVM has yet to make. */
struct ballast {
	int fd; /* -1 if there is none, or none left */
	struct folder_watch repository; /* the chunks' folder, once that is known */
	struct folder_watch parent; /* where a JVM that has none will make it */
};

#define BALLAST_INIT ((struct ballast){ -1, { -1, -1 }, { -1, -1 } })

void ballast_create(struct ballast *ballast, const struct target *target, int folder,
		    const char *name);
void ballast_deinit(struct ballast *ballast);

/** Watch for new chunks in @repository, of which it takes ownership, and no longer its parent. */
void ballast_watch(struct ballast *ballast, const struct target *target, int repository);

/** Give each new chunk its first space; and free some in any case if the disk is full. */
void ballast_tend(struct ballast *ballast, const struct target *target);
