/* samples.h: what events mean: samples of each kind. */
#pragma once

#include "read/jfr/about.h"
#include "read/jfr/names.h"
#include "read/jfr/tallies.h"

/** Some things must wait for a thread's next event. */
struct jfr_thread_state {
	uint64_t last_sample_ns;
	struct sample first_allocation;
	uint64_t first_allocation_ns; /* plus one; 0 before the first */
};

/** Set ->names, and what ->about needs. */
struct jfr_samples {
	struct jfr_names *names;
	struct jfr_about about;
	struct jfr_role roles[JFR_ROLES];
	struct jfr_tallies tallies;
	VEC(struct jfr_thread_state) threads;
	uint64_t gaps, gaps_ns; /* between consecutive samples of a thread */
	uint64_t heaviest_allocation;
	bool has_cpu, has_cpu_timer, has_only_errors;
	const struct jfr_type *state_type;
};

void jfr_samples_deinit(struct jfr_samples *samples);

/** Survey the chunk, whose types are loaded, and give a ->role to each type that has a use. */
void jfr_samples_begin_chunk(struct jfr_samples *samples);

/** Whether the thread is the one through which we record, whose events are left out. */
bool jfr_samples_hides(struct jfr_samples *samples, uint64_t thread_key);

/** Call after the chunk's last event. */
void jfr_samples_end_chunk(struct jfr_samples *samples);

/** Complete the profile. More chunks may follow. */
void jfr_samples_finish(struct jfr_samples *samples);
