#include "cli/report_live.h"

#include "base/wait.h"
#include "cli/message.h"
#include "runtime/dotnet/events.h"
#include "source/eventpipe/request_feed.h"
#include "source/jfr/budget.h"

#define CPU (1U << SAMPLE_CPU)
#define WAITS (1U << SAMPLE_WALL)
#define EVENTS (1U << SAMPLE_ALLOC | 1U << SAMPLE_LOCK | 1U << SAMPLE_EXCEPTION)

static bool may_try_less(const struct live *live, const struct error *err)
{
	const struct process *process = live->session.subject.process;

	return err && !live->session.has_begun && !wait_interrupts() && process &&
	       target_is_alive(process->target);
}

static struct error *record_kinds(struct live *live, unsigned kinds)
{
	recording_set_kinds(&live->recording, kinds);
	return live_record(live);
}

/* Only a runtime's own recorder tells of each compilation. */
static struct error *record_compilations(struct live *live)
{
	providers_push(&live->eventpipe.providers, DOTNET_RUNTIME_PROVIDER,
		       KEYWORD_LOADER | KEYWORD_JIT, LEVEL_VERBOSE);
	live->jfr.settings = "profile";
	return live_record(live);
}

/* A process that can afford no sampling is often one that is about to run out of something. */
static struct error *record_metrics(struct live *live, struct error *refusal)
{
	const char *format = outputs_trace_format(&live->outputs);

	if (!may_try_less(live, refusal) || engine_find(live->engine) ||
	    (format && strcmp(format, metrics_engine.format->name) != 0))
		return refusal;
	message_warning("only metrics are read, since no stacks can be had: %s", refusal->message);
	message_block(refusal->details ?: "");
	if (format && live->session.subject.process->runtime.has_jvm_attach)
		message_note("Flight Recorder was not tried, since it cannot write a .%s file.",
			     format);
	error_destroy(refusal);
	live->only_metrics = true;
	return live_record(live);
}

/* The verdict would slow such a JVM further, and then blame the compiling that it had caused. */
static bool leaves_out_flight_recorder(const struct live *live)
{
	const struct process *process = live->session.subject.process;
	const char *format = outputs_trace_format(&live->outputs);

	if (!process || !process->runtime.has_jvm_attach || live->analysis.event ||
	    engine_find(live->engine) == &jfr_engine ||
	    (format && !strcmp(format, jfr_engine.format->name)) ||
	    !jfr_start_would_starve(process->target))
		return false;
	message_note("Flight Recorder is left out: the JVM uses up its CPU quota, and the start "
		     "would take seconds of it. `stacks` finds deadlocks without it, and a named "
		     "report, such as `locks`, starts it anyway.");
	return true;
}

struct error *report_live_record(struct live *live, const struct topic *topic)
{
	SCOPED(diagnosis_deinit) struct diagnosis halted = { 0 };
	const struct process *process = live->session.subject.process;
	bool has_events = !process || process->runtime.has_eventpipe ||
			  process->runtime.has_jvm_attach;

	if (!topic && leaves_out_flight_recorder(live))
		has_events = false;
	unsigned kinds = CPU | (has_events && topic != &requests_topic ? EVENTS : 0);

	if (topic == &jit_topic)
		return record_compilations(live);
	live->recording.wants_gc_pauses = true;
	live->recording.wants_waits = !topic;
	if (!topic && live->analysis.event)
		return record_kinds(live, live->analysis.kinds);
	live->recording.wants_requests = topic == &requests_topic || (has_events && !topic);
	/* Sampling each context switch costs a busy server more than all else. */
	if (topic == &requests_topic &&
	    !(process && request_feed_misses_blocking(&process->runtime)))
		return record_kinds(live, kinds);
	if (!topic && process && diagnose_halted(&halted, process->target))
		return record_metrics(live, error_create(ERROR_REFUSED, "%s", halted.detail));
	struct error *err = record_kinds(live, kinds | WAITS);

	if (!may_try_less(live, err) || err->kind == ERROR_TIMEOUT)
		return topic ? err : record_metrics(live, err);
	/* The engines have said why they refuse. */
	error_destroy(err);
	live->is_retry = true;
	err = record_kinds(live, kinds);
	return topic ? err : record_metrics(live, err);
}
