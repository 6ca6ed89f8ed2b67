/*
 * activity_path.h: what an activity id says of the activities that caused it.
 *
 * EventSource numbers an activity by its path, such as 1/42/3, and packs that into the first 12
 * bytes of a GUID. See ActivityTracker.cs in dotnet/runtime.
 */
#pragma once

#include "base/util.h"

#define ACTIVITY_ID_SIZE 16
#define ACTIVITY_MAX_DEPTH 24

struct activity_path {
	size_t depth; /* 0 for no activity */
	uint64_t keys[ACTIVITY_MAX_DEPTH]; /* a hash for each ancestor, then the activity's own */
};

void activity_path_read(struct activity_path *path, const uint8_t id[ACTIVITY_ID_SIZE]);

static inline uint64_t activity_path_key(const struct activity_path *path)
{
	return path->depth ? path->keys[path->depth - 1] : 0;
}
