/* memory_view.h: read much of a target's memory, quickly and without making more of it resident. */
#pragma once

#include "model/process_access.h"
#include "target/mappings.h"

/** It points to itself, so it must stay where it is. */
struct memory_view {
	struct process_access live;
	struct process_access
		constants; /* for what never changes: read from its file, if it has one */
	struct mappings mappings;

	const struct target *target;
	int fd; /* borrowed */
	bool is_direct; /* process_vm_readv() is allowed, which copies once where the file copies
			   twice */
	uint64_t open_inode;
	int open_fd;
};

/** @fd is the target's /proc/PID/mem. */
void memory_view_init(struct memory_view *memory, const struct target *target, int fd);
void memory_view_deinit(struct memory_view *memory);
