#include "runtime/dotnet_trace/records.h"

#include "base/text.h"
#include "runtime/dotnet/csharp.h"
#include "runtime/dotnet/events.h"
#include "runtime/dotnet_trace/gc_events.h"
#include "runtime/dotnet_trace/occurrences.h"

/* Compiling a method may run a static constructor, which is compiled in turn. */
#define MAX_NESTED_COMPILATIONS 8
#define MAX_NAME_UNITS 32768
#define METHOD_IS_JITTED 0x8
#define METHOD_TIER_SHIFT 7

enum { ADJUSTMENT_STARVATION = 6, ADJUSTMENT_BLOCKING = 8 };

struct compilation {
	uint64_t method, start_ns;
};

struct thread_doings {
	bool is_waiting;
	uint64_t wait_start_ns;
	size_t depth;
	struct compilation compilations[MAX_NESTED_COMPILATIONS];
};

struct dotnet_records {
	struct profile *profile;
	struct gc_events collections;
	struct occurrences decoder;
	struct idmap tids;
	VEC(struct thread_doings) threads;
	bool has_seen[RECORD_KINDS]; /* an event that comes with those of the kind */
	struct buffer texts[4];
};

struct dotnet_records *dotnet_records_create(struct profile *profile)
{
	if (!profile->records)
		return NULL;
	struct dotnet_records *r = NEW(struct dotnet_records);

	r->profile = r->collections.profile = r->decoder.profile = profile;
	return r;
}

void dotnet_records_destroy(struct dotnet_records *r)
{
	if (!r)
		return;
	gc_events_deinit(&r->collections);
	occurrences_deinit(&r->decoder);
	idmap_deinit(&r->tids);
	free(r->threads.items);
	for (size_t i = 0; i < ARRAY_SIZE(r->texts); i++)
		buffer_deinit(&r->texts[i]);
	free(r);
}

static const char *read_text(struct cursor *c, size_t limit, struct buffer *out)
{
	struct utf16 text = cursor_utf16z(c);

	text.units = MIN(text.units, limit);
	out->size = 0;
	text_from_utf16(out, text);
	return buffer_text(out);
}

/* The runtime's own measure is the better one, but the event's first version lacks it. */
static void take_contention(struct dotnet_records *r, const struct event *event)
{
	struct thread_doings *thread = IDMAP_ITEM(&r->tids, &r->threads, event->tid);
	struct record record = { RECORD_LOCK, thread->wait_start_ns, event->tid };
	bool has_start = thread->is_waiting;
	struct occurrence wait;

	occurrences_read(&r->decoder, event, &wait);
	thread->is_waiting = !wait.is_end;
	thread->wait_start_ns = event->time_ns;
	if (!wait.is_end || !(has_start || wait.weight))
		return;
	if (!has_start)
		record.time_ns = event->time_ns - MIN(wait.weight, event->time_ns);
	record.duration_ns = wait.weight ?: event->time_ns - MIN(record.time_ns, event->time_ns);
	records_add(r->profile->records, &record);
}

static void begin_compilation(struct dotnet_records *r, const struct event *event, struct cursor c)
{
	struct thread_doings *thread = IDMAP_ITEM(&r->tids, &r->threads, event->tid);

	/* A failed compilation has no end event, so drop the oldest. */
	if (thread->depth == MAX_NESTED_COMPILATIONS)
		memmove(thread->compilations, thread->compilations + 1,
			--thread->depth * sizeof(*thread->compilations));
	thread->compilations[thread->depth++] =
		(struct compilation){ cursor_u64(&c), event->time_ns };
}

static uint32_t read_method_name(struct dotnet_records *r, struct cursor c)
{
	struct dotnet_method_name name;
	struct buffer *text = &r->texts[3];

	name.type = read_text(&c, MAX_NAME_UNITS, &r->texts[0]);
	name.name = read_text(&c, MAX_NAME_UNITS, &r->texts[1]);
	name.signature = read_text(&c, MAX_NAME_UNITS, &r->texts[2]);
	if (c.problem)
		return 0;
	text->size = 0;
	csharp_stem(text, &name);
	csharp_parameters(text, &name);
	return profile_string(r->profile, buffer_text(text));
}

static void end_compilation(struct dotnet_records *r, const struct event *event, struct cursor c)
{
	static const char *const tiers[] = {
		"",
		"not optimized",
		"optimized",
		"tier 0",
		"tier 1",
		"tier 1, OSR",
		"tier 0, instrumented",
		"tier 1, instrumented",
	};
	struct thread_doings *thread = IDMAP_ITEM(&r->tids, &r->threads, event->tid);
	struct record record = { RECORD_JIT, event->time_ns, event->tid, .flags = RECORD_UNTIMED };
	uint64_t method = cursor_u64(&c);

	cursor_bytes(&c, 16); /* module, address */
	record.amount = cursor_u32(&c);
	cursor_u32(&c); /* token */
	uint32_t flags = cursor_u32(&c);

	for (size_t i = thread->depth; i-- && record.flags;) {
		if (thread->compilations[i].method != method)
			continue;
		record.time_ns = MIN(thread->compilations[i].start_ns, event->time_ns);
		record.duration_ns = event->time_ns - record.time_ns;
		record.flags = 0;
		thread->depth = i;
	}
	if (c.problem || (record.flags && !(flags & METHOD_IS_JITTED)))
		return;
	if (event->schema->id == RUNTIME_METHOD_LOAD_VERBOSE)
		record.name = read_method_name(r, c);
	record.detail =
		profile_string(r->profile, tiers[(flags >> METHOD_TIER_SHIFT) % ARRAY_SIZE(tiers)]);
	records_add(r->profile->records, &record);
}

static void take_adjustment(struct dotnet_records *r, const struct event *event, struct cursor c)
{
	static const char *const reasons[] = {
		"Warmup",	"Initializing",	  "RandomMove",
		"ClimbingMove", "ChangePoint",	  "Stabilizing",
		"Starvation",	"ThreadTimedOut", "CooperativeBlocking",
	};
	struct record record = { RECORD_POOL, event->time_ns, event->tid };

	cursor_u64(&c); /* throughput */
	record.amount = cursor_u32(&c);
	uint32_t reason = cursor_u32(&c);

	if (c.problem)
		return;
	if (reason < ARRAY_SIZE(reasons))
		record.name = profile_string(r->profile, reasons[reason]);
	if (reason == ADJUSTMENT_STARVATION || reason == ADJUSTMENT_BLOCKING)
		record.flags = RECORD_STARVED;
	records_add(r->profile->records, &record);
}

void dotnet_records_take(struct dotnet_records *r, const struct event *event)
{
	if (!r)
		return;
	struct cursor c = cursor_over(event->payload, event->payload_size);
	uint32_t role = event->schema->role, id = event->schema->id;

	occurrences_note_rundown(&r->decoder, event);
	if (role == DOTNET_CONTENTION || role == DOTNET_CONTENTION_STOP) {
		take_contention(r, event);
	} else if (role == DOTNET_ALLOCATION || role == DOTNET_ALLOCATION_SAMPLED) {
		r->has_seen[RECORD_ALLOCATION] = true;
	} else if (role != DOTNET_RECORD && role != DOTNET_GC_START &&
		   role != DOTNET_METHOD_LOADED) {
		return;
	} else if (gc_events_take(&r->collections, event)) {
		r->has_seen[RECORD_GC] = r->has_seen[RECORD_PAUSE] = true;
	} else if (id == RUNTIME_JITTING_STARTED) {
		begin_compilation(r, event, c);
	} else if (id == RUNTIME_METHOD_LOAD || id == RUNTIME_METHOD_LOAD_VERBOSE) {
		end_compilation(r, event, c);
	} else if (id == RUNTIME_POOL_ADJUSTMENT) {
		take_adjustment(r, event, c);
	} else if (id == RUNTIME_WORKER_START || id == RUNTIME_WORKER_WAIT) {
		r->has_seen[RECORD_POOL] = true;
	}
}

void dotnet_records_settle(struct dotnet_records *r, uint64_t time_ns)
{
	if (r)
		gc_events_settle(&r->collections, time_ns);
}

/* Only our own traces record which events were enabled. */
static bool is_surely_missing(const struct dotnet_records *r, enum record_kind kind)
{
	const struct trace_info *info = &r->profile->info;
	bool is_eventpipe = info->engine && !strcmp(info->engine, "eventpipe");

	if (kind == RECORD_BLOCKED || kind == RECORD_RETHROW || (info->recorder && !is_eventpipe))
		return true;
	/* The GC keyword also enables the sampler's suspensions, and allocation events. */
	if (!r->has_seen[RECORD_GC])
		return is_eventpipe && info->samples && (kind == RECORD_GC || kind == RECORD_PAUSE);
	return kind == RECORD_ALLOCATION && r->collections.has_run_out;
}

/* A wait with no end is still under way, unless its end was lost. */
static void add_stuck_threads(const struct dotnet_records *r)
{
	struct profile *profile = r->profile;
	uint64_t end_ns = r->decoder.end_ns ?: profile->info.duration_ns;

	for (size_t i = 0; i < r->threads.count && !profile->info.lost_events; i++) {
		uint64_t start_ns = r->threads.items[i].wait_start_ns, tid = r->tids.keys.items[i];

		if (!r->threads.items[i].is_waiting || start_ns >= end_ns)
			continue;
		uint32_t thread = profile_thread(profile, tid);

		records_add(profile->records,
			    &(struct record){ RECORD_STUCK, start_ns, tid,
					      .duration_ns = end_ns - start_ns,
					      .detail = profile->threads.items[thread].name });
	}
}

void dotnet_records_finish(struct dotnet_records *r)
{
	if (!r)
		return;
	struct record_list *lists = r->profile->records->lists;

	gc_events_finish(&r->collections);
	add_stuck_threads(r);
	lists[RECORD_JIT].advice = "sideflame collect --clrevents jit --clreventlevel verbose";
	for (enum record_kind kind = 0; kind < RECORD_KINDS; kind++) {
		if (r->has_seen[kind])
			lists[kind].coverage = COVERAGE_RECORDED;
		else if (!lists[kind].coverage && !is_surely_missing(r, kind))
			lists[kind].coverage = COVERAGE_UNKNOWN;
	}
}
