/* The payloads are those of CounterPayload.cs and MetricsEventSource.cs in dotnet/runtime. */
#include "runtime/dotnet/counter_events.h"

#include "base/slice.h"

#define MAX_WINDOW_S 1000000
#define MAX_QUANTILES 16
#define NS_PER_TICK 100
#define MEGABYTE 1e6
#define PERCENT_PER_MS 0.1 /* of a second */

enum meter_event {
	METER_COLLECTION_START = 2,
	METER_COUNTER = 4,
	METER_GAUGE,
	METER_HISTOGRAM,
	METER_ERROR = 9,
	METER_TOO_MANY_SERIES = 12,
	METER_TOO_MANY_HISTOGRAMS,
	METER_CALLBACK_ERROR,
	METER_OTHER_SESSION,
	METER_UP_DOWN_COUNTER,
	METER_OTHER_SETTINGS,
};

static const struct {
	const char *counter;
	enum metric metric;
	double scale;
} runtime_counters[] = {
	{ "working-set", METRIC_RSS, MEGABYTE },
	{ "gc-heap-size", METRIC_HEAP, MEGABYTE },
	{ "gc-committed", METRIC_HEAP_COMMITTED, MEGABYTE },
	{ "gen-1-size", METRIC_HEAP_MIDDLE, 1 },
	{ "gen-2-size", METRIC_HEAP_OLD, 1 },
	{ "loh-size", METRIC_HEAP_LARGE, 1 },
	{ "poh-size", METRIC_HEAP_PINNED, 1 },
	{ "alloc-rate", METRIC_ALLOC, 1 },
	{ "total-pause-time-by-gc", METRIC_GC_PAUSE, PERCENT_PER_MS },
	{ "gen-0-gc-count", METRIC_GC_YOUNG, 1 },
	{ "gen-1-gc-count", METRIC_GC_MIDDLE, 1 },
	{ "gen-2-gc-count", METRIC_GC_OLD, 1 },
	{ "threadpool-thread-count", METRIC_POOL_THREADS, 1 },
	{ "threadpool-queue-length", METRIC_POOL_QUEUE, 1 },
	{ "threadpool-completed-items-count", METRIC_POOL_COMPLETED, 1 },
	{ "monitor-lock-contention-count", METRIC_CONTENTIONS, 1 },
	{ "exception-count", METRIC_EXCEPTIONS, 1 },
	{ "methods-jitted-count", METRIC_JIT_METHODS, 1 },
	{ "time-in-jit", METRIC_JIT_TIME, PERCENT_PER_MS },
};

void counter_events_deinit(struct counter_events *events)
{
	values_deinit(&events->values);
	buffer_deinit(&events->provider);
	buffer_deinit(&events->counter);
	buffer_deinit(&events->name);
	buffer_deinit(&events->text);
}

static bool is_event_counter(const struct event_schema *schema)
{
	return !strcmp(schema->name, "EventCounters");
}

bool counter_events_wants(const struct event_schema *schema)
{
	return is_event_counter(schema) || !strcmp(schema->provider, METERS_PROVIDER);
}

/* At any depth; or NULL. */
static const struct value *find(const struct counter_events *e, const char *name)
{
	VEC_EACH (value, &e->values.list)
		if (value->name && !strcmp(value->name, name))
			return value;
	return NULL;
}

static const char *text_of(const struct counter_events *e, const char *name, struct buffer *out)
{
	const struct value *value = find(e, name);

	out->size = 0;
	if (value)
		value_text(value, out);
	return buffer_text(out);
}

/* Meters send numbers as text, and an empty one for a value that they do not have yet. */
static double number_of(struct counter_events *e, const char *name)
{
	const struct value *value = find(e, name);

	if (value && value->kind == VALUE_FLOAT)
		return value->real;
	const char *text = text_of(e, name, &e->text);
	char *end;
	double number = strtod(text, &end);

	return *text && !*end ? number : NAN;
}

static enum metric_unit unit_of(struct counter_events *e, const char *name)
{
	const char *unit = text_of(e, name, &e->text);

	if (!strcmp(unit, "B") || !strcmp(unit, "By") || !strcasecmp(unit, "bytes"))
		return METRIC_IN_BYTES;
	return strcmp(unit, "%") ? METRIC_IN_COUNT : METRIC_IN_PERCENT;
}

static void publish(struct counter_events *e, struct published_value *value, const char *tags,
		    double number)
{
	struct counter_reading *reading = &value->reading;

	e->name.size = 0;
	buffer_printf(&e->name, "%s[%s%s%s]", value->provider, value->counter, *tags ? ";" : "",
		      tags);
	reading->info.name = reading->info.label = buffer_text(&e->name);
	reading->value = number;
	if (fabs(number) <= METRIC_MAX_VALUE)
		e->publish(e->context, value);
}

/*
 * The runtime counts a collection for each generation that it takes, and sends the youngest first.
 * So each count gives the metric of the generation before it.
 */
static void relate_collections(struct counter_events *e, struct published_value *value,
			       double count)
{
	size_t generation = value->metric - METRIC_GC_YOUNG;

	if (generation) {
		struct published_value younger = *value;

		younger.metric--;
		younger.metric_value = fmax(e->collections[generation - 1] - count, 0);
		younger.reading.value = NAN;
		e->publish(e->context, &younger);
	}
	if (value->metric == METRIC_GC_OLD)
		return;
	e->collections[generation] = count;
	value->metric = METRICS;
}

static void relate_to_metric(struct counter_events *e, struct published_value *value, double number)
{
	for (size_t i = 0; i < ARRAY_SIZE(runtime_counters); i++) {
		if (strcmp(value->counter, runtime_counters[i].counter) != 0)
			continue;
		value->metric = runtime_counters[i].metric;
		value->metric_value = number * runtime_counters[i].scale;
	}
	if (value->metric >= METRIC_GC_YOUNG && value->metric <= METRIC_GC_OLD)
		relate_collections(e, value, number);
	if (value->metric != METRIC_JIT_METHODS)
		return;
	/* That one is a total. */
	value->metric_value = e->compiled ? (number - e->compiled) * (double)NS_PER_S /
						    (double)value->reading.window_ns :
					    NAN;
	e->compiled = number;
}

static void take_event_counter(struct counter_events *e, const struct event *event)
{
	double seconds = number_of(e, "IntervalSec");
	bool is_rate = find(e, "Increment");

	if (!(seconds > 0 && seconds < MAX_WINDOW_S))
		return;
	struct published_value value = {
		event->schema->provider,
		text_of(e, "Name", &e->counter),
		.reading = { { .unit = unit_of(e, "DisplayUnits"), .is_rate = is_rate },
			     event->time_ns,
			     (uint64_t)(seconds * (double)NS_PER_S) },
		.metric = METRICS,
	};
	/* The mean of no values is sent as 0. */
	double number = is_rate			  ? number_of(e, "Increment") / seconds :
			number_of(e, "Count") > 0 ? number_of(e, "Mean") :
						    NAN;

	if (!strcmp(value.provider, RUNTIME_COUNTERS_PROVIDER))
		relate_to_metric(e, &value, number);
	publish(e, &value, "", number);
}

/* "0.5=12;0.95=80;0.99=130" */
static void publish_quantiles(struct counter_events *e, struct published_value *value,
			      const char *tags)
{
	struct slice rest = slice_of(text_of(e, "quantiles", &e->text));

	for (size_t i = 0; rest.size && i < MAX_QUANTILES; i++) {
		char *end;
		double quantile = strtod(slice_split(&rest, ';').text, &end);
		SCOPED(mem_drop)
		char *all = mem_printf("%s%sPercentile=%g", tags, *tags ? "," : "", 100 * quantile);

		if (*end == '=')
			publish(e, value, all, strtod(end + 1, NULL));
	}
}

static void take_instrument(struct counter_events *e, const struct event *event)
{
	SCOPED(mem_drop) char *tags = mem_strdup(text_of(e, "tags", &e->text));
	enum meter_event id = event->schema->id;
	struct published_value value = {
		text_of(e, "meterName", &e->provider),
		text_of(e, "instrumentName", &e->counter),
		true,
		{ { .unit = unit_of(e, "unit"), .is_rate = id == METER_COUNTER },
		  event->time_ns,
		  e->meter_window_ns },
		METRICS,
	};

	if (id == METER_HISTOGRAM)
		publish_quantiles(e, &value, tags);
	else if (id != METER_COUNTER)
		publish(e, &value, tags, number_of(e, id == METER_GAUGE ? "lastValue" : "value"));
	else if (e->meter_window_ns)
		publish(e, &value, tags,
			number_of(e, "rate") * (double)NS_PER_S / (double)e->meter_window_ns);
}

static void take_window(struct counter_events *e)
{
	const struct value *start = find(e, "intervalStartTime"), *end = find(e, "intervalEndTime");
	uint64_t ticks = start && end ? end->number - start->number : 0;

	e->meter_window_ns = ticks < MAX_WINDOW_S * NS_PER_S / NS_PER_TICK ? ticks * NS_PER_TICK :
									     0;
}

/* NULL unless the event tells of a problem. */
static char *describe_problem(struct counter_events *e, enum meter_event id)
{
	const char *message = text_of(e, "errorMessage", &e->text);
	int length = (int)MIN(strcspn(message, "\r\n"), 200);

	switch (id) {
	case METER_ERROR:
		return mem_printf("Meters have failed in the process: %.*s", length, message);
	case METER_CALLBACK_ERROR:
		return mem_printf("an instrument's callback has thrown: %.*s", length, message);
	case METER_TOO_MANY_SERIES:
		return mem_strdup(
			"there are too many time series, so some are left out; name fewer "
			"instruments");
	case METER_TOO_MANY_HISTOGRAMS:
		return mem_strdup("there are too many histograms, so some are left out; name fewer "
				  "instruments");
	case METER_OTHER_SESSION:
		return mem_strdup(
			"another tool is reading the process's Meters, and does not share them");
	case METER_OTHER_SETTINGS:
		return mem_printf("another tool is reading the process's Meters, every %s s, and "
				  "can share them only at its own interval and limits",
				  text_of(e, "expectedRefreshInterval", &e->text));
	default:
		return NULL;
	}
}

void counter_events_take(struct counter_events *events, const struct event *event)
{
	const struct event_schema *schema = event->schema;

	values_decode(&events->values, &schema->payload, event->payload, event->payload_size,
		      schema->pointer_size);
	if (is_event_counter(schema)) {
		take_event_counter(events, event);
	} else if (schema->id == METER_COLLECTION_START) {
		take_window(events);
	} else if ((schema->id >= METER_COUNTER && schema->id <= METER_HISTOGRAM) ||
		   schema->id == METER_UP_DOWN_COUNTER) {
		take_instrument(events, event);
	} else if (events->complain) {
		SCOPED(mem_drop) char *problem = describe_problem(events, schema->id);

		if (problem)
			events->complain(events->context, problem);
	}
}
