/* owner.h: whose code each frame of a profile is. runtime/owners.h works it out. */
#pragma once

#include "base/mem.h"

enum owner {
	OWNER_NONE, /* not code: a label, say */
	OWNER_APPLICATION,
	OWNER_PACKAGE, /* managed code of a third party, such as Tomcat or Entity Framework */
	OWNER_PLATFORM, /* managed code that ships with the runtime */
	OWNER_NATIVE, /* other libraries */
	OWNER_KERNEL,
	OWNER_RUNTIME,
	OWNER_JIT,
	OWNER_GC,
	OWNERS,
};

/** What a frame says about whether its thread has work to do. */
enum work_state {
	WORK_UNKNOWN,
	WORK_BLOCKED, /* it waits, for anything */
	WORK_SERVED, /* it runs a server; if it is blocked, it only waits for the shutdown */
	WORK_AWAITED, /* it waits for work */
	WORK_IN_HAND, /* even if it waits further in */
};

struct frame_owner {
	uint8_t owner; /* enum owner */
	uint8_t state; /* enum work_state */
};

/* What ->evidence is made of. Each is followed by a name and a semicolon. Recordings store them. */
#define EVIDENCE_PROJECT "project:" /* an assembly that was built with the entry assembly */
#define EVIDENCE_PACKAGE "package:" /* one that came from NuGet */
#define EVIDENCE_MAIN_CLASS "main:"

struct owners {
	char *evidence; /* from the application's own files, as its recorder found it; or NULL */
	VEC(struct frame_owner) frames; /* empty until owners_assign() */
	bool has_application;
	char *application; /* what was taken for it, in words; or NULL */

	/* For OWNER_RUNTIME and above, a label that stands for all such code, if there is any. */
	uint32_t labels[OWNERS];
};

static inline struct frame_owner owners_of(const struct owners *owners, uint32_t frame)
{
	return frame < owners->frames.count ? owners->frames.items[frame] :
					      (struct frame_owner){ 0 };
}

static inline bool owners_is_application(const struct owners *owners, uint32_t frame)
{
	return owners_of(owners, frame).owner == OWNER_APPLICATION;
}
