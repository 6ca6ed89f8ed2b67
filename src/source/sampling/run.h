/* run.h: the feed of a recording that is made by sampling, whichever engine captures the stacks. */
#pragma once

#include "source/feed.h"
#include "source/sampling/sampler.h"
#include "source/watcher.h"

struct sampling_run;

/** An engine's part of the feed. Its state begins with the run. */
struct sampling_source {
	/** Give the sampler all captures up to @now_ns. Returns false if no more can come. */
	bool (*drain)(struct sampling_run *run, uint64_t now_ns);

	/** Called once a second; ->checked_ns is still the time before. */
	void (*check)(struct sampling_run *run, uint64_t now_ns);

	/* As in struct feed_ops. */
	uint64_t (*watch)(struct sampling_run *run, poll_list *fds);
	struct error *(*stop)(struct sampling_run *run, uint64_t end_ns);
	void (*deinit)(struct sampling_run *run);
};

struct sampling_run {
	struct feed feed;
	const struct sampling_source *source;
	struct subject *subject;
	const struct recording *recording;
	const struct target *target; /* NULL for a command */

	struct sampler sampler;
	struct watcher watcher;
	uint64_t checked_ns;
};

/** Fail unless the interval that @recording asks for is one that a sampler can keep. */
MUST_CHECK struct error *sampling_check_interval(const struct recording *recording);

/** @run is all zeroes. For @home, see struct code_library. */
void sampling_run_init(struct sampling_run *run, const struct request *request,
		       const struct sampling_source *source, const struct target *home);
void sampling_run_deinit(struct sampling_run *run);

/** Attach to the target, if there is one. The recording's time starts at the end of this. */
MUST_CHECK struct error *sampling_run_attach(struct sampling_run *run);

/** Captures are being made, and any command has been launched: start the file. */
void sampling_run_begin(struct sampling_run *run, uint64_t interval_ns);

void sampling_run_read_maps(struct sampling_run *run);

/** A property at @time_ns, or at the time that the file has reached if that is 0. */
void sampling_run_property(struct sampling_run *run, const char *key, uint64_t value,
			   uint64_t time_ns);
