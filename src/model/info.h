/* info.h: what a trace says about itself. Strings are owned, clean, and NULL where unknown. */
#pragma once

#include "base/mem.h"
#include "base/resources.h"
#include "model/record.h"

struct event_count {
	char *provider, *name;
	uint32_t id;
	uint64_t count;
};

struct trace_info {
	const char *format, *compression; /* static */
	uint32_t format_version;
	char *recorder; /* our name and version, in our own recordings */
	char *engine;
	char *inputs; /* the names of those that were merged, if there were several */
	uint64_t input_count;
	char *command, *runtime, *os, *architecture, *host;
	uint64_t pid;
	uint32_t pointer_size, processors;
	uint64_t start_unix_ns, duration_ns;

	uint64_t events, samples, lost_events;
	uint64_t throttlings; /* how often the kernel paused sampling because it took too long */
	bool has_waits; /* its recorder says so */
	uint64_t interval_ns; /* between two samples of a thread, as really achieved */
	uint64_t told_interval_ns; /* the same, if its recorder says that it fell short; else 0 */
	uint64_t process_cpu_ns; /* used by all threads while recording; 0 if not measured */
	uint64_t methods; /* with a name in the trace */
	struct resource_limits limits;
	struct record_totals records;
	VEC(struct event_count) event_counts;

	char *damage; /* why reading stopped early, with the offset */
	bool is_read_past_damage; /* only the damaged part is left out */
	bool has_only_cpu; /* its samples cannot show waiting */
	bool lacks_times, lacks_threads; /* its samples were added up without them */
	char *cut_short; /* why the recording ended before its time */
	bool tells_end; /* its recorder watched for the next four */
	char *ended; /* how the process ended meanwhile: "it exited with status 3" */
	bool was_oom_killed;
	bool may_be_oom_killed; /* it got SIGKILL, or may have, and its cgroup was gone too soon to
				   ask */
	char *stopped; /* "its cgroup was frozen", if it was at the start and at the end */
	char *unnamed_reason; /* why frames may have no name */
	char *told_unnamed_reason; /* the same, as its recorder says */
	VEC(char *) caveats; /* what else its recorder says is missing or uncertain */
	char *no_samples_reason;
};

void trace_info_deinit(struct trace_info *info);

/** Store a clean copy of @text in a string member of a trace_info, unless it is empty. */
void trace_info_set(char **member, const char *text);

/** Add a clean copy of @text, unless it is NULL or is there already. */
void trace_info_add_caveat(struct trace_info *info, const char *text);

/** Add to the count of one type of event. */
void trace_info_count(struct trace_info *info, const char *provider, const char *name, uint32_t id,
		      uint64_t count);

void trace_info_forget_counts(struct trace_info *info);

/** Merge equal types of event, and put the most frequent first. */
void trace_info_sort_counts(struct trace_info *info);
