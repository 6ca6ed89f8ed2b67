/* providers.h: which events to ask for, in dotnet-trace's words. All zeroes is no provider. */
#pragma once

#include "base/error.h"
#include "base/mem.h"

/* Keywords of the runtime provider and its rundown twin. */
#define KEYWORD_GC 0x1ULL
#define KEYWORD_LOADER 0x8ULL
#define KEYWORD_JIT 0x10ULL
#define KEYWORD_IL_MAPS 0x20000ULL
#define KEYWORD_R2R_ENTRIES 0x2000000000ULL
#define RUNDOWN_DEFAULT 0x80020139ULL

#define LEVEL_INFORMATIONAL 4
#define LEVEL_VERBOSE 5

struct provider {
	char *name;
	uint64_t keywords;
	uint32_t level;
	char *arguments; /* "key=value;..." or NULL */
	VEC(uint32_t) only_ids; /* of its events; none for all. This takes .NET 10 */
};

struct providers {
	VEC(struct provider) list;
	uint64_t rundown_keywords; /* that its profiles want; 0 if it has none */
	bool wants_requests; /* its profiles do */
	bool omits_stacks; /* from .NET 9 on */
};

struct provider_profile {
	const char *name, *description;
	const char *providers; /* as --providers takes them */
	uint64_t rundown_keywords;
	bool wants_requests; /* see struct recording */
};

extern const struct provider_profile provider_profiles[];
extern const size_t provider_profile_count;

void providers_deinit(struct providers *providers);

/** The provider called @name in any letter case, or NULL. */
struct provider *providers_find(const struct providers *providers, const char *name);

/** Add "Name[:Keywords[:Level[:Arguments]]],...", merging with what is there. */
MUST_CHECK struct error *providers_add(struct providers *providers, const char *text);

/** Add the providers of the profiles in "name,...", unless they are there already. */
MUST_CHECK struct error *providers_add_profiles(struct providers *providers, const char *text);

/** Add the runtime provider with "gc+jit+..." at @level, which may be NULL. */
MUST_CHECK struct error *providers_add_clr_events(struct providers *providers, const char *events,
						  const char *level);

/** Add a provider with no arguments. */
void providers_push(struct providers *providers, const char *name, uint64_t keywords,
		    uint32_t level);
