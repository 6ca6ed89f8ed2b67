/* monitor.h: a worker's reading of its process's metrics, and of how that ends, with any engine. */
#pragma once

#include "source/metrics/source.h"
#include "watch/note.h"
#include "watch/options.h"
#include "watch/readings.h"

struct monitor {
	struct readings *readings;
	struct metric_source *source;
	struct metric_reading last;
	struct exit_watch exit_watch;

	bool has_triggers;
	clockid_t cpu_clock;
	uint64_t glance_ns,
		glance_cpu_ns; /* when it last looked, and the process's CPU time then */
	struct buffer text;

	uint64_t end_ns; /* 0 until the process has ended */
	struct exit_cause cause;
};

void monitor_init(struct monitor *monitor, const struct target *target, struct readings *readings,
		  const struct watch_options *options);

/**
 * Take a reading if one is due, or note that the process @has_ended. Returns when it is next due.
 */
uint64_t monitor_tend(struct monitor *monitor, bool has_ended);

/** Tend it, and wait until @fd can be read, the process ends, or the next reading or @due_ns. */
void monitor_wait(struct monitor *monitor, int fd, uint64_t due_ns);

/** Send NOTE_ENDED. */
void monitor_tell_end(const struct monitor *monitor, int channel);
