/* cgroup.h: the limits that a target lives under, from cgroups v1 or v2. */
#pragma once

#include "base/fd.h"
#include "base/mem.h"
#include "base/resources.h"
#include "target/target.h"

/** Each limit is the tightest of the target's cgroup and those above it that we can see. */
struct cgroup_state {
	struct resource_limits limits; /* periods are counted from the cgroup's creation */
	bool knows_memory;
	uint64_t memory_room, thread_room; /* what it may still take; UINT64_MAX without a limit */
	uint64_t oom_kills;
	bool is_frozen;
};

enum cgroup_controller {
	CGROUP_CPU,
	CGROUP_MEMORY,
	CGROUP_FREEZER,
	CGROUP_PIDS,
	CGROUP_PERF,
	CGROUP_CONTROLLERS
};

/** What a controller's files tell. None has them all. */
enum cgroup_file {
	CGROUP_LIMIT,
	CGROUP_PERIOD,
	CGROUP_USAGE,
	CGROUP_STAT,
	CGROUP_EVENTS,
	CGROUP_FILES
};

struct cgroup_level {
	int fd;
	enum cgroup_controller controller;
	bool is_v2;
	struct kept_file files[CGROUP_FILES];
};

/** Open folders, so that they can still be read when the target has gone. */
struct cgroup {
	VEC(struct cgroup_level) levels;
};

/** Look through our own cgroup mounts, and then the target's, as a sidecar must. */
void cgroup_init(struct cgroup *cgroup, const struct target *target);
void cgroup_deinit(struct cgroup *cgroup);

struct cgroup_state cgroup_read(const struct cgroup *cgroup);

/** One reading, for a caller that keeps no struct cgroup. */
struct cgroup_state cgroup_state_of(const struct target *target);

/** Whether our memory counts against the target's limit, as after "docker exec". */
bool cgroup_is_shared(const struct target *target);

/**
 * The same, or we are another container of its pod. A pod's limit is the sum of its containers',
 * to which an ephemeral container adds nothing, and cannot be read from inside.
 */
bool cgroup_shares_limit(const struct target *target);

/** Whether two paths of /proc/PID/cgroup are those of containers in one pod. */
bool cgroup_paths_share_pod(const char *ours, const char *theirs);

/** The folder of the target's own cgroup, as perf_event_open(2) takes it; or -1. */
int cgroup_open_for_perf(const struct target *target);
