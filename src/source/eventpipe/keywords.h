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

/** Take from @providers what the runtime of @target, which may be NULL, has no events for. */
void keywords_drop_absent(struct providers *providers, const struct target *target,
			  const struct recording *recording);

/** Warn of the events in @providers that a runtime sends only if they were on when it started. */
void keywords_warn_of_late(const struct providers *providers, const struct recording *recording,
			   unsigned runtime_major);

/** 1 << kind for each kind of record that a session with @providers tells of. */
unsigned keywords_records(const struct providers *providers);
