#include "watch/metrics.h"

#include "base/text.h"
#include "version.h"

#include <inttypes.h>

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
			count += member->engine == engines[i] && !member->is_detailed;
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

void metrics_write(const struct scrapes *scrapes, struct buffer *out)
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
	add(out, "triggers_total", pool->counts.triggers, "Times that the trigger fired");
	if (sinks->folder.path)
		add(out, "folder_bytes", sinks->folder.size,
		    "Size of the profiles and recordings in the folder");
	if (sinks->push.options)
		add_push(out, &sinks->push);
}
