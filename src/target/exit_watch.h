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

#define EXIT_UNKNOWN "it ended, and the kernel no longer tells how"

struct exit_cause {
	int status; /* as waitpid() gives it; -1 if unknown */
	bool is_oom_kill;
	bool may_be_oom_kill; /* its cgroup, which would tell, is gone */
};

/** The target must have ended. */
struct exit_cause exit_watch_read(const struct exit_watch *watch);

/** As in "it exited with status 3"; NULL if that is unknown. The caller frees it. */
char *exit_cause_describe(const struct exit_watch *watch, struct exit_cause cause);

/** Both of those; NULL too if the target still runs. */
char *exit_watch_describe(const struct exit_watch *watch);
