#include "watch/trigger.h"

#include "base/text.h"
#include "base/units.h"

#define PREFIX "cpu>"
#define MAX_PERCENT 100000
#define MAX_WINDOW_NS (3600 * NS_PER_S)

struct error *trigger_parse(struct trigger *trigger, const char *text)
{
	SCOPED(mem_drop)
	char *number = mem_strdup(text_starts_with(text, PREFIX) ? text + strlen(PREFIX) : "");
	char *end = strstr(number, "%:");

	if (end)
		*end = '\0';
	if (!end || !units_parse_number(number, 1, MAX_PERCENT, &trigger->percent) ||
	    !units_parse_duration(end + 2, &trigger->window_ns) || trigger->window_ns < NS_PER_S ||
	    trigger->window_ns > MAX_WINDOW_NS)
		return error_create(
			ERROR_USAGE,
			"--trigger takes a rule such as 'cpu>80%%:30s', in quotes and with a time from 1s to 1h, not '%s'",
			text);
	return NULL;
}

void trigger_state_deinit(struct trigger_state *state)
{
	free(state->readings.items);
}

uint64_t trigger_check(const struct trigger *trigger, struct trigger_state *state,
		       struct cpu_reading reading, uint64_t quota_milli)
{
	VEC_PUSH(&state->readings, reading);
	size_t old = VEC_COUNT_UP_TO(&state->readings, time_ns,
				     reading.time_ns - MIN(trigger->window_ns, reading.time_ns));

	if (!old)
		return 0;
	VEC_SHIFT(&state->readings, old - 1);
	struct cpu_reading first = state->readings.items[0];
	double percent = units_percent(reading.cpu_ns - MIN(first.cpu_ns, reading.cpu_ns),
				       reading.time_ns - first.time_ns) *
			 1000 / (double)(quota_milli ?: 1000);

	if (percent <= (double)trigger->percent || reading.time_ns < state->quiet_until_ns)
		return 0;
	state->quiet_until_ns = reading.time_ns + trigger->duration_ns + trigger->cool_down_ns;
	return (uint64_t)percent;
}
