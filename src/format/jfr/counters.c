#include "format/jfr/counters.h"

#include "base/idmap.h"

#include <string.h>

static int by_reading(const void *left, const void *right)
{
	const struct jfr_thread_counter *a = left, *b = right;

	return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->thread_key, b->thread_key);
}

/* Some JDKs time each thread's event apart. A reading ends where a thread comes again. */
static void sort_into_readings(struct jfr_counters *counters)
{
	SCOPED(idmap_deinit) struct idmap threads = { 0 };
	uint64_t time_ns = 0;

	VEC_SORT(&counters->list, by_reading);
	VEC_EACH (thread, &counters->list) {
		if (idmap_find(&threads, thread->thread_key) != IDMAP_NONE)
			idmap_deinit(&threads);
		time_ns = threads.keys.count ? time_ns : thread->time_ns;
		idmap_add(&threads, thread->thread_key);
		thread->time_ns = time_ns;
	}
	VEC_SORT(&counters->list, by_reading);
}

/* Of the reading from @now to @end, over the one from @before to @now. A new thread began at 0. */
static uint64_t add_growth(struct jfr_counters *counters, const struct jfr_thread_counter *before,
			   const struct jfr_thread_counter *now,
			   const struct jfr_thread_counter *end)
{
	uint64_t total = 0;

	for (const struct jfr_thread_counter *thread = now; thread < end; thread++) {
		while (before < now && before->thread_key < thread->thread_key)
			before++;
		bool is_known = before < now && before->thread_key == thread->thread_key;
		uint64_t bytes = thread->bytes - (is_known ? MIN(before->bytes, thread->bytes) : 0);

		bytes = MIN(bytes, RECORD_MAX_VALUE);
		total += bytes;
		counters->carrier_bytes += thread->is_carrier ? bytes : 0;
	}
	return total;
}

void jfr_counters_end_chunk(struct jfr_counters *counters, struct records *records)
{
	if (!counters->list.count)
		return;
	struct jfr_thread_counter *first = counters->list.items, *before = first;
	struct jfr_thread_counter *last = first + counters->list.count;

	sort_into_readings(counters);
	for (struct jfr_thread_counter *now = first, *end = first; now < last; now = end) {
		while (end < last && end->time_ns == now->time_ns)
			end++;
		if (now == first)
			continue;
		struct record record = { RECORD_ALLOCATED, before->time_ns,
					 .amount = add_growth(counters, before, now, end),
					 .duration_ns = now->time_ns - before->time_ns };

		if (records)
			records_add(records, &record);
		before = now;
	}
	counters->list.count = (size_t)(last - before);
	memmove(first, before, counters->list.count * sizeof(*first));
}
