#include "runtime/dotnet_trace/trace.h"

#include "base/radix.h"
#include "base/text.h"
#include "model/profile_metrics.h"
#include "protocol/request_events.h"
#include "runtime/dotnet/counter_events.h"
#include "runtime/dotnet_trace/cut_stacks.h"
#include "runtime/dotnet_trace/late_lines.h"
#include "runtime/dotnet_trace/occurrences.h"
#include "runtime/dotnet_trace/records.h"
#include "runtime/dotnet_trace/thread_time.h"

#include <ctype.h>

#define SAMPLE_TYPE_MANAGED 2
#define MAX_THREADS 1000000

/* Bounds the queue if a writer, unlike the runtime, seldom marks its events as sorted. */
#define MAX_WAITING 131072

/* Something that changes how the samples after it are read, or that is read as they are. */
struct marker {
	uint64_t time_ns;
	enum { MARKER_CODE, MARKER_THREAD_CPU, MARKER_PROCESS_CPU, MARKER_OCCURRENCE } kind;
	union {
		struct own_thread_cpu cpu;
		uint64_t process_cpu_ns;
		struct code_range code;
		struct occurrence occurrence;
	};
};

struct leaf_cache {
	size_t range_count; /* in the code map when ->activity was found, plus one */
	enum dotnet_activity activity;
};

struct dotnet_trace {
	struct profile *profile;
	struct dotnet_methods methods;
	struct aot_recorded aot;
	struct late_lines late_lines;
	struct address_stacks stacks;
	struct thread_time time;
	struct dotnet_records *records;
	struct occurrences occurrences;
	struct counter_events counters;
	struct cut_stacks roots;
	bool has_cut_stacks;
	VEC(struct leaf_cache) leaves; /* by version of a stack */
	event_stack_cache event_stacks;

	/* Events that are queued until they can be sorted by time. */
	VEC(struct thread_sample) samples;
	VEC(struct marker) markers;

	bool has_rundown;
	struct buffer text, other_text;
};

static enum dotnet_activity leaf_activity(void *context, uint32_t stack)
{
	struct dotnet_trace *t = context;
	const struct stack_version *version = &t->stacks.versions.items[stack];

	while (stack >= t->leaves.count)
		VEC_PUSH(&t->leaves, (struct leaf_cache){ 0 });
	struct leaf_cache *leaf = &t->leaves.items[stack];

	if (leaf->range_count != t->methods.code.ranges.count + 1) {
		leaf->range_count = t->methods.code.ranges.count + 1;
		leaf->activity = dotnet_leaf_of(&t->stacks, &t->methods, version).activity;
	}
	return leaf->activity;
}

static void take_counter(void *profile, const struct published_value *value)
{
	const struct counter_reading *reading = &value->reading;

	if (value->metric != METRICS)
		profile_add_substitute(profile, value->metric, reading->time_ns, reading->window_ns,
				       value->metric_value);
	if (!isnan(reading->value))
		profile_add_counter(profile, reading);
}

struct dotnet_trace *dotnet_trace_create(struct profile *profile, uint64_t interval_ns)
{
	struct dotnet_trace *t = NEW(struct dotnet_trace);

	/* Only the stack trace tells a first throw from a rethrow. */
	if (profile->wants_totals)
		profile_want(profile, SAMPLE_EXCEPTION, 0);
	interval_ns = interval_ns ?: NS_PER_MS;
	t->profile = t->occurrences.profile = profile;
	t->time = (struct thread_time){
		.profile = profile,
		.round = 1,
		.nominal_ns = interval_ns,
		.typical_ns = interval_ns,
		.activity = leaf_activity,
		.context = t,
	};
	t->counters = (struct counter_events){ take_counter, NULL, profile };
	t->records = dotnet_records_create(profile);
	dotnet_trace_stack(t, "", 0);
	trace_info_set(&profile->info.engine, "eventpipe");
	return t;
}

void dotnet_trace_destroy(struct dotnet_trace *trace)
{
	if (!trace)
		return;
	dotnet_methods_deinit(&trace->methods);
	aot_recorded_deinit(&trace->aot);
	late_lines_deinit(&trace->late_lines);
	address_stacks_deinit(&trace->stacks);
	thread_time_deinit(&trace->time);
	dotnet_records_destroy(trace->records);
	cut_stacks_deinit(&trace->roots);
	occurrences_deinit(&trace->occurrences);
	counter_events_deinit(&trace->counters);
	free(trace->leaves.items);
	free(trace->event_stacks.items);
	free(trace->samples.items);
	free(trace->markers.items);
	buffer_deinit(&trace->text);
	buffer_deinit(&trace->other_text);
	free(trace);
}

static bool dotnet_trace_wants_samples(const struct dotnet_trace *trace)
{
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		if (trace->profile->series[kind].wanted)
			return true;
	return false;
}

bool dotnet_trace_wants_stacks(const struct dotnet_trace *trace)
{
	return dotnet_trace_wants_samples(trace) ||
	       (trace->profile->events && trace->profile->events->wants_stacks);
}

uint32_t dotnet_trace_name_stack(void *trace, uint32_t handle, uint64_t time_ns)
{
	struct dotnet_trace *t = trace;

	return dotnet_name_event_stack(&t->event_stacks, &t->stacks, &t->methods, &t->aot,
				       t->profile, handle, time_ns);
}

uint32_t dotnet_trace_stack(struct dotnet_trace *trace, const void *addresses, size_t size)
{
	trace->has_cut_stacks |=
		size && !trace->profile->raw &&
		size == (size_t)EVENTPIPE_MAX_DEPTH * trace->profile->info.pointer_size;
	return address_stacks_intern(&trace->stacks, addresses, size,
				     trace->profile->info.pointer_size);
}

void dotnet_trace_samples(struct dotnet_trace *trace, const struct dotnet_sample *samples,
			  size_t count)
{
	VEC_RESERVE(&trace->samples, trace->samples.count + count);
	struct thread_sample *waiting = trace->samples.items + trace->samples.count;
	const struct idmap *threads = &trace->profile->thread_index;
	uint32_t thread = 0;

	trace->samples.count += count;
	trace->occurrences.has_timed_samples = true;
	for (size_t i = 0; i < count; i++) {
		/*
		 * The sampler goes round the threads in one order, in which they were numbered too.
		 */
		if (UNLIKELY(++thread >= threads->keys.count ||
			     threads->keys.items[thread] != samples[i].tid))
			thread = profile_thread(trace->profile, samples[i].tid);
		waiting[i] = (struct thread_sample){
			.time_ns = samples[i].time_ns,
			.stack = samples[i].stack,
			.thread = thread,
			.in_managed_code = samples[i].type == SAMPLE_TYPE_MANAGED,
			.after_loss = samples[i].after_loss,
		};
	}
}

static void add_marker(struct dotnet_trace *t, struct marker marker)
{
	if (dotnet_trace_wants_stacks(t))
		VEC_PUSH(&t->markers, marker);
}

bool dotnet_trace_wants_occurrence(const struct dotnet_trace *trace, uint32_t role)
{
	return occurrences_want(&trace->occurrences, role);
}

void dotnet_trace_occurrence(struct dotnet_trace *trace, const struct event *event, uint32_t handle)
{
	struct marker marker = { .time_ns = event->time_ns, .kind = MARKER_OCCURRENCE };

	if (!occurrences_read(&trace->occurrences, event, &marker.occurrence))
		return;
	marker.occurrence.stack = handle;
	add_marker(trace, marker);
}

static void take_occurrence(struct dotnet_trace *t, struct occurrence occurrence)
{
	occurrence.stack = address_stacks_at(&t->stacks, occurrence.stack, occurrence.time_ns);
	occurrences_add(&t->occurrences, &occurrence);
}

static uint64_t time_of(const void *marker)
{
	return ((const struct marker *)marker)->time_ns;
}

/* Account for the waiting samples from @first on that are before @time_ns. Returns the next. */
static size_t take_samples(struct dotnet_trace *t, size_t first, uint64_t time_ns)
{
	struct thread_sample *samples = t->samples.items;
	size_t end = first;

	for (; end < t->samples.count && samples[end].time_ns < time_ns; end++)
		samples[end].stack =
			address_stacks_at(&t->stacks, samples[end].stack, samples[end].time_ns);
	if (UNLIKELY(t->has_cut_stacks) && end > first)
		cut_stacks_add(&t->roots, &t->stacks, samples + first, end - first);
	if (end > first)
		thread_time_samples(&t->time, samples + first, end - first);
	return end;
}

void dotnet_trace_settle(struct dotnet_trace *trace, uint64_t time_ns)
{
	size_t samples = 0, markers = 0;

	dotnet_records_settle(trace->records, time_ns);
	if (trace->samples.count + trace->markers.count > MAX_WAITING)
		time_ns = UINT64_MAX;
	if (!time_ns)
		return;
	VEC_RADIX_SORT(&trace->markers, time_of);
	for (; markers < trace->markers.count && trace->markers.items[markers].time_ns < time_ns;
	     markers++) {
		const struct marker *marker = &trace->markers.items[markers];

		samples = take_samples(trace, samples, marker->time_ns);
		if (marker->kind == MARKER_PROCESS_CPU)
			thread_time_process_cpu(&trace->time, marker->process_cpu_ns);
		else if (marker->kind == MARKER_THREAD_CPU)
			thread_time_cpu(&trace->time, &marker->cpu, marker->time_ns);
		else if (marker->kind == MARKER_OCCURRENCE)
			take_occurrence(trace, marker->occurrence);
		else
			address_stacks_code_changed(&trace->stacks, marker->code.start,
						    marker->code.size, marker->time_ns);
	}
	samples = take_samples(trace, samples, time_ns);
	VEC_SHIFT(&trace->samples, samples);
	VEC_SHIFT(&trace->markers, markers);
}

static void read_own_event(struct dotnet_trace *t, const struct event *event, struct cursor c)
{
	struct profile *profile = t->profile;

	if (event->schema->id == OWN_PROPERTY) {
		const char *key = text_read_utf16z(&c, &t->text);

		own_property_apply(profile, key, text_read_utf16z(&c, &t->other_text));
		t->time.expects_cpu_times |= !strcmp(key, OWN_KEY_THREAD_CPU);
	} else if (event->schema->id == OWN_THREAD_NAME) {
		uint32_t thread = profile_thread(profile, cursor_u64(&c));

		profile->threads.items[thread].name =
			profile_string(profile, text_read_utf16z(&c, &t->text));
	} else if (event->schema->id == OWN_RECORD) {
		struct record record;

		if (profile->records && own_event_read_record(&c, profile, &record))
			records_add(profile->records, &record);
	} else if (event->schema->id == OWN_REQUEST) {
		request_event_read(c, profile);
	} else if (event->schema->id == OWN_REQUEST_RUN) {
		run_event_read(c, profile);
	} else if (event->schema->id == OWN_TYPE_NAME) {
		uint64_t type = cursor_u64(&c);

		occurrences_note_type(&t->occurrences, event);
		dotnet_methods_name_type(&t->methods, type, text_read_utf16z(&c, &t->text));
	} else if (event->schema->id == OWN_LINE) {
		late_lines_read_own(&t->late_lines, profile, c, &t->methods);
	} else if (event->schema->id == OWN_METRICS || event->schema->id == OWN_COUNTER ||
		   event->schema->id == OWN_LIMITS) {
		own_event_read_metrics(event->schema->id, c, profile);
	} else if (event->schema->id == OWN_THREAD_CPU && c.size >= sizeof(struct own_thread_cpu)) {
		struct marker marker = { .time_ns = event->time_ns, .kind = MARKER_THREAD_CPU };

		memcpy(&marker.cpu, c.data, sizeof(marker.cpu));
		add_marker(t, marker);
	} else if (event->schema->id == OWN_PROCESS_CPU) {
		struct marker marker = { .time_ns = event->time_ns,
					 .kind = MARKER_PROCESS_CPU,
					 .process_cpu_ns = cursor_u64(&c) };

		if (marker.process_cpu_ns == OWN_CPU_UNKNOWN) {
			profile->info.process_cpu_ns = 0;
			return;
		}
		profile->info.process_cpu_ns += marker.process_cpu_ns;
		add_marker(t, marker);
	}
}

/* The event's version fields lag behind in some releases; the runtime's folder does not. */
static void read_runtime_info(struct dotnet_trace *t, struct cursor c)
{
	static const char folder[] = "Microsoft.NETCore.App";

	cursor_bytes(&c, 12); /* instance, SKU, class library's version */
	unsigned major = cursor_u16(&c), minor = cursor_u16(&c);
	cursor_bytes(&c, 9); /* build, fix, start-up flags and mode */
	cursor_utf16z(&c); /* command line */
	cursor_bytes(&c, 16);
	const char *path = strstr(text_read_utf16z(&c, &t->text), folder);
	const char *version = path && path[strlen(folder)] ? path + strlen(folder) + 1 : "";

	if (t->profile->info.runtime || c.problem)
		return;
	SCOPED(mem_drop)
	char *name = isdigit((unsigned char)*version) ?
			     mem_printf(".NET %.*s", (int)strcspn(version, "/\\"), version) :
		     major >= 5 ? mem_printf(".NET %u.%u", major, minor) :
				  mem_strdup(".NET 3 to 5");
	trace_info_set(&t->profile->info.runtime, name);
}

static void read_record(struct dotnet_trace *t, const struct event *event, struct cursor c,
			enum record_kind kind)
{
	struct record record = { kind, event->time_ns, event->tid, 0 };

	if (kind == RECORD_GC) {
		cursor_u32(&c); /* its number */
		record.amount = cursor_u32(&c);
	} else if (kind == RECORD_ALLOCATION) {
		record.amount = cursor_u32(&c);
		cursor_bytes(&c, 6); /* heap, instance */
		record.amount = cursor_u64(&c) ?: record.amount;
	}
	record_totals_add(&t->profile->info.records, &record);
}

void dotnet_trace_event(struct dotnet_trace *trace, const struct event *event)
{
	struct cursor c = cursor_over(event->payload, event->payload_size);
	struct trace_info *info = &trace->profile->info;

	dotnet_records_take(trace->records, event);
	switch ((enum dotnet_role)event->schema->role) {
	case DOTNET_METHOD_LOADED:
	case DOTNET_METHOD_UNLOADED:
	case DOTNET_METHOD_PRESENT:
	case DOTNET_METHOD_ENTRY:
	case DOTNET_IL_MAP:
	case DOTNET_MODULE: {
		if (trace->profile->events && !dotnet_trace_wants_stacks(trace))
			break; /* events alone need no names */
		struct code_range code = dotnet_methods_read(&trace->methods, event);

		late_lines_read(&trace->late_lines, trace->profile, event, &code);
		occurrences_note_rundown(&trace->occurrences, event);
		if (event->schema->role == DOTNET_MODULE)
			aot_recorded_read_module(&trace->aot, c);
		if (code.size && code.sighting != CODE_PRESENT)
			add_marker(trace,
				   (struct marker){ .time_ns = event->time_ns, .code = code });
		break;
	}
	case DOTNET_RUNDOWN_COMPLETE:
		trace->has_rundown = true;
		break;
	case DOTNET_RUNTIME_INFO:
		read_runtime_info(trace, c);
		break;
	case DOTNET_PROCESS_INFO:
		trace_info_set(&info->command, text_read_utf16z(&c, &trace->text));
		trace_info_set(&info->os, text_read_utf16z(&c, &trace->text));
		trace_info_set(&info->architecture, text_read_utf16z(&c, &trace->text));
		break;
	case DOTNET_GC_START:
		read_record(trace, event, c, RECORD_GC);
		break;
	case DOTNET_ALLOCATION:
		read_record(trace, event, c, RECORD_ALLOCATION);
		break;
	case DOTNET_CONTENTION:
		read_record(trace, event, c, RECORD_LOCK);
		break;
	case DOTNET_EXCEPTION:
		read_record(trace, event, c, RECORD_EXCEPTION);
		break;
	case DOTNET_COUNTER:
		counter_events_take(&trace->counters, event);
		break;
	case DOTNET_OWN:
		read_own_event(trace, event, c);
		break;
	default:
		break;
	}
}

struct error *dotnet_trace_check_limits(const struct dotnet_trace *trace)
{
	TRY(profile_check_stack_nodes(trace->profile, stacks_count(&trace->stacks.tree) +
							      trace->stacks.versions.count));
	if (trace->profile->threads.count > MAX_THREADS)
		return error_create(ERROR_BAD_INPUT,
				    "it has more than the limit of a million threads");
	return NULL;
}

/* Of ".NET 8.0.1"; 0 if it is not known. */
static unsigned major_version(const char *runtime)
{
	const char *version = runtime ? strchr(runtime, ' ') : NULL;

	return version ? (unsigned)strtoul(version, NULL, 10) : 0;
}

static bool lacks_sampler(const char *runtime)
{
	return major_version(runtime) && major_version(runtime) < AOT_FIRST_WITH_SAMPLER &&
	       strstr(runtime, "NativeAOT");
}

static void explain_gaps(const struct dotnet_trace *t, struct trace_info *info)
{
	const char *unnamed =
		"the runtime did not tell of that code, as happens when it is unloaded";

	if (t->has_rundown && !info->methods)
		unnamed = "the runtime named no method at all";
	else if (!t->has_rundown && info->recorder && info->methods)
		unnamed =
			"the recording has no closing rundown, and the early names lack that code";
	else if (!t->has_rundown && info->damage)
		unnamed =
			"names come with the rundown at a trace's end, and this trace lost its end";
	else if (!t->has_rundown)
		unnamed = "it was recorded without a rundown, which is what names methods";
	else if (info->lost_events)
		unnamed = "their names may be among the lost events";
	bool may_be_aot = !info->methods && (!info->runtime || strstr(info->runtime, "NativeAOT"));
	SCOPED(mem_drop)
	char *reason = mem_printf(
		"%s%s", unnamed,
		may_be_aot ? "; if it is NativeAOT, give the program with --symbols" : "");

	if (!info->unnamed_reason)
		trace_info_set(&info->unnamed_reason, reason);
	trace_info_set(
		&info->no_samples_reason,
		info->damage ?
			"none came before the damage" :
		lacks_sampler(info->runtime) ?
			"NativeAOT has a sampler only from .NET 10 on; 'sideflame profile --engine perf' needs none" :
			"it was recorded without the sampler (" DOTNET_SAMPLER_PROVIDER
			"), or no thread was in managed code; 'sideflame collect' "
			"and 'sideflame profile' turn the sampler on by default");
}

struct error *dotnet_trace_use_symbols(struct dotnet_trace *trace)
{
	late_lines_finish(&trace->late_lines, trace->profile, &trace->stacks, &trace->methods);
	return aot_recorded_name(&trace->aot, &trace->stacks, &trace->methods, trace->profile);
}

void dotnet_trace_finish(struct dotnet_trace *trace)
{
	dotnet_trace_settle(trace, UINT64_MAX);
	thread_time_flush(&trace->time);
	dotnet_trace_publish(trace);
	dotnet_records_finish(trace->records);
}

void dotnet_trace_publish(struct dotnet_trace *trace)
{
	struct trace_info *info = &trace->profile->info;

	/* Only a later event marks one as settled, and a quiet stream has none. */
	dotnet_trace_settle(trace, info->duration_ns - MIN(info->duration_ns, NS_PER_S));
	if (!trace->profile->series[SAMPLE_CPU].wanted)
		thread_time_flush(&trace->time); /* no run needs to wait for a clock */
	info->samples = trace->time.samples;
	info->interval_ns = info->samples ? trace->time.wall_ns / info->samples : 0;
	info->methods = trace->methods.methods.count;
	explain_gaps(trace, info);
	if (!dotnet_trace_wants_samples(trace))
		return;
	cut_stacks_finish(&trace->roots, &trace->stacks);

	SCOPED(mem_drop)
	struct named_stack *named =
		dotnet_name_stacks(&trace->stacks, &trace->methods, &trace->aot, trace->profile);
	thread_time_finish(&trace->time, named, trace->stacks.versions.count,
			   major_version(info->runtime));

	SCOPED(mem_drop)
	uint32_t *stacks = mem_alloc(trace->stacks.versions.count, sizeof(*stacks));

	for (size_t i = 0; i < trace->stacks.versions.count; i++)
		stacks[i] = named[i].stack;
	occurrences_finish(&trace->occurrences, stacks);
}
