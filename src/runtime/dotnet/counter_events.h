/*
 * counter_events.h: the events in which .NET publishes EventCounters and Meters.
 *
 * Values get dotnet-counters' spelling: "System.Runtime[alloc-rate]" for an EventCounter, and
 * "Shop[orders;region=eu]" for an instrument with tags. A histogram gives a value for each
 * percentile.
 */
#pragma once

#include "model/metrics.h"
#include "model/value.h"

#define METERS_PROVIDER "System.Diagnostics.Metrics"
#define RUNTIME_COUNTERS_PROVIDER "System.Runtime"

/** It lasts for one call. */
struct published_value {
	const char *provider, *counter; /* as --counters names them */
	bool is_from_meter;
	struct counter_reading reading; /* its value is NAN if this is only for ->metric */

	/* The well-known metric that it tells of, with that one's value; or METRICS. */
	enum metric metric;
	double metric_value;
};

/** Set the first three members, of which ->complain may be NULL, and zero the rest. */
struct counter_events {
	void (*publish)(void *context, const struct published_value *value);
	void (*complain)(void *context, const char *problem);
	void *context;

	uint64_t meter_window_ns;
	double collections[2], compiled; /* from the runtime's earlier counters */
	struct values values;
	struct buffer provider, counter, name, text;
};

void counter_events_deinit(struct counter_events *events);

/** Whether events of @schema are for counter_events_take(). */
bool counter_events_wants(const struct event_schema *schema);
void counter_events_take(struct counter_events *events, const struct event *event);
