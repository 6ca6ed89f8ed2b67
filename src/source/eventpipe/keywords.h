/* keywords.h: which of the runtime's events a profile needs. Each costs the process something. */
#pragma once

#include "source/engine.h"
#include "source/eventpipe/providers.h"

/** Keywords of the runtime provider, by the level at which they must be on. */
struct profile_keywords {
	uint64_t informational, verbose;
};

/** @runtime_major is 0 before .NET 5. */
struct profile_keywords keywords_for_profile(const struct recording *recording,
					     unsigned runtime_major);

/** Replace @providers with all that the eventpipe engine needs in one session. */
void keywords_plan_session(struct providers *providers, const struct recording *recording,
			   unsigned runtime_major);

/** 1 << kind for each kind of record that a session with @providers tells of. */
unsigned keywords_records(const struct providers *providers);
