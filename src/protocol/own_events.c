#include "protocol/own_events.h"

#include "base/text.h"
#include "model/contexts.h"
#include "model/filter.h"
#include "model/profile_metrics.h"
#include "model/requests.h"

#define NUMBER(label) \
	{ \
		.name = (label), .type = FIELD_UNSIGNED, .size = 8 \
	}
#define REAL(label) \
	{ \
		.name = (label), .type = FIELD_FLOAT, .size = 8 \
	}
#define STRING(label) \
	{ \
		.name = (label), .type = FIELD_STRING \
	}
#define VARINT(label) \
	{ \
		.name = (label), .type = FIELD_VARUINT \
	}
#define TEXT(label) \
	{ \
		.name = (label), .type = FIELD_ARRAY, .child_count = 1, .children = &utf8_unit \
	}
#define EVENT(label, fields) \
	{ \
		label, fields, ARRAY_SIZE(fields) \
	}

static const struct field property[] = { STRING("Key"), STRING("Value") };
static const struct field thread_name[] = { NUMBER("Tid"), STRING("Name") };
static const struct field type_name[] = { NUMBER("Address"), STRING("Name") };
static const struct field thread_cpu[] = {
	NUMBER("Tid"),	 NUMBER("IdleBeforeNs"), NUMBER("WindowNs"),
	NUMBER("CpuNs"), NUMBER("QueuedNs"),
};

static const struct field process_cpu[] = { NUMBER("CpuNs") };
static const struct field line_fields[] = { NUMBER("Address"), NUMBER("Line"),	STRING("File"),
					    STRING("Pdb"),     STRING("PdbId"), NUMBER("IlPlace") };
static struct field metrics_fields[2 + METRICS] = { NUMBER("TimeNs"), NUMBER("WindowNs") };
static const struct field counter_fields[] = {
	NUMBER("TimeNs"), NUMBER("WindowNs"), REAL("Value"),
	NUMBER("Unit"),	  NUMBER("IsRate"),   STRING("Name"),
};

static const struct field request_fields[] = {
	NUMBER("Id"),	   NUMBER("StartNs"),	  NUMBER("DurationNs"), NUMBER("Status"),
	NUMBER("Outcome"), NUMBER("CallsNs"),	  NUMBER("PoolWaitNs"), NUMBER("ThreadNs"),
	STRING("Route"),   STRING("LongestCall"),
};
static const struct field call_fields[] = {
	NUMBER("StartNs"),   NUMBER("DurationNs"), NUMBER("Kind"),
	NUMBER("Outcome"),   NUMBER("PoolWaitNs"), NUMBER("DnsNs"),
	NUMBER("ConnectNs"), STRING("Target"),	   STRING("Route"),
};
static const struct field request_run_fields[] = { NUMBER("Id"), NUMBER("StartNs"),
						   NUMBER("DurationNs"), NUMBER("Tid"),
						   STRING("Route") };

static const struct field utf8_unit = { .name = "", .type = FIELD_CHAR, .size = 1 };
static const struct field frame_fields[] = {
	VARINT("Address"), VARINT("Kind"), VARINT("Role"),  VARINT("Line"),
	VARINT("Offset"),  TEXT("Name"),   TEXT("RawName"), TEXT("Module"),
	TEXT("File"),	   TEXT("Path"),   TEXT("BuildId"),
};
static const struct field sample_fields[] = { VARINT("Kind"), VARINT("Weight"), VARINT("StartNs") };
static const struct field allocation_fields[] = { VARINT("Kind"), VARINT("Weight"),
						  VARINT("StartNs"), VARINT("Block") };
static const struct field wait_thread_fields[] = { VARINT("Lock"), VARINT("Flags"),
						   VARINT("Switches"), TEXT("LockName") };
static const struct field lock_owner_fields[] = { VARINT("Lock"), VARINT("Tid") };
static const struct field awaiting_fields[] = { VARINT("Count"), VARINT("Lasting"),
						TEXT("Awaited") };
static const struct field wait_snapshot_fields[] = {
	VARINT("TimeNs"), VARINT("PauseNs"), VARINT("Parts"),	   VARINT("FinalizerQueue"),
	TEXT("LocksGap"), TEXT("AwaitsGap"), TEXT("FinalizerGap"),
};
static const struct field free_fields[] = { VARINT("Block") };
static const struct field record_fields[] = {
	VARINT("StartNs"), VARINT("DurationNs"), VARINT("Kind"),      VARINT("Tid"),
	VARINT("Amount"),  VARINT("HeapBefore"), VARINT("HeapAfter"), VARINT("Generation"),
	VARINT("Cause"),   VARINT("Flags"),	 TEXT("Name"),	      TEXT("Detail"),
};

static const struct {
	const char *name;
	const struct field *fields;
	uint32_t count;
} events[OWN_EVENTS] = {
	[OWN_PROPERTY] = EVENT("Property", property),
	[OWN_THREAD_NAME] = EVENT("ThreadName", thread_name),
	[OWN_THREAD_CPU] = EVENT("ThreadCpu", thread_cpu),
	[OWN_PROCESS_CPU] = EVENT("ProcessCpu", process_cpu),
	[OWN_FRAME] = EVENT("Frame", frame_fields),
	[OWN_SAMPLE] = EVENT("Sample", sample_fields),
	[OWN_TYPE_NAME] = EVENT("TypeName", type_name),
	[OWN_LINE] = EVENT("Line", line_fields),
	[OWN_RECORD] = EVENT("Record", record_fields),
	[OWN_ALLOCATION] = EVENT("NativeAllocation", allocation_fields),
	[OWN_FREE] = EVENT("NativeFree", free_fields),
	[OWN_WAIT_THREAD] = EVENT("WaitThread", wait_thread_fields),
	[OWN_LOCK_OWNER] = EVENT("LockOwner", lock_owner_fields),
	[OWN_AWAITING] = EVENT("Awaiting", awaiting_fields),
	[OWN_WAIT_SNAPSHOT] = EVENT("WaitSnapshot", wait_snapshot_fields),
	[OWN_REQUEST] = EVENT("Request", request_fields),
	[OWN_CALL] = EVENT("Call", call_fields),
	[OWN_REQUEST_RUN] = EVENT("RequestRun", request_run_fields),
	[OWN_METRICS] = EVENT("Metrics", metrics_fields),
	[OWN_COUNTER] = EVENT("Counter", counter_fields),
};

struct event_schema own_event_schema(enum own_event id)
{
	for (enum metric metric = 0; id == OWN_METRICS && metric < METRICS; metric++)
		metrics_fields[2 + metric] = (struct field)REAL(metric_table[metric].name);
	return (struct event_schema){
		.provider = OWN_PROVIDER,
		.name = events[id].name,
		.id = id,
		.version = 1,
		.level = 4,
		.payload = { "", FIELD_STRUCT, 0, events[id].count, events[id].fields },
	};
}

void own_event_property(struct buffer *payload, const char *key, const char *value)
{
	payload->size = 0;
	text_to_utf16z(payload, key);
	text_to_utf16z(payload, value);
}

void own_event_thread_name(struct buffer *payload, uint64_t tid, const char *name)
{
	payload->size = 0;
	buffer_add_le(payload, tid, 8);
	text_to_utf16z(payload, name);
}

void own_event_thread_cpu(struct buffer *payload, const struct own_thread_cpu *cpu)
{
	payload->size = 0;
	buffer_add(payload, cpu, sizeof(*cpu));
}

void own_event_line(struct buffer *payload, uint64_t address, const struct frame_text *frame)
{
	payload->size = 0;
	buffer_add_le(payload, address, 8);
	buffer_add_le(payload, frame->line, 8);
	text_to_utf16z(payload, frame->file ?: "");
	text_to_utf16z(payload, frame->path ?: "");
	text_to_utf16z(payload, frame->build_id ?: "");
	buffer_add_le(payload, frame->offset, 8);
}

uint64_t own_event_read_line(struct cursor *c, struct buffer *strings, struct frame_text *frame_out)
{
	uint64_t address = cursor_u64(c);
	struct frame_text frame = { FRAME_MANAGED, .line = (uint32_t)cursor_u64(c) };
	const char **members[] = { &frame.file, &frame.path, &frame.build_id };
	size_t starts[ARRAY_SIZE(members)];

	strings->size = 0;
	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		starts[i] = strings->size;
		text_from_utf16(strings, cursor_utf16z(c));
		buffer_add_byte(strings, 0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(members); i++)
		*members[i] = strings->data + starts[i];
	frame.offset = cursor_u64(c);
	*frame_out = frame;
	return address;
}

void own_event_process_cpu(struct buffer *payload, uint64_t cpu_ns)
{
	payload->size = 0;
	buffer_add_le(payload, cpu_ns, 8);
}

void own_event_metrics(struct buffer *payload, const struct metric_reading *reading)
{
	payload->size = 0;
	buffer_add(payload, reading, sizeof(*reading));
}

void own_event_counter(struct buffer *payload, const struct counter_reading *reading)
{
	payload->size = 0;
	buffer_add_le(payload, reading->time_ns, 8);
	buffer_add_le(payload, reading->window_ns, 8);
	buffer_add(payload, &reading->value, sizeof(reading->value));
	buffer_add_le(payload, reading->info.unit, 8);
	buffer_add_le(payload, reading->info.is_rate, 8);
	text_to_utf16z(payload, reading->info.name);
}

static void read_counter(struct cursor *c, struct profile *profile)
{
	SCOPED(buffer_deinit) struct buffer name = { 0 };
	struct counter_reading reading = { 0 };

	reading.time_ns = cursor_u64(c);
	reading.window_ns = cursor_u64(c);
	reading.value = cursor_double(c);
	uint64_t unit = cursor_u64(c);

	reading.info.unit = unit <= METRIC_IN_PERCENT ? unit : METRIC_IN_COUNT;
	reading.info.is_rate = cursor_u64(c);
	reading.info.name = text_read_utf16z(c, &name);
	if (!c->problem)
		profile_add_counter(profile, &reading);
}

void own_event_read_metrics(enum own_event id, struct cursor c, struct profile *profile)
{
	struct metric_reading reading;

	if (id == OWN_LIMITS && c.size >= sizeof(profile->info.limits))
		memcpy(&profile->info.limits, c.data, sizeof(profile->info.limits));
	if (id == OWN_COUNTER)
		read_counter(&c, profile);
	if (id != OWN_METRICS)
		return;
	reading.time_ns = cursor_u64(&c);
	reading.window_ns = cursor_u64(&c);
	for (enum metric metric = 0; metric < METRICS; metric++)
		reading.values[metric] = cursor_left(&c) >= 8 ? cursor_double(&c) : NAN;
	if (!c.problem)
		profile_add_metrics(profile, &reading);
}

void own_event_add_text(struct buffer *payload, const char *text)
{
	size_t size = strnlen(text, UINT16_MAX);

	buffer_add_le(payload, size, 2);
	buffer_add(payload, text, size);
}

struct slice own_event_text(struct cursor *c)
{
	struct cursor bytes = cursor_sub(c, cursor_u16(c));
	const char *text = bytes.size ? (const char *)bytes.data : "";

	return (struct slice){ text, strnlen(text, bytes.size) };
}

void own_event_frame(struct buffer *payload, uint64_t address, const struct frame_text *frame)
{
	const uint64_t numbers[] = { address, frame->kind, frame->role, frame->line,
				     frame->offset };
	const char *strings[] = { frame->name, frame->raw_name, frame->module,
				  frame->file, frame->path,	frame->build_id };

	payload->size = 0;
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		buffer_add_varint(payload, numbers[i]);
	for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
		own_event_add_text(payload, strings[i] ?: "");
}

uint64_t own_event_read_frame(struct cursor *c, struct buffer *strings,
			      struct frame_text *frame_out)
{
	uint64_t address = cursor_varint(c), kind = cursor_varint(c), role = cursor_varint(c);
	/* What a later version has added is shown as plain native code. */
	struct frame_text frame = { .kind = kind < FRAME_KINDS ? kind : FRAME_NATIVE,
				    .role = role < FRAME_ROLES ? role : ROLE_PLAIN };
	const char **members[] = { &frame.name, &frame.raw_name, &frame.module,
				   &frame.file, &frame.path,	 &frame.build_id };

	frame.line = (uint32_t)cursor_varint(c);
	frame.offset = cursor_varint(c);
	strings->size = 0;
	buffer_reserve(strings, cursor_left(c) + ARRAY_SIZE(members)); /* so that nothing moves */
	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		*members[i] = strings->data + strings->size;
		slice_print(strings, own_event_text(c));
		buffer_add_byte(strings, 0);
	}
	*frame_out = frame;
	return c->problem ? 0 : address;
}

void own_event_sample(struct buffer *payload, enum sample_kind kind, uint64_t weight,
		      uint64_t start_ns)
{
	payload->size = 0;
	buffer_add_varint(payload, kind);
	buffer_add_varint(payload, weight);
	buffer_add_varint(payload, start_ns);
}

void own_event_record(struct buffer *payload, const struct record *record,
		      const struct strtab *strings)
{
	const uint64_t numbers[] = { record->time_ns,	 record->duration_ns, record->kind,
				     record->tid,	 record->amount,      record->heap_before,
				     record->heap_after, record->generation,  record->cause,
				     record->flags };

	payload->size = 0;
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		buffer_add_varint(payload, numbers[i]);
	own_event_add_text(payload, strtab_get(strings, record->name));
	own_event_add_text(payload, strtab_get(strings, record->detail));
}

uint32_t own_event_string(struct cursor *c, struct profile *profile)
{
	struct slice slice = own_event_text(c);
	SCOPED(mem_drop) char *text = mem_strndup(slice.text, slice.size);

	return profile_string(profile, text);
}

bool own_event_read_record(struct cursor *c, struct profile *profile, struct record *record_out)
{
	struct record record = { 0 };
	uint64_t kind, generation, cause, flags;
	uint64_t *numbers[] = {
		&record.time_ns,     &record.duration_ns, &kind,       &record.tid, &record.amount,
		&record.heap_before, &record.heap_after,  &generation, &cause,	    &flags
	};

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		*numbers[i] = cursor_varint(c);
	if (kind >= RECORD_KINDS || record.time_ns > RECORD_MAX_VALUE)
		return false;
	record.kind = (enum record_kind)kind;
	record.generation = generation < GENERATIONS ? (uint8_t)generation : GENERATION_UNKNOWN;
	record.cause = cause < GC_CAUSES ? (uint8_t)cause : CAUSE_OTHER;
	record.flags = (uint8_t)flags;
	record.name = own_event_string(c, profile);
	record.detail = own_event_string(c, profile);
	*record_out = record;
	return !c->problem;
}

static void apply_to_samples(struct profile *profile, const char *key, const char *value)
{
	uint64_t number = strtoull(value, NULL, 10);
	enum sample_kind estimated = text_starts_with(key, OWN_KEY_ESTIMATE) ?
					     sample_kind_find(key + strlen(OWN_KEY_ESTIMATE)) :
					     SAMPLE_OWN;

	if (estimated != SAMPLE_OWN)
		profile->series[estimated].estimate = profile_keep(profile, value);
	if (sample_kind_stands_alone(estimated)) {
		SCOPED(mem_drop)
		char *why = mem_printf("it was recorded with -e %s", sample_kinds[estimated].name);

		profile->series[SAMPLE_CPU].why_empty = profile->series[SAMPLE_WALL].why_empty =
			profile_keep(profile, why);
	}
	if (estimated == SAMPLE_AWAIT)
		profile->series[estimated].why_empty =
			"no async method or virtual thread was waiting; -e wall shows the waits of threads";
	if (!profile->records)
		return;
	for (enum record_kind kind = 0; kind < RECORD_KINDS; kind++)
		if (!strcmp(key, OWN_KEY_RECORDS) && number >> kind & 1)
			profile->records->lists[kind].coverage = COVERAGE_RECORDED;
	if (!strcmp(key, OWN_KEY_LOCK_THRESHOLD))
		profile->records->lists[RECORD_LOCK].threshold_ns = MIN(number, RECORD_MAX_VALUE);
	if (!strcmp(key, OWN_KEY_ROUTES)) {
		profile_requests(profile)->has_routes = true;
		contexts_expect(profile, filter_has_routes(profile));
	} else if (!strcmp(key, OWN_KEY_CALLS)) {
		profile_requests(profile)->has_calls = true;
		profile->requests->threshold_ns = MIN(number, RECORD_MAX_VALUE);
	}
}

void own_property_apply(struct profile *profile, const char *key, const char *value)
{
	struct trace_info *info = &profile->info;

	apply_to_samples(profile, key, value);
	info->tells_end |= !strcmp(key, OWN_KEY_ENDED);
	if (!strcmp(key, OWN_KEY_RECORDER))
		trace_info_set(&info->recorder, value);
	else if (!strcmp(key, OWN_KEY_ENGINE))
		trace_info_set(&info->engine, value);
	else if (!strcmp(key, OWN_KEY_COMMAND))
		trace_info_set(&info->command, value);
	else if (!strcmp(key, OWN_KEY_APPLICATION))
		trace_info_set(&profile->owners.evidence, value);
	else if (!strcmp(key, OWN_KEY_HOST))
		trace_info_set(&info->host, value);
	else if (!strcmp(key, OWN_KEY_RUNTIME))
		trace_info_set(&info->runtime, value);
	else if (!strcmp(key, OWN_KEY_CUT_SHORT))
		trace_info_set(&info->cut_short, value);
	else if (!strcmp(key, OWN_KEY_ENDED))
		trace_info_set(&info->ended, value);
	else if (!strcmp(key, OWN_KEY_OOM_KILL))
		*(strcmp(value, "yes") ? &info->may_be_oom_killed : &info->was_oom_killed) = true;
	else if (!strcmp(key, OWN_KEY_STOPPED))
		trace_info_set(&info->stopped, value);
	else if (!strcmp(key, OWN_KEY_UNNAMED))
		trace_info_set(&info->told_unnamed_reason, value);
	else if (!strcmp(key, OWN_KEY_THROTTLED))
		info->throttlings = strtoull(value, NULL, 10);
	else if (!strcmp(key, OWN_KEY_INTERVAL))
		info->told_interval_ns = strtoull(value, NULL, 10);
	else if (!strcmp(key, OWN_KEY_WAITS))
		info->has_waits = true;
	else if (!strcmp(key, OWN_KEY_CAVEAT))
		trace_info_add_caveat(info, value);
}
