/*
 * The kernel copies up to the stack's end or the size asked for, but always takes the whole size
 * from the ring. A change means opening all events again, so it takes a large difference.
 */
#include "source/perf/tuning.h"

#define MAX_SHORT_PER_THOUSAND 5
#define ENOUGH_SAMPLES 500

/* Each costs the target some microseconds. */
#define MAX_SWITCH_STACKS_PER_SECOND 4000
#define MAX_OVERFLOWS 3
#define RECORDS_PER_SWITCH 2 /* out and in */

/* A thread takes half an interval with it, on average, so one in 10 samples is a loss of 5%. */
#define SAMPLES_PER_ENDING 10
#define TOLERATED_ENDINGS 5 /* at once; and one more for each second */

bool perf_tune_copies(struct perf_tuning *tuning, struct perf_source *source,
		      struct copy_stats *stats)
{
	uint64_t size = source->copy_size;
	uint64_t ample = MAX((2 * stats->most_needed) & ~(uint64_t)7, PERF_MIN_COPY);
	bool has_lost = source->lost > tuning->lost;
	bool is_wasteful = stats->count >= ENOUGH_SAMPLES && stats->copied / stats->count > ample;

	tuning->lost = source->lost;
	if (stats->too_short * 1000 > stats->count * MAX_SHORT_PER_THOUSAND)
		size = source->max_copy_size;
	else if (stats->count && (has_lost || is_wasteful) && ample <= size / 2)
		size = ample;
	if (size == source->copy_size)
		return false;
	source->copy_size = (uint32_t)size;
	/* What was needed once may be again. So the size settles, whatever the stacks do. */
	*stats = (struct copy_stats){ .most_needed = stats->most_needed };
	return true;
}

bool perf_tune_switches(struct perf_tuning *tuning, struct perf_source *source, uint64_t count,
			uint64_t elapsed_ns)
{
	uint64_t lost = source->lost - tuning->lost, period = source->period;

	/* Stacks are what fills the ring, and a lost switch is worse than a reused stack. */
	tuning->overflows = MIN(tuning->overflows + (lost > 0), MAX_OVERFLOWS);
	uint64_t rate = (count + lost / RECORDS_PER_SWITCH) * NS_PER_S / elapsed_ns;
	/* Odd, since threads often take turns between two places. */
	uint64_t wanted = (rate / (MAX_SWITCH_STACKS_PER_SECOND >> tuning->overflows)) | 1;

	if (wanted > 2 * period || 4 * wanted < period || wanted == 1)
		source->period = wanted;
	return source->period != period;
}

bool perf_churn_is_high(struct perf_churn *churn, uint64_t endings, uint64_t samples,
			uint64_t now_ns)
{
	uint64_t level = churn->level + (endings - churn->endings) * NS_PER_S;
	uint64_t allowed = (samples - churn->samples) * NS_PER_S / SAMPLES_PER_ENDING +
			   (churn->time_ns ? now_ns - churn->time_ns : 0);

	*churn = (struct perf_churn){ endings, samples, now_ns, level - MIN(allowed, level) };
	return churn->level > TOLERATED_ENDINGS * NS_PER_S;
}
