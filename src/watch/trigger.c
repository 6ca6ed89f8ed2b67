#include "watch/trigger.h"

#include "base/text.h"

#include <ctype.h>
#include <stdio.h>

#define MAX_WINDOW_NS (3600 * NS_PER_S)

/* With a percentage, these names mean a share of a limit. */
static const struct {
	const char *name;
	enum metric metric, limit;
} shares[] = {
	{ "cpu", METRIC_CPU, METRIC_CPU_LIMIT },
	{ "rss", METRIC_RSS, METRIC_MEMORY_LIMIT },
	{ "heap", METRIC_HEAP, METRIC_HEAP_LIMIT },
	{ "heap_after_gc", METRIC_HEAP_AFTER_GC, METRIC_HEAP_LIMIT },
	{ "threads", METRIC_THREADS, METRIC_THREAD_LIMIT },
	{ "descriptors", METRIC_DESCRIPTORS, METRIC_DESCRIPTOR_LIMIT },
	{ "sockets", METRIC_SOCKETS, METRIC_DESCRIPTOR_LIMIT },
};

/* A name may lack its unit. */
static enum metric find_metric(const char *name, bool is_percent)
{
	static const char *const units[] = { "", "_percent", "_bytes", "_per_second",
					     "_bytes_per_second" };

	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		SCOPED(mem_drop) char *full = mem_printf("%s%s", name, units[i]);
		enum metric metric = metric_find(full);

		if (metric < METRICS &&
		    ((metric_table[metric].unit == METRIC_IN_PERCENT) == is_percent ||
		     (!i && !is_percent)))
			return metric;
	}
	return METRICS;
}

static struct error *choose_metric(struct trigger *trigger, const char *name, bool is_percent)
{
	for (size_t i = 0; is_percent && i < ARRAY_SIZE(shares); i++) {
		if (strcmp(name, shares[i].name) != 0)
			continue;
		trigger->metric = shares[i].metric;
		trigger->limit = shares[i].limit;
		return NULL;
	}
	trigger->metric = find_metric(name, is_percent);
	if (trigger->metric < METRICS)
		return NULL;
	if (find_metric(name, !is_percent) < METRICS)
		return error_create(ERROR_USAGE, "%s takes %s percentage", name,
				    is_percent ? "no" : "a");
	SCOPED(buffer_deinit) struct buffer names = { 0 };

	for (enum metric metric = 0; metric < METRICS; metric++)
		buffer_printf(&names, "%s%s", metric ? ", " : "", metric_table[metric].name);
	return error_create(
		ERROR_USAGE,
		"there is no metric '%s'; use one of these, with or without its unit: %s", name,
		buffer_text(&names));
}

static struct error *parse_threshold(struct trigger *trigger, const char *name, char *text)
{
	bool is_percent = text_ends_with(text, "%");
	uint64_t bytes;
	char *end;

	TRY(choose_metric(trigger, name, is_percent));
	struct metric_info unit = trigger_unit(trigger);

	text[strlen(text) - (is_percent					? 1 :
			     unit.is_rate && text_ends_with(text, "/s") ? 2 :
									  0)] = '\0';
	trigger->threshold = strtod(text, &end);
	if (unit.unit == METRIC_IN_BYTES && units_parse_size(text, &bytes))
		trigger->threshold = (double)bytes;
	else if (!isdigit((unsigned char)*text) || *end || trigger->threshold > METRIC_MAX_VALUE)
		return error_create(ERROR_USAGE, "'%s' is no %s", text,
				    unit.unit == METRIC_IN_BYTES ? "size" : "number");
	return NULL;
}

static struct error *parse_captures(struct trigger *trigger, char *list)
{
	static const char *const names[CAPTURE_KINDS] = { "recording", "stacks", "heap" };

	trigger->captures = 0;
	for (char *name; (name = strsep(&list, ","));) {
		enum capture_kind kind = 0;

		while (kind < CAPTURE_KINDS && strcmp(name, names[kind]) != 0)
			kind++;
		if (kind == CAPTURE_KINDS)
			return error_create(ERROR_USAGE,
					    "it can capture recording, stacks and heap, not '%s'",
					    name);
		trigger->captures |= 1U << kind;
	}
	return NULL;
}

struct error *trigger_parse(struct trigger *trigger, const char *text)
{
	SCOPED(mem_drop) char *copy = mem_strdup(text);
	char *captures = strrchr(copy, ':');

	*trigger = (struct trigger){ .limit = METRICS, .captures = 1U << CAPTURE_RECORDING };
	if (captures && isalpha((unsigned char)captures[1])) {
		*captures = '\0';
		TRY(error_wrap(parse_captures(trigger, captures + 1), "--trigger '%s'", text));
	}
	snprintf(trigger->rule, sizeof(trigger->rule), "%s", copy);
	char *sign = strpbrk(copy, "<>"), *window = sign ? strchr(sign, ':') : NULL;

	if (!sign ||
	    (window && (!units_parse_duration(window + 1, &trigger->window_ns) ||
			trigger->window_ns < NS_PER_S || trigger->window_ns > MAX_WINDOW_NS)))
		return error_create(
			ERROR_USAGE,
			"--trigger takes a rule such as 'cpu>80%%:30s' or 'memory>80%%:heap', in quotes and with a time from 1s to 1h, not '%s'",
			text);
	trigger->is_below = *sign == '<';
	*sign = '\0';
	if (window)
		*window = '\0';
	return error_wrap(parse_threshold(trigger, text_trim(copy), text_trim(sign + 1)),
			  "--trigger '%s'", text);
}

double trigger_measure(const struct trigger *trigger, const struct metric_reading *reading)
{
	double value = reading->values[trigger->metric];

	/* With no quota, it is a share of one processor. */
	if (trigger->limit == METRICS ||
	    (trigger->limit == METRIC_CPU_LIMIT && isnan(reading->values[trigger->limit])))
		return value;
	return 100 * value / reading->values[trigger->limit];
}

struct metric_info trigger_unit(const struct trigger *trigger)
{
	struct metric_info info = metric_table[trigger->metric];

	info.unit = trigger->limit == METRICS ? info.unit : METRIC_IN_PERCENT;
	return info;
}

void trigger_state_deinit(struct trigger_state *state)
{
	free(state->points.items);
}

/* A value stands for all the time since the last one that was known. */
double trigger_follow(const struct trigger *trigger, struct trigger_state *state,
		      const struct metric_reading *reading)
{
	double value = trigger_measure(trigger, reading);
	uint64_t now_ns = reading->time_ns;

	if (!isfinite(value))
		return NAN;
	if (!state->points.count)
		VEC_PUSH(&state->points,
			 (struct trigger_point){ now_ns - (trigger_unit(trigger).is_rate ?
								   reading->window_ns :
								   0) });
	struct trigger_point last = state->points.items[state->points.count - 1];

	last.integral += value * (double)(now_ns - MIN(last.time_ns, now_ns));
	last.time_ns = MAX(last.time_ns, now_ns);
	VEC_PUSH(&state->points, last);
	size_t old = VEC_COUNT_UP_TO(&state->points, time_ns,
				     last.time_ns - MIN(trigger->window_ns, last.time_ns));

	if (!old)
		return NAN;
	VEC_SHIFT(&state->points, old - 1);
	struct trigger_point first = state->points.items[0];

	return trigger->window_ns ?
		       (last.integral - first.integral) / (double)(last.time_ns - first.time_ns) :
		       value;
}
