#include "source/engine.h"

#include "base/units.h"

const struct engine *const engines[] = { &jcmd_engine,	&proc_engine, &perf_engine,
					 &agent_engine, &jfr_engine,  &eventpipe_engine,
					 &lttng_engine };
const size_t engine_count = ARRAY_SIZE(engines);

void subject_deinit(struct subject *subject)
{
	launch_end(&subject->launch);
	endpoint_deinit(&subject->endpoint);
	target_close(subject->found);
}

void recording_set_kinds(struct recording *recording, unsigned kinds)
{
	recording->is_profile = true;
	recording->kinds = kinds;
	/* A recording of wall-clock time has the CPU time too. */
	recording->kind = kinds & 1U << SAMPLE_WALL ? SAMPLE_WALL : __builtin_ctz(kinds);
	recording->is_broad = recording_wants_events(recording) && kinds & (kinds - 1);
}

bool recording_wants_events(const struct recording *recording)
{
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		if (!sample_kind_is_timed(kind) && recording_wants(recording, kind))
			return true;
	return false;
}

bool recording_suits_sampling(const struct recording *recording, const struct subject *subject)
{
	const struct runtime *runtime = subject->process ? &subject->process->runtime : NULL;

	return recording->is_profile && sample_kind_is_timed(recording->kind) &&
	       (!recording_wants_events(recording) || !runtime || runtime->has_eventpipe ||
		runtime->has_jvm_attach);
}

void recording_notice(const struct recording *recording, bool is_warning, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	SCOPED(mem_drop) char *text = mem_vprintf(format, arguments);
	va_end(arguments);
	recording->notice(recording->context, is_warning, text);
}

void recording_show_progress(const struct recording *recording, uint64_t elapsed_ns, uint64_t size)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	buffer_printf(&text, "Recording: %s s", units_count(elapsed_ns / NS_PER_S).text);
	if (recording->duration_ns)
		buffer_printf(&text, " of %s", units_time(recording->duration_ns).text);
	buffer_printf(&text, ", %s; %sCtrl-C stops", units_size(size).text,
		      recording->stops_on_enter ? "Enter or " : "");
	recording->progress(recording->context, buffer_text(&text));
}

const struct engine *engine_find(const char *name)
{
	for (size_t i = 0; name && i < engine_count; i++)
		if (!strcasecmp(name, engines[i]->name))
			return engines[i];
	return NULL;
}

struct error *engine_check_name(const char *name)
{
	SCOPED(buffer_deinit) struct buffer names = { 0 };

	if (!name || !strcasecmp(name, "auto") || engine_find(name))
		return NULL;
	for (size_t i = 0; i < engine_count; i++)
		buffer_printf(&names, "%s%s", i + 1 < engine_count ? ", " : " or ",
			      engines[i]->name);
	return error_create(ERROR_USAGE, "there is no engine '%s'; use auto%s", name,
			    buffer_text(&names));
}
