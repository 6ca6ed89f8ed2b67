/*
 * stop_rule.h: the event that ends a recording, as dotnet-trace's --stopping-event flags give it.
 */
#pragma once

#include "base/error.h"
#include "base/mem.h"
#include "model/event.h"

struct stop_condition {
	char *field, *value;
};

struct stop_rule {
	const char *provider; /* NULL for no rule */
	const char *event; /* NULL for any */
	VEC(struct stop_condition) conditions;
	const char *missing_field; /* one that the event has turned out not to have */
};

/** @filter is "field:value,..." or NULL. The names are borrowed. */
MUST_CHECK struct error *stop_rule_init(struct stop_rule *rule, const char *provider,
					const char *event, const char *filter);
void stop_rule_deinit(struct stop_rule *rule);

bool stop_rule_matches(struct stop_rule *rule, const struct event *event);
