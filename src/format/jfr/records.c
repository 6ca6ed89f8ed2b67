#include "format/jfr/records.h"

#include "base/text.h"
#include "model/filter.h"
#include "runtime/java_calls.h"
#include "runtime/purposes.h"

#define MAX_MESSAGE_CHARACTERS 200

void jfr_records_deinit(struct jfr_records *r)
{
	free(r->collections.pieces.items);
	jfr_waits_deinit(&r->waits);
	sites_deinit(&r->sites);
	idmap_deinit(&r->thrown);
	id_list_deinit(&r->messages);
	idmap_deinit(&r->call_stacks);
	free(r->calls.items);
	buffer_deinit(&r->text);
}

static uint64_t number_of(const struct jfr_records *r, const char *field)
{
	return r->row->at[jfr_field_index(r->type, field)];
}

static uint64_t span_of(const struct jfr_records *r, const char *field)
{
	uint8_t index = jfr_field_index(r->type, field);
	uint32_t unit_ns = index == JFR_NAMED_FIELDS ? 0 : r->type->fields[index].unit_ns;
	uint64_t value = r->row->at[index];

	if (unit_ns)
		return value < RECORD_MAX_VALUE / unit_ns ? value * unit_ns : 0;
	return (uint64_t)MAX(jfr_chunk_span_ns(r->names->chunk, value), 0);
}

static const char *text_of(struct jfr_records *r, const char *field)
{
	return jfr_row_text(r->names->chunk, r->type, r->row, field, &r->text).text;
}

static struct record record_of(struct jfr_records *r, enum record_kind kind)
{
	uint32_t thread = jfr_thread(r->names, r->row->at[jfr_thread_field(r->type)]);

	return (struct record){ kind, jfr_chunk_time_ns(r->names->chunk, number_of(r, "startTime")),
				r->names->profile->threads.items[thread].tid,
				.duration_ns = span_of(r, "duration") };
}

static struct jfr_gc_piece piece_of(struct jfr_records *r)
{
	return (struct jfr_gc_piece){
		.id = number_of(r, "gcId"),
		.time_ns = jfr_chunk_time_ns(r->names->chunk, number_of(r, "startTime")),
		.duration_ns = span_of(r, "duration"),
	};
}

static void take_collection(struct jfr_records *r)
{
	struct jfr_gc_piece piece = piece_of(r);

	piece.kind = JFR_GC_WHOLE;
	piece.amount = span_of(r, "sumOfPauses");
	piece.longest_pause_ns = span_of(r, "longestPause");
	piece.collector = profile_string(r->names->profile, text_of(r, "name"));
	piece.cause = profile_string(r->names->profile, text_of(r, "cause"));
	jfr_collections_add(&r->collections, &piece);
}

static void take_heap(struct jfr_records *r)
{
	struct jfr_gc_piece piece = piece_of(r);

	piece.kind = text_starts_with(text_of(r, "when"), "Before") ? JFR_GC_BEFORE : JFR_GC_AFTER;
	piece.amount = number_of(r, "heapUsed");
	jfr_collections_add(&r->collections, &piece);
}

static void take_pause(struct jfr_records *r)
{
	struct jfr_gc_piece piece = piece_of(r);

	piece.kind = JFR_GC_PAUSE;
	jfr_collections_add(&r->collections, &piece);
}

static void take_compilation(struct jfr_records *r)
{
	struct profile *profile = r->names->profile;
	struct record record = record_of(r, RECORD_JIT);

	record.amount = number_of(r, "codeSize");
	record.name =
		profile_string(profile, jfr_method_name(r->names, number_of(r, "method")) ?: "");
	r->text.size = 0;
	buffer_printf(&r->text, "tier %u%s", (uint8_t)number_of(r, "compileLevel"),
		      number_of(r, "isOsr") ? ", OSR" : "");
	record.detail = profile_string(profile, buffer_text(&r->text));
	records_add(profile->records, &record);
}

static void take_counter(struct jfr_records *r, enum record_kind kind, struct jfr_counter *last,
			 uint64_t count, uint64_t spent_ns)
{
	struct jfr_counter now = { true,
				   jfr_chunk_time_ns(r->names->chunk, number_of(r, "startTime")),
				   count, spent_ns };

	if (last->is_known && now.time_ns >= last->time_ns && count >= last->count)
		records_add(
			r->names->profile->records,
			&(struct record){ kind, last->time_ns, .amount = count - last->count,
					  .duration_ns = spent_ns - MIN(last->spent_ns, spent_ns),
					  .flags = RECORD_COUNTER });
	*last = now;
}

static void take_compiler_counter(struct jfr_records *r)
{
	take_counter(r, RECORD_JIT, &r->compilations, number_of(r, "compileCount"),
		     span_of(r, "totalTimeSpent"));
}

static void take_exception_counter(struct jfr_records *r)
{
	take_counter(r, RECORD_EXCEPTION, &r->exceptions, number_of(r, "throwables"), 0);
}

static uint32_t class_name(const struct jfr_records *r, const struct jfr_class *class)
{
	return class ? r->names->profile->frames.items[class->frame].name : 0;
}

static bool is_own(struct jfr_records *r)
{
	return jfr_samples_hides(r->samples, r->row->at[jfr_thread_field(r->type)]);
}

static void add_lock(struct jfr_records *r, const struct jfr_class *class)
{
	uint32_t name = class_name(r, class);
	struct record record = record_of(r, RECORD_LOCK);

	record.name = name;
	if (!is_own(r))
		records_add(r->names->profile->records, &record);
}

static void take_monitor(struct jfr_records *r)
{
	add_lock(r, jfr_class(r->names, number_of(r, "monitorClass")));
}

/* What the event at hand is for. Each stack is looked at once. */
static struct java_call call_of(struct jfr_records *r,
				struct java_call (*find)(const struct profile *, uint32_t stack))
{
	uint32_t stack = jfr_stack(r->names, number_of(r, "stackTrace"));
	uint32_t index =
		idmap_intern(&r->call_stacks, idmap_pair(stack, find == java_call_of_park));

	if (index == r->calls.count)
		VEC_PUSH(&r->calls, find(r->names->profile, stack));
	return r->calls.items[index];
}

static void add_call(struct jfr_records *r, enum call_kind kind, const char *target)
{
	struct profile *profile = r->names->profile;
	struct call call = { kind, OUTCOME_UNKNOWN,
			     jfr_chunk_time_ns(r->names->chunk, number_of(r, "startTime")),
			     MIN(span_of(r, "duration"), RECORD_MAX_VALUE) };

	if (kind == CALL_KINDS || !profile->requests ||
	    call.duration_ns < profile->requests->threshold_ns ||
	    !filter_keeps_request(profile, call.start_ns, 0) || is_own(r))
		return;
	call.pool_wait_ns = kind == CALL_POOL ? call.duration_ns : 0;
	call.target = profile_string(profile, target);
	call.stack = jfr_stack(r->names, number_of(r, "stackTrace"));
	requests_add_call(profile->requests, &call);
}

static void take_socket(struct jfr_records *r)
{
	const char *host = text_of(r, *text_of(r, "host") ? "host" : "address");
	SCOPED(mem_drop)
	char *target = mem_printf(strchr(host, ':') ? "[%s]:%u" : "%s:%u", host,
				  (uint16_t)number_of(r, "port"));

	add_call(r, call_of(r, java_call_of_socket).kind, target);
}

static void take_file(struct jfr_records *r)
{
	SCOPED(mem_drop) char *path = mem_strdup(text_of(r, "path"));

	add_call(r, CALL_FILE, *path ? path : "[a stream with no path]");
}

static void take_park(struct jfr_records *r)
{
	struct profile *profile = r->names->profile;
	struct java_call call = profile->requests ? call_of(r, java_call_of_park) :
						    (struct java_call){ CALL_KINDS };
	const struct jfr_class *class = jfr_class(r->names, number_of(r, "parkedClass"));
	bool is_lock = class && class->is_lock;

	if (is_lock)
		add_lock(r, class);
	add_call(r, call.kind, call.target);
	if (is_lock)
		return;
	struct site site = sites_find(&r->sites, jfr_stack(r->names, number_of(r, "stackTrace")));

	if (!site.is_in_pool || !site_is_in(site, PURPOSE_AWAIT))
		return;
	struct record record = record_of(r, RECORD_BLOCKED);

	record.name = profile->frames.items[site.method].name;
	records_add(profile->records, &record);
}

static void add_exception(struct jfr_records *r, enum jfr_trim trim)
{
	struct profile *profile = r->names->profile;
	uint64_t class = number_of(r, "thrownClass");

	if (is_own(r) ||
	    jfr_trimmed_stack(r->names, number_of(r, "stackTrace"), class, trim) == STACK_DROPPED)
		return;
	struct record record = record_of(r, RECORD_EXCEPTION);

	record.name = class_name(r, jfr_class(r->names, class));
	uint32_t index = idmap_intern(&r->thrown, record.name);

	if (index == r->messages.count) {
		r->text.size = text_prefix_size(text_of(r, "message"), MAX_MESSAGE_CHARACTERS);
		VEC_PUSH(&r->messages, profile_string(profile, buffer_text(&r->text)));
	}
	record.detail = r->messages.items[index];
	records_add(profile->records, &record);
}

static void take_exception(struct jfr_records *r)
{
	add_exception(r, JFR_TRIM_EXCEPTION);
}

static void take_error(struct jfr_records *r)
{
	add_exception(r, JFR_TRIM_ERROR);
}

static void take_thread_counter(struct jfr_records *r)
{
	uint64_t thread = number_of(r, "thread");

	VEC_PUSH(&r->samples->counters.list,
		 (struct jfr_thread_counter){
			 jfr_chunk_time_ns(r->names->chunk, number_of(r, "startTime")), thread,
			 number_of(r, "allocated"), jfr_thread_is_carrier(r->names, thread) });
}

static void take_dump(struct jfr_records *r)
{
	uint8_t text = jfr_field_index(r->type, "result");

	if (text != JFR_NAMED_FIELDS && !r->names->profile->raw)
		VEC_PUSH(&r->waits.events,
			 (struct jfr_dump_event){
				 jfr_chunk_time_ns(r->names->chunk, number_of(r, "startTime")),
				 &r->type->fields[text], r->row->at[text] });
}

static const struct {
	const char *name;
	void (*take)(struct jfr_records *r);
	enum sample_kind serves; /* these samples need it even without records; never SAMPLE_CPU */
} recorders[] = {
	{ "jdk.ThreadAllocationStatistics", take_thread_counter, SAMPLE_ALLOC },
	{ "jdk.ThreadDump", take_dump, SAMPLE_LOCK },
	{ "jdk.GarbageCollection", take_collection },
	{ "jdk.GCHeapSummary", take_heap },
	{ "jdk.GCPhasePause", take_pause },
	{ "jdk.Compilation", take_compilation },
	{ "jdk.CompilerStatistics", take_compiler_counter },
	{ "jdk.ExceptionStatistics", take_exception_counter },
	{ "jdk.JavaMonitorEnter", take_monitor },
	{ "jdk.ThreadPark", take_park },
	{ "jdk.SocketRead", take_socket },
	{ "jdk.SocketWrite", take_socket },
	{ "jdk.FileRead", take_file },
	{ "jdk.FileWrite", take_file },
	{ "jdk.FileForce", take_file },
	{ "jdk.JavaExceptionThrow", take_exception },
	{ "jdk.JavaErrorThrow", take_error },
};

void jfr_records_begin_chunk(struct jfr_records *r)
{
	r->names = r->samples->names;
	const struct jfr_types *types = &r->names->chunk->types;
	const struct jfr_settings *settings = &r->samples->about.settings;

	r->sites.profile = r->collections.profile = r->names->profile;
	r->sites.purpose_of = runtime_purpose_of;
	if (settings->records_sockets && profile_requests(r->names->profile)) {
		r->names->profile->requests->has_calls = true;
		r->names->profile->requests->threshold_ns = settings->socket_threshold_ns;
	}
	for (size_t i = 0; i < ARRAY_SIZE(recorders); i++) {
		struct jfr_type *type = jfr_type_by_name(types, recorders[i].name);
		bool is_wanted =
			r->names->profile->records ||
			(recorders[i].serves && jfr_samples_want(r->samples, recorders[i].serves));

		type->recorder = type->count && is_wanted ? (uint8_t)(i + 1) : 0;
	}
	if (jfr_type_by_name(types, "jdk.JavaExceptionThrow")->count)
		jfr_type_by_name(types, "jdk.JavaErrorThrow")->recorder = 0;
}

void jfr_records_take(struct jfr_records *r, const struct jfr_type *type, const struct jfr_row *row)
{
	r->type = type;
	r->row = row;
	recorders[type->recorder - 1].take(r);
}

void jfr_records_end_chunk(struct jfr_records *r)
{
	jfr_collections_join(&r->collections, false);
	jfr_waits_end_chunk(&r->waits);
}

void jfr_records_interrupt(struct jfr_records *r, uint64_t end_ns)
{
	jfr_collections_join(&r->collections, true);
	jfr_waits_finish(&r->waits, end_ns);
	r->collections.heap = r->samples->counters.list.count = 0;
	r->compilations.is_known = r->exceptions.is_known = false;
	VEC_EACH (thread, &r->samples->threads)
		thread->last_wait_end_ns = 0;
}

void jfr_records_finish(struct jfr_records *r)
{
	const struct jfr_settings *settings = &r->samples->about.settings;
	struct profile *profile = r->samples->names->profile;
	struct records *records = profile->records;

	if (!records)
		return;
	if (jfr_samples_have_virtual(r->samples))
		records_add(records,
			    &(struct record){ RECORD_UNRECORDED, .amount = RECORD_LOCK,
					      .duration_ns = profile->info.duration_ns,
					      .name = profile_string(profile, "virtual threads") });
	for (enum record_kind kind = 0; kind <= RECORD_BLOCKED; kind++) {
		struct record_list *list = &records->lists[kind];
		bool may_have = !settings->is_async_profiler || kind == RECORD_ALLOCATION ||
				kind == RECORD_LOCK;

		if (kind == RECORD_POOL) /* a JVM has no pool of its own */
			continue;
		if (settings->enabled & 1U << kind)
			list->coverage = COVERAGE_RECORDED;
		else if (!list->coverage && may_have && !(settings->mentioned & 1U << kind))
			list->coverage = COVERAGE_UNKNOWN;
	}
	records->lists[RECORD_JIT].advice = "sideflame collect";
	records->lists[RECORD_LOCK].threshold_ns = settings->lock_threshold_ns;
	records->lists[RECORD_JIT].threshold_ns = settings->compilation_threshold_ns;
}
