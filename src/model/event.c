#include "model/event.h"

#include "model/value.h"

bool event_schema_has_field(const struct event_schema *schema, const char *name)
{
	const struct field *top = values_top_level(&schema->payload);

	for (size_t i = 0; i < top->child_count; i++)
		if (!strcmp(top->children[i].name, name))
			return true;
	return false;
}

bool event_field_text(const struct event *event, const char *name, struct buffer *out)
{
	SCOPED(values_deinit) struct values values = { 0 };

	values_decode(&values, &event->schema->payload, event->payload, event->payload_size,
		      event->schema->pointer_size);
	const struct value *value = values.list.items + 1;

	for (size_t i = 0; i < values.list.items->count; i++, value = value_skip(value)) {
		if (!strcmp(value->name, name)) {
			value_text(value, out);
			return true;
		}
	}
	return false;
}
