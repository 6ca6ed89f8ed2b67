#include "format/html/timeline.h"

#include "model/filter.h"
#include "model/metrics.h"

#include <inttypes.h>

struct pauses {
	const struct profile *profile;
	const struct time_axis *axis;
	struct {
		uint64_t begun, continued; /* pauses that begin in it, and that began earlier */
		uint64_t paused_ns; /* within it */
		uint64_t longest_ns; /* of those pauses, whole */
	} buckets[AXIS_MAX_BUCKETS];
};

static const struct drawn_metric {
	enum metric metric, limit; /* the latter is METRICS if it has none */
	bool may_be_zero; /* else a row of zeroes is left out */
} drawn_metrics[] = {
	{ METRIC_CPU, METRIC_CPU_LIMIT, true },	  { METRIC_THROTTLED, METRICS, false },
	{ METRIC_HEAP, METRIC_HEAP_LIMIT, true }, { METRIC_RSS, METRIC_MEMORY_LIMIT, true },
	{ METRIC_GC_PAUSE, METRICS, false },	  { METRIC_POOL_QUEUE, METRICS, false },
};

static void add_pause(void *context, const struct record *record)
{
	struct pauses *pauses = context;
	const struct time_axis *axis = pauses->axis;
	uint64_t begin_ns = 0, end_ns = record->duration_ns;

	if (filter_has_range(pauses->profile))
		time_range_clip(&pauses->profile->filter->range, record->time_ns, end_ns, &begin_ns,
				&end_ns);
	if (record->flags & RECORD_COUNTER ||
	    (begin_ns == end_ns && !filter_keeps_time(pauses->profile, record->time_ns)))
		return;
	begin_ns += record->time_ns;
	end_ns += record->time_ns;
	for (uint32_t first = time_axis_bucket(axis, begin_ns), i = first; i < axis->buckets; i++) {
		uint64_t from_ns = axis->start_ns + i * axis->bucket_ns;
		uint64_t to_ns = from_ns + axis->bucket_ns;
		__auto_type bucket = &pauses->buckets[i];

		if (begin_ns >= to_ns || end_ns < from_ns || (end_ns == from_ns && i > first))
			return;
		++*(i == first ? &bucket->begun : &bucket->continued);
		bucket->paused_ns += MIN(end_ns, to_ns) - MAX(begin_ns, from_ns);
		bucket->longest_ns = MAX(bucket->longest_ns, record->duration_ns);
	}
}

/* Returns whether there are any. */
static bool write_pauses(const struct profile *profile, const struct time_axis *axis,
			 struct buffer *out)
{
	struct pauses pauses = { profile, axis };
	const char *separator = "";

	if (axis->buckets)
		records_replay(profile->records, RECORD_PAUSE, add_pause, &pauses);
	buffer_add_text(out, "\"pauses\":[");
	for (uint32_t i = 0; i < axis->buckets; i++) {
		__auto_type bucket = &pauses.buckets[i];

		if (!bucket->begun && !bucket->continued)
			continue;
		buffer_printf(out, "%s[%u,%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 "]",
			      separator, i, bucket->begun, bucket->continued, bucket->paused_ns,
			      bucket->longest_ns);
		separator = ",";
	}
	buffer_add_text(out, "],\n");
	return *separator;
}

static void write_metric(const struct metrics *metrics, const struct drawn_metric *drawn,
			 struct buffer *out)
{
	static const char *const units[] = { [METRIC_IN_COUNT] = "count",
					     [METRIC_IN_BYTES] = "bytes",
					     [METRIC_IN_PERCENT] = "percent" };
	const struct metric_series *series = metrics_get(metrics, drawn->metric);
	double limit = drawn->limit == METRICS ?
			       NAN :
			       metric_summarize(metrics_get(metrics, drawn->limit)).last;

	buffer_printf(out, "{\"label\":\"%s\",\"unit\":\"%s\",\"limit\":%.9g,\"points\":[",
		      series->info.label, units[series->info.unit], isnan(limit) ? 0 : limit);
	VEC_EACH (point, &series->points)
		buffer_printf(out, "%s[%" PRIu64 ",%" PRIu64 ",%.9g,%.9g,%.6g]",
			      point == series->points.items ? "" : ",", point->start_ns,
			      point->end_ns, point->mean, point->max, point->weight);
	buffer_add_text(out, "]}");
}

void page_write_timeline(const struct profile *profile, const struct time_axis *axis,
			 struct buffer *out)
{
	const char *separator = "";

	buffer_printf(out, "\"start\":%" PRIu64 ",\"bucket\":%" PRIu64 ",\"duration\":%" PRIu64 ",",
		      axis->start_ns, axis->bucket_ns,
		      filter_duration_ns(profile) ?: axis->buckets * axis->bucket_ns);
	bool has_pauses = write_pauses(profile, axis, out);

	buffer_add_text(out, "\"metrics\":[");
	for (size_t i = 0; axis->buckets && i < ARRAY_SIZE(drawn_metrics); i++) {
		const struct drawn_metric *drawn = &drawn_metrics[i];
		double most = metric_summarize(metrics_get(profile->metrics, drawn->metric)).max;

		if (isnan(most) || (most <= 0 && !drawn->may_be_zero) ||
		    (drawn->metric == METRIC_GC_PAUSE && has_pauses))
			continue;
		buffer_add_text(out, separator);
		write_metric(profile->metrics, drawn, out);
		separator = ",\n";
	}
	buffer_add_text(out, "],\n");
}
