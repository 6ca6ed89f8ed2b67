/* exit_watch.h: how a process that is not our child has ended. */
#pragma once

#include "target/cgroup.h"

/** All zeroes watches nothing. */
struct exit_watch {
	const struct target *target; /* borrowed */
	int pidfd;
	struct cgroup cgroup;
	struct cgroup_state first;
};

/** Call it while @target still runs. */
void exit_watch_init(struct exit_watch *watch, const struct target *target);
void exit_watch_deinit(struct exit_watch *watch);

/** As in "it exited with status 3"; NULL if that is unknown. The caller frees it. */
char *exit_watch_describe(const struct exit_watch *watch);
