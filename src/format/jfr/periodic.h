/* periodic.h: the metrics that a JVM's own events tell, for files that have none of ours. */
#pragma once

#include "format/jfr/chunk.h"
#include "model/profile_metrics.h"

/** Set the first two members. It takes nothing for a profile that wants samples alone. */
struct jfr_periodic {
	struct profile *profile;
	const struct jfr_chunk *chunk;

	bool is_wanted;
	struct jfr_total {
		uint64_t time_ns;
		double value;
		bool is_known;
	} last[METRICS];
	VEC(struct jfr_load) loads; /* of the chunk at hand */
	double pause_ns; /* of all collections so far */
	struct buffer text;
};

void jfr_periodic_deinit(struct jfr_periodic *periodic);

/** Before the chunk is surveyed, mark the types that have a use as ->is_noted. */
void jfr_periodic_begin_chunk(struct jfr_periodic *periodic);

/** Take an event of any noted type. */
void jfr_periodic_take(struct jfr_periodic *periodic, const struct jfr_type *type,
		       const struct jfr_row *row);

/** Call after the survey, when the profile has the number of processors. */
void jfr_periodic_end_chunk(struct jfr_periodic *periodic);
