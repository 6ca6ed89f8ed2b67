#include "watch/monitor.h"

#include "base/wait.h"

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
	exit_watch_init(&monitor->exit_watch, target);
	monitor_tend(monitor, false);
}

uint64_t monitor_tend(struct monitor *monitor, bool has_ended)
{
	if (has_ended && !monitor->end_ns) {
		monitor->end_ns = wait_now_ns();
		monitor->cause = exit_watch_read(&monitor->exit_watch);
	}
	if (monitor->end_ns)
		return WAIT_FOREVER;
	if (wait_now_ns() >= monitor->last.time_ns + READING_PERIOD_NS) {
		metric_source_read(monitor->source, &monitor->last);
		readings_add(monitor->readings, &monitor->last);
	}
	return monitor->last.time_ns + READING_PERIOD_NS;
}

void monitor_wait(struct monitor *monitor, int fd, uint64_t due_ns)
{
	struct pollfd fds[] = { { fd, POLLIN, 0 }, { monitor->exit_watch.pidfd, POLLIN, 0 } };
	uint64_t reading_ns = monitor_tend(monitor, false);

	if (monitor->end_ns)
		return;
	wait_poll(fds, ARRAY_SIZE(fds), MIN(due_ns, reading_ns));
	monitor_tend(monitor, fds[1].revents || !target_is_alive(monitor->exit_watch.target));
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
