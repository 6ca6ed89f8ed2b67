#include "report/overview.h"

#include "base/json.h"

#include <inttypes.h>
#include <time.h>

#define MAX_LISTED_TYPES 20

static struct label start_time(const struct trace_info *info)
{
	time_t seconds = (time_t)(info->start_unix_ns / NS_PER_S);
	struct tm parts = { 0 };
	struct label label;

	gmtime_r(&seconds, &parts);
	strftime(label.text, sizeof(label.text), "%Y-%m-%dT%H:%M:%SZ", &parts);
	return label;
}

PRINTF_LIKE(3, 4) static void line(struct buffer *out, const char *label, const char *format, ...)
{
	SCOPED(mem_drop) char *text = MEM_PRINTF_ARGUMENTS(format);

	buffer_printf(out, "%-14s%s\n", label, text);
}

static void print_records(struct buffer *out, const struct record_totals *records)
{
	if (records->count[RECORD_GC])
		line(out, "Collections", "%s", units_count(records->count[RECORD_GC]).text);
	if (records->count[RECORD_ALLOCATION])
		line(out, "Allocated", "%s", units_size(records->amount[RECORD_ALLOCATION]).text);
	if (records->count[RECORD_LOCK])
		line(out, "Lock waits", "%s", units_count(records->count[RECORD_LOCK]).text);
	if (records->count[RECORD_EXCEPTION])
		line(out, "Exceptions", "%s", units_count(records->count[RECORD_EXCEPTION]).text);
	if (records->count[RECORD_RETHROW])
		line(out, "Rethrows", "%s", units_count(records->count[RECORD_RETHROW]).text);
}

void overview_print_table(struct buffer *out, const struct profile *profile,
			  const struct facts *facts)
{
	const struct trace_info *info = &profile->info;

	SCOPED(mem_drop) char *version = mem_printf(" version %u", info->format_version);

	line(out, "Format", "%s%s%s%s", info->format, info->format_version ? version : "",
	     info->compression ? ", in " : "", info->compression ?: "");
	if (info->recorder)
		line(out, "Recorded by", "%s", info->recorder);
	if (info->start_unix_ns)
		line(out, "Started", "%s", start_time(info).text);
	if (info->host)
		line(out, "Host", "%s", info->host);
	if (info->pointer_size)
		line(out, "Machine", "%s%s%s%s%u-bit, %u processors", info->os ?: "",
		     info->os ? " " : "", info->architecture ?: "", info->os ? ", " : "",
		     8 * info->pointer_size, info->processors);
	VEC_EACH (fact, &facts->list)
		line(out, fact->label, "%s", fact->text);
	line(out, "Events", "%s", units_count(info->events).text);
	line(out, "Samples", "%s", units_count(info->samples).text);
	line(out, "Threads", "%s", units_count(profile->threads.count).text);
	line(out, "Methods", "%s", units_count(info->methods).text);
	print_records(out, &info->records);

	if (info->event_counts.count)
		buffer_printf(out, "\n%12s  %s\n", "Count", "Event");
	for (size_t i = 0; i < MIN(info->event_counts.count, MAX_LISTED_TYPES); i++) {
		const struct event_count *type = &info->event_counts.items[i];

		buffer_printf(out, "%12s  %s/%s%s(%u)\n", units_count(type->count).text,
			      type->provider, type->name, *type->name ? " " : "", type->id);
	}
	if (info->event_counts.count > MAX_LISTED_TYPES)
		buffer_printf(out, "%12s  and %zu more types, which --json lists\n", "",
			      info->event_counts.count - MAX_LISTED_TYPES);
}

static void print_event_types(struct json *json, const struct trace_info *info)
{
	json_open(json, "event_types", '[');
	VEC_EACH (type, &info->event_counts) {
		json_open(json, NULL, '{');
		json_string(json, "provider", type->provider);
		json_number(json, "id", type->id);
		json_string(json, "name", type->name);
		json_number(json, "count", type->count);
		json_close(json, '}');
	}
	json_close(json, ']');
}

void overview_print_json(struct buffer *out, const struct profile *profile)
{
	const struct trace_info *info = &profile->info;
	struct json json = { .out = out };

	json_open(&json, NULL, '{');
	json_string(&json, "format", info->format);
	json_number(&json, "format_version", info->format_version);
	json_string(&json, "compression", info->compression);
	json_string(&json, "recorder", info->recorder);
	json_string(&json, "engine", info->engine);
	json_number(&json, "pid", info->pid);
	json_string(&json, "command", info->command);
	json_string(&json, "runtime", info->runtime);
	json_string(&json, "host", info->host);
	json_string(&json, "os", info->os);
	json_string(&json, "architecture", info->architecture);
	json_number(&json, "pointer_size", info->pointer_size);
	json_number(&json, "processors", info->processors);
	json_string(&json, "start_time", info->start_unix_ns ? start_time(info).text : NULL);
	json_number_or_null(&json, "duration_ns", info->duration_ns);
	json_number(&json, "events", info->events);
	json_number(&json, "samples", info->samples);
	json_number(&json, "interval_ns", info->interval_ns);
	json_number(&json, "threads", profile->threads.count);
	json_number(&json, "methods", info->methods);
	json_number(&json, "lost_events", info->lost_events);
	json_number(&json, "throttlings", info->throttlings);
	json_open(&json, "caveats", '[');
	VEC_EACH (caveat, &info->caveats)
		json_string(&json, NULL, *caveat);
	json_close(&json, ']');
	json_bool(&json, "truncated", info->damage);
	json_string(&json, "damage", info->damage);
	json_string(&json, "cut_short", info->cut_short);
	json_number(&json, "process_cpu_ns", info->process_cpu_ns);
	json_number(&json, "collections", info->records.count[RECORD_GC]);
	json_number(&json, "allocated_bytes", info->records.amount[RECORD_ALLOCATION]);
	json_number(&json, "lock_waits", info->records.count[RECORD_LOCK]);
	json_number(&json, "exceptions", info->records.count[RECORD_EXCEPTION]);
	json_number(&json, "rethrows", info->records.count[RECORD_RETHROW]);
	limits_json(&json, "limits", &info->limits);
	print_event_types(&json, info);
	json_close(&json, '}');
}
