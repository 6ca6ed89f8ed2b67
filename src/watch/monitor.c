#include "watch/monitor.h"

#include "base/fd.h"
#include "base/wait.h"

#include <time.h>
#include <unistd.h>

/* A reading costs about as much as sampling a quiet process, so those get fewer. */
#define QUIET_PERIOD_NS (5 * NS_PER_S)
#define QUIET_CPU_PERCENT 10
#define QUIET_RSS_CHANGE 0.02
#define QUIET_MEMORY_PERCENT 80

/* Sparing readings may lack the heap and the descriptors for many seconds on end. */
static enum metric_effort effort_for(const struct watch_options *options)
{
	VEC_EACH (trigger, &options->triggers)
		if (trigger->metric >= METRIC_HEAP && trigger->metric != METRIC_THREADS)
			return METRICS_FRUGAL;
	return METRICS_SPARING;
}

void monitor_init(struct monitor *monitor, const struct target *target, struct readings *readings,
		  const struct watch_options *options)
{
	*monitor = (struct monitor){ readings, metric_source_open(target, effort_for(options)) };
	monitor->has_triggers = options->triggers.count;
	clock_getcpuclockid(target->pid, &monitor->cpu_clock);
	exit_watch_init(&monitor->exit_watch, target);
	monitor_tend(monitor, false);
}

static double glance_at_rss(struct monitor *monitor)
{
	const char *pages =
		fd_read_file(monitor->exit_watch.target->proc_fd, "statm", &monitor->text) ?
			strchr(monitor->text.data, ' ') :
			NULL;

	return pages ? strtod(pages, NULL) * (double)sysconf(_SC_PAGESIZE) : NAN;
}

static bool is_quiet(struct monitor *monitor, uint64_t now_ns)
{
	const struct metric_reading *last = &monitor->last;
	uint64_t cpu_ns = wait_clock_ns(monitor->cpu_clock);
	double percent =
		units_percent(cpu_ns - monitor->glance_cpu_ns, now_ns - monitor->glance_ns);

	monitor->glance_cpu_ns = cpu_ns;
	return last->window_ns &&
	       now_ns < last->time_ns + QUIET_PERIOD_NS - READING_PERIOD_NS / 2 &&
	       percent < QUIET_CPU_PERCENT &&
	       !(last->values[METRIC_MEMORY_PERCENT] > QUIET_MEMORY_PERCENT) &&
	       fabs(glance_at_rss(monitor) / last->values[METRIC_RSS] - 1) < QUIET_RSS_CHANGE;
}

uint64_t monitor_tend(struct monitor *monitor, bool has_ended)
{
	if (has_ended && !monitor->end_ns) {
		monitor->end_ns = wait_now_ns();
		monitor->cause = exit_watch_read(&monitor->exit_watch);
	}
	if (monitor->end_ns)
		return WAIT_FOREVER;
	uint64_t now_ns = wait_now_ns();

	if (now_ns < monitor->glance_ns + READING_PERIOD_NS)
		return monitor->glance_ns + READING_PERIOD_NS;
	if (monitor->has_triggers || !is_quiet(monitor, now_ns)) {
		metric_source_read(monitor->source, &monitor->last);
		readings_add(monitor->readings, &monitor->last);
		/* A pod can be resized while it runs. */
		if (monitor->last.values[METRIC_MEMORY_LIMIT] > 0)
			monitor->exit_watch.first.limits =
				metric_source_cgroup(monitor->source)->limits;
	}
	monitor->glance_ns = now_ns;
	return now_ns + READING_PERIOD_NS;
}

void monitor_wait(struct monitor *monitor, int fd, uint64_t due_ns)
{
	struct pollfd fds[] = { { fd, POLLIN, 0 }, { monitor->exit_watch.pidfd, POLLIN, 0 } };
	uint64_t reading_ns = monitor_tend(monitor, false);

	if (monitor->end_ns)
		return;
	wait_poll(fds, ARRAY_SIZE(fds), MIN(due_ns, reading_ns));
	monitor_tend(monitor,
		     fds[1].fd < 0 ? !target_is_alive(monitor->exit_watch.target) : fds[1].revents);
}

void monitor_tell_end(const struct monitor *monitor, int channel)
{
	SCOPED(mem_drop) char *how = exit_cause_describe(&monitor->exit_watch, monitor->cause);
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	buffer_add_text(&text, how ?: "");
	note_send(channel,
		  &(struct note){ NOTE_ENDED, .cause = monitor->cause, .cut = { monitor->end_ns } },
		  &text, -1);
}
