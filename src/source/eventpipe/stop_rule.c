#include "source/eventpipe/stop_rule.h"

#include "model/value.h"
#include "runtime/dotnet/events.h"

struct error *stop_rule_init(struct stop_rule *rule, const char *provider, const char *event,
			     const char *filter)
{
	SCOPED(mem_drop) char *copy = filter ? mem_strdup(filter) : NULL;

	*rule = (struct stop_rule){ .provider = provider, .event = event };
	if ((event || filter) && !provider)
		return error_create(ERROR_USAGE,
				    "a stopping event needs --stopping-event-provider-name");
	if (filter && !event)
		return error_create(ERROR_USAGE,
				    "a payload filter needs --stopping-event-event-name");
	if (event && !strcasecmp(provider, DOTNET_RUNTIME_PROVIDER) &&
	    !dotnet_events_has_runtime_event(event))
		return error_create(ERROR_USAGE,
				    "the runtime has no event '%s'; its names are like "
				    "GC/Start, Exception/Start and Method/JittingStarted",
				    event);
	for (char *rest = copy, *value; (value = strsep(&rest, ","));) {
		const char *field = strsep(&value, ":");

		if (!value || !*field)
			return error_create(ERROR_USAGE,
					    "a payload filter is field:value,...; not '%s'",
					    filter);
		VEC_PUSH(&rule->conditions,
			 (struct stop_condition){ mem_strdup(field), mem_strdup(value) });
	}
	return NULL;
}

void stop_rule_deinit(struct stop_rule *rule)
{
	VEC_EACH (condition, &rule->conditions) {
		free(condition->field);
		free(condition->value);
	}
	free(rule->conditions.items);
}

/* TraceEvent calls an EventSource's RequestStart "Request/Start". */
static bool is_called(const struct event_schema *schema, const char *wanted)
{
	size_t task = strcspn(wanted, "/");

	if (!strcmp(schema->name, wanted) || (schema->alias && !strcmp(schema->alias, wanted)))
		return true;
	return wanted[task] && !strncmp(schema->name, wanted, task) &&
	       !strcmp(schema->name + task, wanted + task + 1);
}

bool stop_rule_matches(struct stop_rule *rule, const struct event *event)
{
	SCOPED(buffer_deinit) struct buffer value = { 0 };

	if (!rule->provider || strcasecmp(event->schema->provider, rule->provider) != 0 ||
	    (rule->event && !is_called(event->schema, rule->event)))
		return false;
	VEC_EACH (condition, &rule->conditions)
		if (!event_schema_has_field(event->schema, condition->field))
			rule->missing_field = condition->field;
	VEC_EACH (condition, &rule->conditions) {
		value.size = 0;
		if (!event_field_text(event, condition->field, &value) ||
		    strcmp(buffer_text(&value), condition->value) != 0)
			return false;
	}
	return true;
}
