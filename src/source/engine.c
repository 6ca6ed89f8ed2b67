#include "source/engine.h"

void recording_set_kinds(struct recording *recording, unsigned kinds)
{
	recording->is_profile = true;
	recording->kinds = kinds;
	/* A recording of wall-clock time has the CPU time too. */
	recording->kind = kinds & 1U << SAMPLE_WALL ? SAMPLE_WALL : __builtin_ctz(kinds);
	recording->wants_summary_events = recording_wants_events(recording) && kinds & (kinds - 1);
}

bool recording_wants_events(const struct recording *recording)
{
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		if (sample_kind_is_from_runtime(kind) && recording_wants(recording, kind))
			return true;
	return false;
}

bool recording_suits_sampling(const struct recording *recording, const struct subject *subject)
{
	const struct runtime *runtime = subject->process ? &subject->process->runtime : NULL;

	return recording->is_profile && !sample_kind_is_from_runtime(recording->kind) &&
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
