#include "target/threads.h"

#include "base/fd.h"
#include "base/slice.h"
#include "base/wait.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define STAT_STATE 3
#define STAT_USER_TIME 14
#define STAT_SYSTEM_TIME 15

void threads_each(const struct target *target,
		  void (*visit)(void *context, const struct target *target, pid_t tid),
		  void *context)
{
	SCOPED(fd_close_folder) DIR *tasks = fd_open_folder(target->proc_fd, "task");

	for (const struct dirent *entry; tasks && (entry = readdir(tasks));)
		if (entry->d_name[0] != '.')
			visit(context, target, (pid_t)strtol(entry->d_name, NULL, 10));
}

bool thread_read_file(const struct target *target, pid_t tid, const char *name, struct buffer *out)
{
	char path[64];

	snprintf(path, sizeof(path), "task/%d/%s", tid, name);
	return fd_read_file(target->proc_fd, path, out);
}

struct thread_clock thread_parse_schedstat(const char *text)
{
	char *second;
	uint64_t cpu_ns = strtoull(text, &second, 10);

	return (struct thread_clock){ cpu_ns, strtoull(second, NULL, 10) };
}

bool thread_read_clock(const struct target *target, pid_t tid, struct buffer *scratch,
		       struct thread_clock *clock_out)
{
	/* Kernels without scheduler statistics have no such file, or zeroes in it. */
	if (thread_read_file(target, tid, "schedstat", scratch)) {
		*clock_out = thread_parse_schedstat(scratch->data);
		if (clock_out->cpu_ns)
			return true;
	}
	if (!thread_read_file(target, tid, "stat", scratch))
		return false;
	uint64_t ticks = strtoull(stat_field(scratch->data, STAT_USER_TIME), NULL, 10) +
			 strtoull(stat_field(scratch->data, STAT_SYSTEM_TIME), NULL, 10);
	*clock_out =
		(struct thread_clock){ ticks * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK)), 0 };
	return true;
}

char thread_state(const struct target *target, pid_t tid)
{
	SCOPED(buffer_deinit) struct buffer stat = { 0 };

	if (!thread_read_file(target, tid, "stat", &stat) || !stat.size)
		return 'X';
	return (char)(*stat_field(stat.data, STAT_STATE) ?: 'X');
}

pid_t thread_inner_id(const struct target *target, pid_t tid)
{
	SCOPED(buffer_deinit) struct buffer status = { 0 };

	thread_read_file(target, tid, "status", &status);
	return status_inner_pid(status.data, tid);
}

uint64_t threads_total_cpu_ns(const struct target *target)
{
	clockid_t clock;
	uint64_t cpu_ns = clock_getcpuclockid(target->pid, &clock) ? 0 : wait_clock_ns(clock);

	return target_is_alive(target) ? cpu_ns : 0;
}

uint64_t thread_sleeping_switches(const struct target *target, pid_t tid, struct buffer *scratch)
{
	if (!thread_read_file(target, tid, "status", scratch))
		return 0;
	struct slice status = slice_of(buffer_text(scratch));
	struct slice state = slice_after(status, "\nState:\t");

	if (!state.size || !strchr("SDTt", *state.text))
		return 0;
	return strtoull(slice_after(status, "\nvoluntary_ctxt_switches:").text, NULL, 10) +
	       strtoull(slice_after(status, "\nnonvoluntary_ctxt_switches:").text, NULL, 10);
}

bool thread_sleep_is_timed(const struct target *target, pid_t tid, struct buffer *scratch)
{
	uint64_t words[5]; /* the call's number, and its arguments up to a futex's time limit */

	if (!thread_read_file(target, tid, "syscall", scratch))
		return false;
	char *at = scratch->data;

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = strtoull(at, &at, 0);
	/* The kernel restarts a wait in this way only if it has a time limit. */
	return words[0] == SYS_restart_syscall || (words[0] == SYS_futex && words[4]);
}
