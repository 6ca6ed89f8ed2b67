#include "watch/history.h"

#include "base/fd.h"
#include "base/wait.h"
#include "watch/labels.h"

/* A trigger's recording may last this much longer than asked, as an engine starts and stops. */
#define SLACK_NS (30 * NS_PER_S)
#define MAX_SPAN_NS (3600 * NS_PER_S)

/* After this many readings without its metric, the user is told that a trigger cannot fire. */
#define READINGS_TO_KNOW 10

bool history_init(struct history *history, pid_t pid, const struct watch_options *options)
{
	uint64_t recording_ns = options->triggers.count ? options->trigger_duration_ns : 0;

	*history = (struct history){ pid };
	history->readings =
		readings_create(HISTORY_BEFORE_END_NS + SLACK_NS + MIN(recording_ns, MAX_SPAN_NS));
	while (history->readings && history->states.count < options->triggers.count)
		VEC_PUSH(&history->states, (struct trigger_state){ 0 });
	return history->readings;
}

void history_deinit(struct history *history)
{
	VEC_EACH (trace, &history->ring)
		fd_close(&trace->fd);
	VEC_EACH (state, &history->states)
		trigger_state_deinit(state);
	free(history->ring.items);
	free(history->states.items);
	free(history->how);
	buffer_deinit(&history->labels);
	buffer_deinit(&history->properties);
	readings_destroy(history->readings);
}

const char *history_service(const struct history *history)
{
	return labels_get(&history->labels, "service") ?: "a process";
}

uint64_t history_start_ns(const struct history *history, uint64_t now_ns)
{
	uint64_t end_ns = history->end_ns ?: now_ns;
	uint64_t for_end_ns = end_ns - MIN(HISTORY_BEFORE_END_NS, end_ns);
	uint64_t for_trigger_ns =
		history->fired_ns - MIN(HISTORY_BEFORE_TRIGGER_NS, history->fired_ns);

	return history->fired ? MIN(for_end_ns, for_trigger_ns) : for_end_ns;
}

static void sweep_ring(struct history *history)
{
	size_t kept = 0;

	VEC_EACH (trace, &history->ring)
		if (trace->fd >= 0)
			history->ring.items[kept++] = *trace;
	history->ring.count = kept;
}

void history_keep(struct history *history, struct kept_trace trace, uint64_t max_size)
{
	uint64_t start_ns = history_start_ns(history, wait_now_ns());
	uint64_t size = trace.is_detailed ? 0 : trace.size;

	for (size_t i = history->ring.count; i--;) {
		struct kept_trace *older = &history->ring.items[i];

		if (older->is_detailed)
			continue;
		size += older->size;
		if (older->end_ns < start_ns) {
			fd_close(&older->fd);
		} else if (size > max_size && !trace.is_detailed && !history->fired) {
			history->dropped_ns = MAX(history->dropped_ns, older->end_ns);
			fd_close(&older->fd);
		}
	}
	history->is_full |= history->fired && size > 2 * max_size;
	VEC_PUSH(&history->ring, trace);
	sweep_ring(history);
}

void history_end_recording(struct history *history)
{
	VEC_EACH (trace, &history->ring)
		if (trace->is_detailed)
			fd_close(&trace->fd);
	sweep_ring(history);
	history->fired = NULL;
	history->is_full = false;
	history->until_ns = 0;
}

static void announce(const struct history *history, const struct trigger *trigger, double value,
		     const struct metric_reading *reading, struct journal *journal)
{
	static const char *const nouns[CAPTURE_KINDS] = { "a detailed recording", "its stacks",
							  "a heap snapshot" };
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	struct metric_info unit = trigger_unit(trigger);
	const char *joint = ": taking";

	if (trigger->limit == METRIC_CPU_LIMIT)
		buffer_printf(&text, "has used %.0f%% of %s", value,
			      isnan(reading->values[METRIC_CPU_LIMIT]) ? "a processor" :
									 "its CPU quota");
	else
		buffer_printf(&text, "has met %s with %s", trigger->rule,
			      metric_format(&unit, value).text);
	for (enum capture_kind kind = 0; kind < CAPTURE_KINDS; kind++) {
		if (!(trigger->captures & 1U << kind))
			continue;
		buffer_printf(&text, "%s %s", joint, nouns[kind]);
		joint = " and";
	}
	journal_note(journal, "%s (pid %d) %s.", history_service(history), history->pid,
		     buffer_text(&text));
}

static bool check(struct history *history, const struct trigger *trigger,
		  const struct watch_options *options, struct journal *journal)
{
	const struct metric_reading *reading = readings_get(history->readings, history->checked);
	struct trigger_state *state = &history->states.items[trigger - options->triggers.items];
	double value = trigger_follow(trigger, state, reading);

	if (history->checked == READINGS_TO_KNOW && !state->points.count)
		journal_warn(journal,
			     error_create(ERROR_FAILED,
					  "%s (pid %d): %s cannot fire while %s is not known",
					  history_service(history), history->pid, trigger->rule,
					  metric_table[isnan(reading->values[trigger->metric]) ?
							       trigger->metric :
							       trigger->limit]
						  .name));
	if (!trigger_holds(trigger, value) || reading->time_ns < state->quiet_until_ns)
		return false;
	state->quiet_until_ns =
		reading->time_ns + options->trigger_duration_ns + options->cool_down_ns;
	announce(history, trigger, value, reading, journal);
	/* A recording that is under way serves this one too. */
	history->wanted |= trigger->captures & ~(history->fired ? 1U << CAPTURE_RECORDING : 0);
	if (!history->fired && trigger->captures & 1U << CAPTURE_RECORDING) {
		history->fired = trigger;
		history->fired_ns = reading->time_ns;
	}
	return true;
}

unsigned history_check_triggers(struct history *history, const struct watch_options *options,
				struct journal *journal)
{
	struct reading_range range = readings_range(history->readings);
	unsigned fired = 0;

	for (history->checked = MAX(history->checked, range.first); history->checked < range.end;
	     history->checked++)
		VEC_EACH (trigger, &options->triggers)
			fired += check(history, trigger, options, journal);
	return fired;
}
