/* process_access.h: how symbols/ and runtime/ see a live process, whichever engine reached it. */
#pragma once

#include "base/util.h"

struct process_access {
	/**
	 * Copy @size bytes of its memory, which may be changing. A partial read fails.
	 */
	bool (*read)(void *context, uint64_t address, void *data, size_t size);

	/** The regular file at @path as the process would resolve it, for reading; or -1. */
	int (*open)(void *context, const char *path);
	void *context;
};

static inline bool process_read(const struct process_access *access, uint64_t address, void *data,
				size_t size)
{
	return access->read && access->read(access->context, address, data, size);
}
