#include "model/redact.h"

#include "base/command.h"
#include "base/text.h"
#include "model/value.h"

#define HIDDEN "<needs --with-arguments>"

struct rule {
	const char *provider; /* its beginning */
	const char *event; /* likewise */
	const char *command; /* the field that keeps its program and application */
	const char *hidden[2];
};

static const struct rule rules[] = {
	{ "Sideflame", "Property", "Value" },
	{ "Microsoft-DotNETCore-EventPipe", "ProcessInfo", "CommandLine" },
	{ "Microsoft-Windows-DotNETRuntime", "RuntimeInformation", "CommandLine" },
	{ "DotNETRuntime", "RuntimeInformation", "CommandLine" },
	{ "jdk", "JVMInformation", "javaArguments", { "jvmArguments", "jvmFlags" } },
	{ "jdk", "SystemProcess", "commandLine" },
	{ "jdk", "ProcessStart", "command" },
	{ "jdk", "InitialEnvironmentVariable", NULL, { "key", "value" } },
	{ "jdk", "InitialSystemProperty", NULL, { "key", "value" } },
	{ "jdk", "InitialSecurityProperty", NULL, { "value" } },
	{ "jdk", "SecurityPropertyModification", NULL, { "value" } },
	{ "jdk", "StringFlagChanged", NULL, { "oldValue", "newValue" } },
	{ "jdk", "StringFlag", NULL, { "value" } },
	{ "jdk", "JavaAgent", NULL, { "options" } },
	{ "jdk", "NativeAgent", NULL, { "options" } },
};

static const struct rule *rule_for(const struct event_schema *schema)
{
	for (const struct rule *rule = rules; rule < rules + ARRAY_SIZE(rules); rule++)
		if (text_starts_with(schema->name, rule->event) &&
		    text_starts_with(schema->provider, rule->provider))
			return rule;
	return NULL;
}

bool redact_applies(const struct event_schema *schema)
{
	return rule_for(schema);
}

/* What is to stand for the string @value, or NULL if it stays. The caller frees it. */
static char *replacement(const struct rule *rule, const struct value *value)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(rule->hidden); i++)
		if (rule->hidden[i] && !strcmp(value->name, rule->hidden[i]))
			return mem_strdup(HIDDEN);
	if (!rule->command || strcmp(value->name, rule->command) != 0)
		return NULL;
	value_text(value, &text);
	return command_summarize_line(buffer_text(&text));
}

static void add_string(struct buffer *out, const struct value *old, const char *text,
		       bool keeps_size)
{
	size_t unit = old->kind == VALUE_UTF16 ? 2 : 1, old_end = out->size + old->count;

	if (unit == 2)
		text_to_utf16z(out, text);
	else
		buffer_add(out, text, strlen(text) + 1);
	out->size -= unit;
	/* A string that is not ended by a zero has its size stored before it. */
	if (!keeps_size && (old->field->type == FIELD_STRING || old->field->type == FIELD_UTF8))
		return;
	while (out->size < old_end)
		buffer_add_le(out, ' ', unit);
	out->size = old_end;
}

static bool is_other_property(const struct event *event)
{
	SCOPED(buffer_deinit) struct buffer key = { 0 };

	return !strcmp(event->schema->provider, "Sideflame") &&
	       event_field_text(event, "Key", &key) && strcmp(buffer_text(&key), "command") != 0;
}

void redact_payload(const struct event *event, bool keeps_size, struct buffer *out)
{
	const struct rule *rule = rule_for(event->schema);
	SCOPED(values_deinit) struct values values = { 0 };
	const uint8_t *done = event->payload;

	out->size = 0;
	if (rule && !is_other_property(event))
		values_decode(&values, &event->schema->payload, event->payload, event->payload_size,
			      event->schema->pointer_size);
	VEC_EACH (value, &values.list) {
		if ((value->kind != VALUE_UTF8 && value->kind != VALUE_UTF16) || !value->count ||
		    value->data < done)
			continue;
		SCOPED(mem_drop) char *text = replacement(rule, value);

		if (!text)
			continue;
		buffer_add(out, done, (size_t)(value->data - done));
		add_string(out, value, text, keeps_size);
		done = value->data + value->count;
	}
	buffer_add(out, done, event->payload_size - (size_t)(done - event->payload));
}
