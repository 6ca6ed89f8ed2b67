#include "watch/metrics.h"

#include "base/text.h"
#include "base/wait.h"
#include "version.h"
#include "watch/labels.h"

#include <inttypes.h>

/* A rate is the mean over a usual time between scrapes, so that none of a spike is missed. */
#define RATE_WINDOW_NS (15 * NS_PER_S)

static void declare(struct buffer *out, const char *name, const char *help)
{
	buffer_printf(out, "# HELP sideflame_%s %s.\n# TYPE sideflame_%s %s\n", name, help, name,
		      text_ends_with(name, "_total") ? "counter" : "gauge");
}

static void add(struct buffer *out, const char *name, uint64_t value, const char *help)
{
	declare(out, name, help);
	buffer_printf(out, "sideflame_%s %" PRIu64 "\n", name, value);
}

static void add_processes(struct buffer *out, const struct worker_pool *pool)
{
	declare(out, "processes", "Processes that are being sampled");
	for (size_t i = 0; i < engine_count; i++) {
		size_t count = 0;

		VEC_EACH (member, &pool->members)
			count += member->engine == engines[i] && member->job == JOB_SAMPLE;
		if (engines[i]->format)
			buffer_printf(out, "sideflame_processes{engine=\"%s\"} %zu\n",
				      engines[i]->name, count);
	}
}

static void add_push(struct buffer *out, struct push *push)
{
	retention_review(&push->spool);
	add(out, "spool_bytes", push->spool.size, "Size of the profiles that wait to be pushed");
	add(out, "spool_profiles", push->spool.count, "Profiles that wait to be pushed");
	add(out, "spool_dropped_total", push->spool.evicted,
	    "Profiles dropped because the spool was full");
	add(out, "push_accepted_total", push->counts->accepted,
	    "Profiles that the receiver accepted");
	add(out, "push_rejected_total", push->counts->rejected,
	    "Times that the receiver refused a profile as invalid");
	add(out, "push_failures_total", push->counts->failures,
	    "Requests that failed and are repeated");
}

static void add_labels(struct buffer *out, const struct buffer *labels)
{
	LABELS_EACH (key, labels) {
		buffer_printf(out, "%c%s=\"", key == labels->data ? '{' : ',', key);
		/* A value is clean, and so has no line ends. */
		for (const char *c = labels_value(key); *c; c++)
			buffer_printf(out, strchr("\"\\", *c) ? "\\%c" : "%c", *c);
		buffer_add_byte(out, '"');
	}
	buffer_add_byte(out, '}');
}

/* Some metrics are not in every reading, and what is not known has no line. */
static void add_targets(struct buffer *out, const struct worker_pool *pool, enum metric metric)
{
	const struct metric_info *info = &metric_table[metric];
	SCOPED(mem_drop) char *name = mem_printf("target_%s", info->name);
	uint64_t now_ns = wait_now_ns();
	size_t start = out->size;

	VEC_EACH (history, &pool->histories) {
		double value = readings_recent(history->readings, metric,
					       now_ns - MIN(RATE_WINDOW_NS, now_ns));

		if (isnan(value))
			value = readings_recent(history->readings, metric,
						now_ns - MIN(HISTORY_BEFORE_END_NS, now_ns));
		if (isnan(value) || history->end_ns || !history->labels.size)
			continue;
		if (out->size == start)
			declare(out, name, info->label);
		buffer_printf(out, "sideflame_%s", name);
		add_labels(out, &history->labels);
		buffer_printf(out, " %.15g\n", value);
	}
}

void metrics_write(const struct scrapes *scrapes, bool with_targets, struct buffer *out)
{
	const struct worker_pool *pool = scrapes->pool;
	struct sinks *sinks = pool->sinks;

	declare(out, "build_info", "The version, as a label");
	buffer_add_text(out, "sideflame_build_info{version=\"" SIDEFLAME_VERSION "\"} 1\n");
	add_processes(out, pool);
	add(out, "attachments_total", pool->counts.attachments,
	    "Times that sampling of a process began");
	add(out, "process_failures_total", pool->counts.failures,
	    "Times that a process could not be sampled");
	add(out, "samples_total", pool->counts.samples, "Samples taken");
	add(out, "lost_samples_total", pool->counts.lost,
	    "Samples and events lost to a full buffer");
	add(out, "profiles_total", sinks->profiles, "Profiles of one process and one period");
	add(out, "store_failures_total", sinks->failures,
	    "Profiles that could not be written to the folder or the spool");
	add(out, "scrapes_in_progress", scrapes->list.count,
	    "Requests for a profile that are under way");
	add(out, "scrapes_total", scrapes->answered, "Profiles served over HTTP");
	add(out, "triggers_total", pool->counts.triggers, "Times that a trigger fired");
	if (sinks->folder.path)
		add(out, "folder_bytes", sinks->folder.size,
		    "Size of the profiles and recordings in the folder");
	if (sinks->push.options)
		add_push(out, &sinks->push);
	for (enum metric metric = 0; with_targets && metric < METRICS; metric++)
		add_targets(out, pool, metric);
}
