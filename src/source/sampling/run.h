/* run.h: the course of a recording that is made by sampling, whichever engine captures. */
#pragma once

#include "source/sampling/sampler.h"
#include "source/watcher.h"

struct sampling_run;

/** An engine's part in sampling_run_loop(). It embeds the run as its first member. */
struct sampling_source {
	/** Give the sampler all news up to @now_ns. Returns false if no more can come. */
	bool (*drain)(struct sampling_run *run, uint64_t now_ns);

	/** Called once a second; ->checked_ns is still the time before. */
	void (*check)(struct sampling_run *run, uint64_t now_ns);

	/** Append to ->fds what it waits for. Returns when it wants to drain anyway. */
	uint64_t (*watch)(struct sampling_run *run);
};

struct sampling_run {
	struct subject *subject;
	const struct recording *recording;
	const struct target *target; /* NULL for a command */

	struct sampler sampler;
	struct watcher watcher;
	poll_list fds;
	uint64_t start_ns, checked_ns;
};

/** @run is all zeroes. For @home, see struct code_library. */
void sampling_run_init(struct sampling_run *run, struct subject *subject,
		       const struct recording *recording, const struct target *home);
void sampling_run_deinit(struct sampling_run *run);

/** Take up with the target, if there is one. The recording's time starts at the end of this. */
MUST_CHECK struct error *sampling_run_adopt(struct sampling_run *run);

/** Captures are being made, and any command has been launched: start the file. */
void sampling_run_begin(struct sampling_run *run, const char *engine, uint64_t interval_ns);

void sampling_run_read_maps(struct sampling_run *run);

/** Record until it is time to stop. Gives the time at which the recording ends. */
MUST_CHECK struct error *sampling_run_loop(struct sampling_run *run,
					   const struct sampling_source *source,
					   bool *has_ended_out, uint64_t *end_ns_out);

/** A property at @time_ns, or at the time that the file has reached if that is 0. */
void sampling_run_tell(struct sampling_run *run, const char *key, uint64_t value, uint64_t time_ns);
