#include "runtime/dotnet/events.h"

#include "base/slice.h"
#include "base/text.h"
#include "protocol/own_events.h"
#include "runtime/dotnet/counter_events.h"
#include "runtime/dotnet/event_table.h"

#include <stdlib.h>

static const struct {
	const char *provider;
	uint32_t id;
	enum dotnet_role role;
} known[] = {
	{ DOTNET_SAMPLER_PROVIDER, 0, DOTNET_SAMPLE },
	{ DOTNET_EVENTPIPE_PROVIDER, 1, DOTNET_PROCESS_INFO },
	{ DOTNET_RUNTIME_PROVIDER, 1, DOTNET_GC_START },
	{ DOTNET_RUNTIME_PROVIDER, 10, DOTNET_ALLOCATION },
	{ DOTNET_RUNTIME_PROVIDER, 80, DOTNET_EXCEPTION },
	{ DOTNET_RUNTIME_PROVIDER, 81, DOTNET_CONTENTION },
	{ DOTNET_RUNTIME_PROVIDER, 91, DOTNET_CONTENTION_STOP },
	{ DOTNET_RUNTIME_PROVIDER, 139, DOTNET_METHOD_PRESENT },
	{ DOTNET_RUNTIME_PROVIDER, 140, DOTNET_METHOD_PRESENT },
	{ DOTNET_RUNTIME_PROVIDER, 143, DOTNET_METHOD_LOADED },
	{ DOTNET_RUNTIME_PROVIDER, 144, DOTNET_METHOD_UNLOADED },
	{ DOTNET_RUNTIME_PROVIDER, 152, DOTNET_MODULE },
	{ DOTNET_RUNTIME_PROVIDER, 153, DOTNET_MODULE },
	{ DOTNET_RUNTIME_PROVIDER, 159, DOTNET_METHOD_ENTRY },
	{ DOTNET_RUNTIME_PROVIDER, 187, DOTNET_RUNTIME_INFO },
	{ DOTNET_RUNTIME_PROVIDER, 190, DOTNET_IL_MAP },
	{ DOTNET_RUNTIME_PROVIDER, 301, DOTNET_WAIT_START },
	{ DOTNET_RUNTIME_PROVIDER, 302, DOTNET_WAIT_STOP },
	{ DOTNET_RUNTIME_PROVIDER, 303, DOTNET_ALLOCATION_SAMPLED },
	{ DOTNET_RUNTIME_PROVIDER, RUNTIME_GC_END, DOTNET_RECORD },
	{ DOTNET_RUNTIME_PROVIDER, RUNTIME_RESTART_END, DOTNET_RECORD },
	{ DOTNET_RUNTIME_PROVIDER, RUNTIME_HEAP_STATS, DOTNET_RECORD },
	{ DOTNET_RUNTIME_PROVIDER, RUNTIME_SUSPEND_END, DOTNET_RECORD },
	{ DOTNET_RUNTIME_PROVIDER, RUNTIME_SUSPEND_BEGIN, DOTNET_RECORD },
	{ DOTNET_RUNTIME_PROVIDER, RUNTIME_WORKER_START, DOTNET_RECORD },
	{ DOTNET_RUNTIME_PROVIDER, RUNTIME_POOL_ADJUSTMENT, DOTNET_RECORD },
	{ DOTNET_RUNTIME_PROVIDER, RUNTIME_WORKER_WAIT, DOTNET_RECORD },
	{ DOTNET_RUNTIME_PROVIDER, RUNTIME_METHOD_LOAD, DOTNET_RECORD },
	{ DOTNET_RUNTIME_PROVIDER, RUNTIME_JITTING_STARTED, DOTNET_RECORD },
	{ DOTNET_RUNTIME_PROVIDER, RUNTIME_HEAP_HISTORY, DOTNET_RECORD },
	{ DOTNET_RUNDOWN_PROVIDER, RUNDOWN_METHOD_START, DOTNET_METHOD_PRESENT },
	{ DOTNET_RUNDOWN_PROVIDER, RUNDOWN_METHOD_END, DOTNET_METHOD_PRESENT },
	{ DOTNET_RUNDOWN_PROVIDER, RUNDOWN_COMPLETE, DOTNET_RUNDOWN_COMPLETE },
	{ DOTNET_RUNDOWN_PROVIDER, 150, DOTNET_IL_MAP },
	{ DOTNET_RUNDOWN_PROVIDER, RUNDOWN_MODULE_START, DOTNET_MODULE },
	{ DOTNET_RUNDOWN_PROVIDER, RUNDOWN_MODULE_END, DOTNET_MODULE },
	{ DOTNET_RUNDOWN_PROVIDER, RUNDOWN_RUNTIME_INFO, DOTNET_RUNTIME_INFO },
};

/* No struct in the table has more. */
#define MAX_FIELDS 24

static struct field parse_type(char letter)
{
	static const char letters[] = "bwuqildtpgsax{";
	static const struct field fields[] = {
		{ .type = FIELD_UNSIGNED, .size = 1 },
		{ .type = FIELD_UNSIGNED, .size = 2 },
		{ .type = FIELD_UNSIGNED, .size = 4 },
		{ .type = FIELD_UNSIGNED, .size = 8 },
		{ .type = FIELD_SIGNED, .size = 4 },
		{ .type = FIELD_SIGNED, .size = 8 },
		{ .type = FIELD_FLOAT, .size = 8 },
		{ .type = FIELD_BOOL, .size = 4 },
		{ .type = FIELD_POINTER },
		{ .type = FIELD_GUID, .size = 16 },
		{ .type = FIELD_STRING },
		{ .type = FIELD_UTF8 },
		{ .type = FIELD_OPAQUE, .size = 1 },
		{ .type = FIELD_STRUCT },
	};

	return fields[strchr(letters, letter == 'C' ? 'w' : letter) - letters];
}

static const struct field *keep(const struct field *fields, size_t count, struct arena *arena)
{
	return memcpy(arena_alloc(arena, MAX(count, 1) * sizeof(*fields)), fields,
		      count * sizeof(*fields));
}

/* Make *@field an array, counted by the field before it that @count names. */
static void make_array(struct field *field, const char *count, struct arena *arena)
{
	struct field array = { field->name, FIELD_COUNTED_ARRAY, 1, 1 };

	while (!slice_is((struct slice){ count, strcspn(count, "]") }, (field - array.size)->name))
		array.size++;
	field->name = "";
	array.children = keep(field, 1, arena);
	*field = array;
}

/* Take the words up to the end of @parent, and return what follows. */
static const char *parse_fields(const char *at, struct field *parent, struct arena *arena)
{
	struct field fields[MAX_FIELDS];
	uint32_t count = 0;

	for (; *at && *at != '}'; at += strspn(at, " ")) {
		struct field *field = &fields[count++];
		const char *word = at, *end = word + strcspn(word, " [");

		*field = parse_type(*word);
		field->name = *word == 'C' ?
				      "ClrInstanceID" :
				      arena_strndup(arena, word + 1, (size_t)(end - word) - 1);
		at = strchrnul(word, ' ');
		if (field->type == FIELD_STRUCT)
			at = parse_fields(at + 1, field, arena);
		if (*end == '[')
			make_array(field, end + 1, arena);
	}
	parent->children = keep(fields, count, arena);
	parent->child_count = count;
	return at + !!*at;
}

static void describe_runtime_event(struct event_schema *schema, const struct runtime_event *event,
				   struct arena *arena)
{
	const char *fields = event->fields;

	for (const struct runtime_event *old = runtime_first_versions; old->name; old++)
		if (!event_schema_is_since(schema, 1) && !strcmp(old->name, event->name))
			fields = old->fields;
	schema->name = event->name;
	schema->alias = event->alias;
	schema->payload = (struct field){ .name = "", .type = FIELD_STRUCT };
	parse_fields(fields, &schema->payload, arena);
}

static void set_label(struct event_schema *schema, const char *provider, struct arena *arena)
{
	SCOPED(buffer_deinit) struct buffer label = { 0 };

	if (*schema->name)
		buffer_printf(&label, "%s:%s", provider, schema->name);
	else
		buffer_printf(&label, "%s:Event%u", provider, schema->id);
	if (schema->version && text_starts_with(schema->provider, DOTNET_RUNTIME_PROVIDER))
		buffer_printf(&label, "_V%u", schema->version);
	schema->label = arena_strndup(arena, label.data, label.size);
}

void dotnet_events_describe(struct event_schema *schema, struct arena *arena)
{
	if (!strcmp(schema->provider, OWN_PROVIDER) && !schema->role)
		schema->role = DOTNET_OWN;
	if (counter_events_wants(schema) && !schema->role)
		schema->role = DOTNET_COUNTER;
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (known[i].id == schema->id && !strcmp(known[i].provider, schema->provider))
			schema->role = known[i].role;
	for (const struct runtime_provider *p = runtime_providers; p->name; p++) {
		if (strcmp(schema->provider, p->name) != 0)
			continue;
		for (size_t i = 0; i < p->count; i++)
			if (p->events[i].id == schema->id)
				describe_runtime_event(schema, &p->events[i], arena);
		set_label(schema, p->lttng_name, arena);
	}
}

bool dotnet_events_identify(struct event_schema *schema)
{
	for (const struct runtime_provider *p = runtime_providers; p->name; p++) {
		for (size_t i = 0; i < p->count; i++) {
			struct slice rest = slice_of(schema->label);

			if (!slice_eat(&rest, p->lttng_name) || !slice_eat(&rest, ":") ||
			    !slice_eat(&rest, p->events[i].name) ||
			    (rest.size && !slice_eat(&rest, "_V")))
				continue;
			schema->provider = p->name;
			schema->id = p->events[i].id;
			schema->version = (uint32_t)strtoul(rest.text, NULL, 10);
			return true;
		}
	}
	return false;
}

bool dotnet_events_has_runtime_event(const char *name)
{
	const struct runtime_event *events = runtime_providers->events;

	for (size_t i = 0; i < runtime_providers->count; i++)
		if (!strcmp(events[i].name, name) ||
		    (events[i].alias && !strcmp(events[i].alias, name)))
			return true;
	return false;
}
