#include "cli/report_live.h"

#include "base/wait.h"
#include "cli/message.h"
#include "source/eventpipe/request_feed.h"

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

struct error *report_live_record(struct live *live, const struct topic *topic)
{
	const struct process *process = live->session.subject.process;
	bool has_events = !process || process->runtime.has_eventpipe ||
			  process->runtime.has_jvm_attach;
	unsigned kinds = CPU | (has_events && topic != &requests_topic ? EVENTS : 0);

	live->recording.wants_gc_pauses = true;
	live->recording.wants_waits = !topic;
	if (!topic && live->analysis.event)
		return record_kinds(live, live->analysis.kinds);
	live->recording.wants_requests = topic == &requests_topic || (has_events && !topic);
	/* Sampling each context switch costs a busy server more than all else. */
	if (topic == &requests_topic &&
	    !(process && request_feed_misses_blocking(&process->runtime)))
		return record_kinds(live, kinds);
	struct error *err = record_kinds(live, kinds | WAITS);

	if (!may_try_less(live, err))
		return err;
	message_note("Waiting threads cannot be seen: %s.", err->message);
	error_destroy(err);
	return record_kinds(live, kinds);
}
