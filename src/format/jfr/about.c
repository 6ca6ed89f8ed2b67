#include "format/jfr/about.h"

#include "base/text.h"
#include "format/jfr/survey.h"

void jfr_about_deinit(struct jfr_about *about)
{
	for (size_t i = 0; i < ARRAY_SIZE(about->texts); i++)
		buffer_deinit(&about->texts[i]);
	jfr_periodic_deinit(&about->periodic);
}

static const char *text_of(struct jfr_about *about, const char *field)
{
	return jfr_row_text(about->chunk, about->type, about->row, field, about->texts).text;
}

static uint64_t number_of(const struct jfr_about *about, const char *field)
{
	return MIN(about->row->at[jfr_field_index(about->type, field)], UINT32_MAX);
}

/* "10 ms", or from async-profiler a bare number of nanoseconds. 0 for anything else. */
static uint64_t parse_span(const char *text)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	char *unit;
	uint64_t number = strtoull(text, &unit, 10), unit_ns = 1;

	unit += strspn(unit, " ");
	for (size_t i = 0; i < ARRAY_SIZE(units); i++, unit_ns *= 1000)
		if (!*unit || !strcmp(unit, units[i]))
			return number < JFR_MAX_WEIGHT / unit_ns ? number * unit_ns : 0;
	return 0;
}

static void take_async_setting(struct jfr_settings *settings, struct slice name, struct slice value)
{
	static const char *const timers[] = { "", "cpu", "cpu-clock", "itimer", "ctimer", "wall" };

	if (slice_is(name, "version"))
		settings->is_async_profiler = true;
	if (slice_is(name, "event") || slice_is(name, "engine"))
		settings->has_tick_timer |= slice_is(value, "itimer") || slice_is(value, "ctimer");
	if (!slice_is(name, "event"))
		return;
	settings->samples_wall_only = slice_is(value, "wall");
	settings->samples_no_timer = true;
	for (size_t i = 0; i < ARRAY_SIZE(timers); i++)
		settings->samples_no_timer &= !slice_is(value, timers[i]);
}

static void take_enabled(struct jfr_settings *settings, struct slice event, bool is_enabled)
{
	static const struct {
		const char *event;
		unsigned kinds;
	} sources[] = {
		{ "jdk.GarbageCollection", 1U << RECORD_GC | 1U << RECORD_PAUSE },
		{ "jdk.ObjectAllocationSample", 1U << RECORD_ALLOCATION },
		{ "jdk.ObjectAllocationInNewTLAB", 1U << RECORD_ALLOCATION },
		{ "jdk.JavaMonitorEnter", 1U << RECORD_LOCK },
		{ "jdk.JavaExceptionThrow", 1U << RECORD_EXCEPTION },
		{ "jdk.Compilation", 1U << RECORD_JIT },
		{ "jdk.ThreadPark", 1U << RECORD_BLOCKED },
	};

	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		if (!slice_is(event, sources[i].event))
			continue;
		settings->mentioned |= sources[i].kinds;
		settings->enabled |= is_enabled ? sources[i].kinds : 0;
	}
}

static void take_setting(struct jfr_about *about)
{
	struct jfr_settings *settings = &about->settings;
	const struct jfr_type *of = jfr_type_by_id(&about->chunk->types, number_of(about, "id"));
	struct slice event = slice_of(of ? of->name : ""), name = slice_of(text_of(about, "name"));
	struct slice value =
		jfr_row_text(about->chunk, about->type, about->row, "value", &about->texts[1]);

	if (slice_is(name, "enabled"))
		take_enabled(settings, event, slice_is(value, "true"));
	if (slice_is(event, "jdk.ExecutionSample")) {
		if (slice_is(name, "period") || slice_is(name, "interval"))
			settings->period_ns = parse_span(value.text) ?: settings->period_ns;
		else if (slice_is(name, "wall"))
			settings->wall_period_ns = parse_span(value.text) ?:
									    JFR_ASYNC_WALL_PERIOD_NS;
	} else if (slice_is(event, "jdk.JavaMonitorEnter") && slice_is(name, "threshold")) {
		settings->lock_threshold_ns = parse_span(value.text);
	} else if (slice_is(event, "jdk.Compilation") && slice_is(name, "threshold")) {
		settings->compilation_threshold_ns = parse_span(value.text);
	} else if (slice_is(event, "jdk.SocketRead")) {
		if (slice_is(name, "enabled"))
			settings->records_sockets = slice_is(value, "true");
		else if (slice_is(name, "threshold"))
			settings->socket_threshold_ns = parse_span(value.text);
	} else if (slice_is(event, "jdk.JavaExceptionThrow")) {
		if (slice_is(name, "enabled"))
			settings->records_exceptions = slice_is(value, "true");
		else if (slice_is(name, "throttle"))
			settings->throttles_exceptions = !slice_is(value, "off");
	} else if (slice_is(event, "jdk.ActiveRecording")) {
		take_async_setting(settings, name, value);
	}
}

/* "OpenJDK 64-Bit Server VM (17.0.15+6) for linux-amd64 JRE (17.0.15+6), built on..."; from
 * async-profiler, only "17.0.15+6". */
static void take_jvm(struct jfr_about *about)
{
	struct trace_info *info = about->info;
	SCOPED(mem_drop) char *name = mem_strdup(text_of(about, "jvmName"));
	const char *version = text_of(about, "jvmVersion");
	const char *jre = strstr(version, " JRE ("), *platform = strstr(version, " for ");
	const char *number = jre ? jre + strlen(" JRE (") : version,
		   *second = strstr(number, ") (");

	number = second ? second + strlen(") (") : number; /* the first is the vendor's own */
	SCOPED(mem_drop)
	char *runtime = mem_printf("%s %.*s", name, (int)MIN(strcspn(number, ")"), 100), number);

	if (platform && jre > platform) {
		const char *dash = memchr(platform, '-', (size_t)(jre - platform));
		SCOPED(mem_drop)
		char *architecture = dash ? mem_strndup(dash + 1, (size_t)(jre - dash - 1)) : NULL;

		trace_info_set(&info->architecture, architecture ?: "");
	}
	trace_info_set(&info->runtime, text_trim(runtime));
	trace_info_set(&info->command, text_of(about, "javaArguments"));
	info->pointer_size = strstr(name, "64-Bit") ? 8 : info->pointer_size;
	info->pid = number_of(about, "pid");
}

static void take_system(struct jfr_about *about)
{
	static const char *const systems[] = { "Linux", "Darwin", "Windows", "AIX" };

	for (size_t i = 0; i < ARRAY_SIZE(systems); i++)
		if (strstr(text_of(about, "osVersion"), systems[i]))
			trace_info_set(&about->info->os, systems[i]);
}

static void take_recording(struct jfr_about *about)
{
	struct trace_info *info = about->info;
	const char *name = text_of(about, "name");

	if (text_starts_with(name, JFR_OWN_RECORDING)) {
		name += strlen(JFR_OWN_RECORDING);
		SCOPED(mem_drop)
		char *recorder =
			mem_printf("sideflame %.*s", (int)MIN(strcspn(name, "-"), 20), name);

		trace_info_set(&info->recorder, recorder);
		trace_info_set(&info->engine, "jfr");
	} else if (text_starts_with(name, "async-profiler") && !info->recorder) {
		trace_info_set(&info->recorder, name);
	}
}

static void take_processors(struct jfr_about *about)
{
	about->info->processors = (uint32_t)number_of(about, "hwThreads");
}

static void take_lost_bytes(struct jfr_about *about)
{
	about->lost_bytes += number_of(about, "amount");
}

static void take_lost_samples(struct jfr_about *about)
{
	about->info->lost_events += number_of(about, "lostSamples");
}

static const struct {
	const char *name;
	void (*take)(struct jfr_about *about);
} takers[] = {
	{ "jdk.ActiveSetting", take_setting },
	{ "jdk.ActiveRecording", take_recording },
	{ "jdk.JVMInformation", take_jvm },
	{ "jdk.OSInformation", take_system },
	{ "jdk.CPUInformation", take_processors },
	{ "jdk.DataLoss", take_lost_bytes },
	{ "jdk.CPUTimeSamplesLost", take_lost_samples },
};

static void take(void *context, const struct jfr_type *type, const struct jfr_row *row)
{
	struct jfr_about *about = context;

	about->type = type;
	about->row = row;
	for (size_t i = 0; i < ARRAY_SIZE(takers); i++)
		if (!strcmp(type->name, takers[i].name))
			takers[i].take(about);
	jfr_periodic_take(&about->periodic, type, row);
}

void jfr_about_survey(struct jfr_about *about)
{
	for (size_t i = 0; i < ARRAY_SIZE(takers); i++)
		jfr_type_by_name(&about->chunk->types, takers[i].name)->is_noted = true;
	jfr_periodic_begin_chunk(&about->periodic);
	jfr_survey(about->chunk, take, about);
	jfr_periodic_end_chunk(&about->periodic);
}
