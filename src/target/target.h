/*
 * target.h: a handle to one process that is safe from pid reuse.
 *
 * Everything goes through a descriptor of its /proc folder. The kernel ties that to the process and
 * not to the number, so once the process is gone every use fails.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <sys/types.h>

/** Who a process is, as its status file says. Ids are those of our user namespace. */
struct credentials {
	uid_t uid;
	gid_t gid;
	uint64_t permitted, effective; /* capabilities, one bit each */
	uint64_t seccomp_filters; /* before Linux 5.9, 1 stands for any number */
};

struct target {
	int proc_fd;
	pid_t pid; /* as we see it */
	pid_t inner_pid; /* as it sees itself */
	uint64_t start_ticks;
	struct credentials credentials;
	char *name; /* the kernel's 15 bytes; clean */
	struct buffer arguments; /* each ends in a zero byte */
};

/** Fails with ->os_errno ESRCH if we see no such process. */
MUST_CHECK struct error *target_open(pid_t pid, struct target **target_out);

/** Accepts NULL. */
void target_close(struct target *target);

static inline void target_drop(struct target **target)
{
	target_close(*target);
}

/** The letter that ps shows; 'X' once the process has ended. */
char target_state(const struct target *target);

bool target_is_alive(const struct target *target);

/** Whether it is so young that its runtime may not be up, as after "app & sideflame ... $!". */
bool target_is_starting(const struct target *target);

/** The total of all its threads; 0 if it has ended, or the kernel does not count them. */
uint64_t target_page_faults(const struct target *target);

/** Whether its command line is no longer ->arguments, as after an exec. */
bool target_has_new_command(const struct target *target);

/** The time since it started. */
uint64_t target_age_ns(const struct target *target);

/** The arguments joined by spaces, and clean. The caller frees it. */
char *target_command(const struct target *target);

/** The same if @with_arguments; else only the program and its main class or assembly. */
char *target_describe_command(const struct target *target, bool with_arguments);

/** The file name of the program. The caller frees it. */
char *target_program(const struct target *target);

/** The uid and gid that the process sees itself as having. */
void target_inner_ids(const struct target *target, uid_t *uid_out, gid_t *gid_out);

/** The credentials of sideflame itself. */
struct credentials credentials_of_self(void);

/** Whether we are in the machine's first pid namespace. */
bool pids_are_the_hosts(void);

bool pid_descends_from(pid_t pid, pid_t ancestor);

/** The last number on the NSpid line of a @status file, or @outer if it has none. */
pid_t status_inner_pid(const char *status, pid_t outer);

/** Field @number of a @stat file, counting from 1 as proc(5) does. It must be 3 or more. */
const char *stat_field(const char *stat, int number);
