/*
 * sites.h: the application method that a stack is attributed to, and what that is doing.
 */
#pragma once

#include "model/profile.h"

/** What a method is for. */
enum purpose {
	PURPOSE_APPLICATION,
	PURPOSE_LIBRARY, /* or anything else that is not the application's */
	PURPOSE_POOL, /* it runs a piece of work on a thread of a pool */
	PURPOSE_AWAIT, /* it holds its thread until another task is done */
	PURPOSE_LOCK, /* it waits for a lock */
	PURPOSE_SLEEP, /* it waits for anything else */
	PURPOSE_THROW,
	PURPOSE_RUNTIME, /* the runtime's own native code, where that has no names */
};

/** Knows the runtimes' libraries by the names of their methods. */
typedef enum purpose (*purpose_finder)(const char *method);

#define SITE_NONE UINT32_MAX

struct site {
	uint32_t method; /* the application's innermost box; else the innermost; else SITE_NONE */
	uint32_t label; /* the frame on top, if that is a class; else SITE_NONE */
	uint8_t inside; /* 1 << purpose for each frame that the application's innermost has called
			 */
	bool has_application, is_in_pool;
};

/** Set the first two members. */
struct sites {
	const struct profile *profile;
	purpose_finder purpose_of;
	VEC(uint8_t) frames;
	VEC(struct site) stacks;
};

void sites_deinit(struct sites *sites);

struct site sites_find(struct sites *sites, uint32_t stack);

static inline bool site_is_in(struct site site, enum purpose purpose)
{
	return site.inside & 1U << purpose;
}
