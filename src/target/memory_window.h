/* memory_window.h: serve small reads that lie close together from one copy. */
#pragma once

#include "base/buffer.h"
#include "model/process_access.h"

/** It points to itself, so it must stay where it is. */
struct memory_window {
	struct process_access access;

	const struct process_access *source;
	size_t size;
	uint64_t start;
	struct buffer copy;
};

/** A read that misses the copy replaces it with the @size bytes from there on. */
void memory_window_init(struct memory_window *window, const struct process_access *source,
			size_t size);
void memory_window_deinit(struct memory_window *window);

/** The next read is a fresh one. */
static inline void memory_window_forget(struct memory_window *window)
{
	window->copy.size = 0;
}
