/* samples.h: what events mean: samples of each kind. */
#pragma once

#include "format/jfr/about.h"
#include "format/jfr/counters.h"
#include "format/jfr/names.h"
#include "format/jfr/tallies.h"
#include "format/jfr/throttled.h"

struct jfr_thread_state {
	uint64_t last_sample_ns;
	uint64_t last_wait_end_ns; /* for a lock */
};

/** Set ->names, and what ->about needs. */
struct jfr_samples {
	struct jfr_names *names;
	struct jfr_about about;
	struct jfr_role roles[JFR_ROLES];
	struct jfr_tallies tallies;
	VEC(struct jfr_thread_state) threads;
	uint64_t gaps, gaps_ns; /* between consecutive samples of a thread */
	uint64_t tick_ns; /* the kernel's, if that and not the period has paced the samples */
	struct jfr_throttled throttled;
	struct jfr_counters counters;
	bool has_told_of_virtual_waits;
	bool has_cpu, has_cpu_timer, has_only_errors;
	const struct jfr_type *state_type;
};

void jfr_samples_deinit(struct jfr_samples *samples);

/** Survey the chunk, whose types are loaded, and give a ->role to each type that has a use. */
void jfr_samples_begin_chunk(struct jfr_samples *samples);

/** Whether samples of @kind have a use. */
bool jfr_samples_want(const struct jfr_samples *samples, enum sample_kind kind);

/** The state of the profile's @thread. It lasts until the next call. */
struct jfr_thread_state *jfr_samples_thread(struct jfr_samples *samples, uint32_t thread);

/** Whether virtual threads ran. The JVM writes no event for a wait that unmounts one. */
static inline bool jfr_samples_have_virtual(const struct jfr_samples *samples)
{
	return samples->names->carriers || samples->names->virtual_thread;
}

/** Whether the thread is the one through which we record, whose events are left out. */
bool jfr_samples_hides(struct jfr_samples *samples, uint64_t thread_key);

/** Call after the chunk's last event. */
void jfr_samples_end_chunk(struct jfr_samples *samples);

/** Complete the profile. More chunks may follow. */
void jfr_samples_finish(struct jfr_samples *samples);
