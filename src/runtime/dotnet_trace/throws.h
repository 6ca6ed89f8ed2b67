/*
 * throws.h: tell an exception's first throw from its rethrows. All zeroes is ready for use.
 *
 * The runtime flags only `throw;`. An await rethrows through ExceptionDispatchInfo, which shows
 * only in the stack trace, once that has names. But an exception that was only stored in a task is
 * first thrown that way too. So if no code has thrown a type directly, its throws are grouped into
 * chains, and each chain counts as one exception.
 */
#pragma once

#include "model/profile.h"
#include "model/records.h"

enum throw_kind {
	THROW_LEADING, /* it cannot be the exception that its thread threw last */
	THROW_FOLLOWING, /* it may be */
	THROW_FLAGGED, /* the runtime says that it is a rethrow */
};

/** A thread's latest throws that may all be of one exception. */
struct throw_chain {
	uint32_t type;
	id_list stacks;
};

struct throw_site {
	uint32_t stack, type; /* the caller's ids */
	enum throw_kind kind;
	uint64_t count;
	bool is_rethrow; /* as throws_judge() has found */
	uint32_t type_name, method; /* strings of the profile; likewise */
};

struct throws {
	VEC(struct throw_chain) chains; /* by thread */
	struct idmap site_keys, direct_types;
	VEC(struct throw_site) sites;
	struct records *waiting; /* each with its site as ->amount */
	bool has_estimate, has_stacks;
};

void throws_deinit(struct throws *throws);

enum throw_kind throws_follow(struct throws *throws, uint32_t thread, uint32_t type,
			      uint32_t stack);

/** Count a throw at the site that the caller knows by @key, and keep @record for @profile. */
void throws_add(struct throws *throws, const struct profile *profile, uint64_t key,
		struct throw_site site, struct record record);

/** Judge the sites. @named and @types have the profile's stack and frame for the caller's ids. */
void throws_judge(struct throws *throws, const struct profile *profile, const uint32_t *named,
		  const uint32_t *types);

bool throws_is_rethrow(const struct throws *throws, uint64_t key);

/** Give @profile the records and totals of the judged sites, and forget those. */
void throws_publish(struct throws *throws, struct profile *profile);
