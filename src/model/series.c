#include "model/series.h"

#include "base/text.h"

#define MIN_PERIOD_NS 100000

void series_deinit(struct series *series)
{
	free(series->samples.items);
	idmap_deinit(&series->index);
	timeline_destroy(series->timeline);
}

struct label series_amount(const struct series *series, uint64_t weight)
{
	enum weight_unit unit = series_kind(series)->unit;

	return unit == UNIT_NANOSECONDS ? units_time(weight) :
	       unit == UNIT_BYTES	? units_size(weight) :
					  units_count(weight);
}

/* The length of the plural @noun, or of its singular if @count is 1. */
static int noun_length(const char *noun, uint64_t count)
{
	if (count != 1 || !text_ends_with(noun, "s"))
		return (int)strlen(noun);
	return (int)strlen(noun) -
	       (text_ends_with(noun, "ches") || text_ends_with(noun, "sses") ? 2 : 1);
}

char *series_describe(const struct series *series, uint64_t weight)
{
	const struct sample_kind_info *kind = series_kind(series);

	return mem_printf("%s %s%.*s", series_amount(series, weight).text,
			  kind->unit == UNIT_COUNT ? "" : "of ",
			  noun_length(kind->measure, kind->unit == UNIT_COUNT ? weight : 0),
			  kind->measure);
}

char *series_describe_total(const struct series *series, const char *note)
{
	const struct sample_kind_info *kind = series_kind(series);
	SCOPED(mem_drop) char *total = series_describe(series, series->weight);

	if (kind->unit == UNIT_COUNT && series->count == series->weight)
		return mem_printf("%s%s", total, note);
	const char *counted = kind->counted ?: "samples";

	return mem_printf("%s%s in %s %.*s", total, note, units_count(series->count).text,
			  noun_length(counted, series->count), counted);
}

void series_clear(struct series *series)
{
	idmap_deinit(&series->index);
	series->samples.count = 0;
	series->count = series->weight = 0;
}

void series_add_up(struct series *series, const struct sample *sample)
{
	uint32_t thread =
		series->by_thread || sample->thread == THREAD_OUT_OF_RANGE ? sample->thread : 0;
	struct sample *sum =
		IDMAP_ITEM(&series->index, &series->samples, idmap_pair(thread, sample->stack));

	sum->thread = thread;
	sum->stack = sample->stack;
	sum->count += sample->count;
	sum->weight += sample->weight;
	series->count += sample->count;
	series->weight += sample->weight;
}

static void add_whole(struct series *series, const struct sample *sample, uint64_t start_ns)
{
	series_add_up(series, sample);
	if (series->timeline)
		timeline_add(series->timeline, sample->thread,
			     (struct span){ start_ns, sample->weight, sample->stack });
}

/* How many of the evenly spread samples of @run begin in its first @ns. */
static uint64_t count_begun(const struct sample *run, uint64_t ns)
{
	return (uint64_t)(((unsigned __int128)run->count * ns + run->weight - 1) / run->weight);
}

/* Time is cut at the ends of the range, so that adjacent ranges add up. Else it is an instant. */
static void add_in_range(struct series *series, const struct sample *sample, uint64_t start_ns)
{
	struct sample part = { sample->thread, sample->stack };
	uint64_t begin_ns = 0, end_ns;

	if (series_kind(series)->unit == UNIT_NANOSECONDS && sample->weight) {
		time_range_clip(series->range, start_ns, sample->weight, &begin_ns, &end_ns);
		part.count = count_begun(sample, end_ns) - count_begun(sample, begin_ns);
		part.weight = end_ns - begin_ns;
		if (series->has_whole_samples && sample->count)
			part.weight = part.count * (sample->weight / sample->count);
	} else if (time_range_holds(series->range, start_ns)) {
		part = *sample;
	}
	struct sample rest = { THREAD_OUT_OF_RANGE, sample->stack, sample->count - part.count,
			       sample->weight - part.weight };

	if (part.count || part.weight)
		add_whole(series, &part, start_ns + begin_ns);
	if (rest.count || rest.weight)
		series_add_up(series, &rest);
}

void series_add(struct series *series, const struct sample *sample, uint64_t start_ns)
{
	if (UNLIKELY(series->range))
		add_in_range(series, sample, start_ns);
	else
		add_whole(series, sample, start_ns);
}

void series_restack(struct series *series,
		    uint32_t (*restack)(void *context, const struct sample *sample), void *context)
{
	size_t count = series->samples.count;

	/* The table is rebuilt in place: it can only shrink, so writing never overtakes reading. */
	series_clear(series);
	for (size_t i = 0; i < count; i++) {
		struct sample sample = series->samples.items[i];

		sample.stack = restack(context, &sample);
		if (sample.stack != STACK_DROPPED)
			series_add_up(series, &sample);
	}
}

static uint32_t look_up(void *map, const struct sample *sample)
{
	return ((const uint32_t *)map)[sample->stack];
}

void series_renumber(struct series *series, const uint32_t *map, size_t count)
{
	series_restack(series, look_up, (void *)map);
	if (series->timeline)
		timeline_renumber(series->timeline, map, count);
}

void series_count_by_divisor(struct series *series, uint64_t divisor_ns)
{
	if (divisor_ns < MIN_PERIOD_NS || !sample_kind_is_timed(series->kind))
		return;
	series->count = 0;
	VEC_EACH (sample, &series->samples) {
		sample->count = sample->weight / divisor_ns;
		series->count += sample->count;
	}
}

void series_copy_sums(struct series *copy, const struct series *series)
{
	*copy = (struct series){ .kind = series->kind,
				 .own_kind = series->own_kind,
				 .estimate = series->estimate,
				 .unfiltered_weight = series->unfiltered_weight };
	VEC_EACH (sample, &series->samples)
		series_add_up(copy, sample);
}
