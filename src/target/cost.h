/* cost.h: what recording takes from a target, and whether the target can afford it. */
#pragma once

#include "target/cgroup.h"
#include "target/diagnosis.h"

/** The most that a way of recording was measured to add to its target. */
struct cost {
	uint64_t memory; /* in bytes */
	uint64_t descriptors, threads;
	uint64_t disk; /* in bytes, in ->folder */
	const char *folder; /* as the target names it; NULL if it takes no disk */
};

/** Left to the application, beyond any cost. A recording ends when less than this is left. */
#define COST_MEMORY_RESERVE (4 * MIB)

/** The bytes that may still be written in the open @folder; UINT64_MAX if that is unknown. */
uint64_t cost_disk_room(int folder);

/** The descriptors that the target may still open; UINT64_MAX if that is unknown. */
uint64_t cost_descriptor_room(const struct target *target);

/** The memory that the target may still take, under its cgroups and on the machine. */
uint64_t cost_memory_room(const struct target *target);

/**
 * Return whether @target cannot afford @cost, and then fill @diagnosis with the figures. @what is
 * the thing that costs, as in "Flight Recorder". Files on a tmpfs count as memory too.
 */
bool diagnose_cost(struct diagnosis *diagnosis, const struct target *target, const char *what,
		   const struct cost *cost);

/** The same for our own memory, where that counts against the target's limit. */
bool diagnose_own_cost(struct diagnosis *diagnosis, const struct target *target);

/** If we share the target's memory limit, make the OOM killer choose us first. */
void cost_take_oom_kills(const struct target *target);
