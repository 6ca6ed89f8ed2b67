/* time_range.h: the part of a trace between two moments. */
#pragma once

#include "base/error.h"
#include "model/info.h"

struct range_end {
	uint64_t ns; /* since the trace began, or since midnight */
	bool is_time_of_day;
};

struct time_range {
	struct range_end from, to;
	const struct trace_info *info; /* which has the trace's start before the first event */
	uint64_t day_unix_ns; /* the moment near which a time of day lies; 0: the trace's start */

	bool is_resolved;
	uint64_t first_ns, last_ns; /* since the trace began; the first is greater if none is in */
};

/** Either of @from and @to may be NULL. */
MUST_CHECK struct error *time_range_parse(struct time_range *range, const char *from,
					  const char *to, const struct trace_info *info);

/** Set ->first_ns and ->last_ns. */
void time_range_resolve(struct time_range *range);

/** Whether the instant @time_ns since the trace began is inside, or at either end. */
static inline bool time_range_holds(struct time_range *range, uint64_t time_ns)
{
	if (!range->is_resolved)
		time_range_resolve(range);
	return time_ns >= range->first_ns && time_ns <= range->last_ns;
}

/** How much of the @duration_ns from @start_ns lies before the range, and before its end. */
void time_range_clip(struct time_range *range, uint64_t start_ns, uint64_t duration_ns,
		     uint64_t *begin_ns_out, uint64_t *end_ns_out);
