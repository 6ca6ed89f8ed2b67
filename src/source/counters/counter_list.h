/*
 * counter_list.h: which EventCounters and Meters are wanted, as dotnet-counters spells it:
 * "System.Runtime[cpu-usage,alloc-rate],Shop.Orders". A name may be either kind, unless it starts
 * with "EventCounters\". That of a Meter may end in *. All zeroes is an empty list.
 */
#pragma once

#include "runtime/dotnet/counter_events.h"
#include "source/eventpipe/providers.h"

struct wanted_counter {
	char *provider;
	char *counter; /* NULL for all */
	bool is_event_counter;
	bool has_meter; /* so its EventCounters, which are the older way to say the same, are not
			   shown */
	bool has_value;
};

struct counter_list {
	VEC(struct wanted_counter) wanted;
};

void counter_list_deinit(struct counter_list *list);
MUST_CHECK struct error *counter_list_add(struct counter_list *list, const char *text);

/** Whether @value is wanted. It notes that it has come. */
bool counter_list_takes(struct counter_list *list, const struct published_value *value);

/** Note that the process has a Meter called @name. */
void counter_list_note_meter(struct counter_list *list, const char *name);

/** Add the providers that publish the list's values, and the runtime's own, every @seconds. */
void counter_list_providers(const struct counter_list *list, uint64_t seconds,
			    struct providers *providers);

/** The entries that no value has come for, between commas; or NULL. The caller frees it. */
char *counter_list_missing(const struct counter_list *list);
