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

/** A file with no name that holds a little of the space in @folder; or -1. */
int ballast_create(const struct target *target, int folder, const char *name);

/** If the disk is full, give up some of the space, and at last close *@fd. Accepts -1. */
void ballast_drop_if_full(int *fd);
