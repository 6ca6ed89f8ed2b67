#include "source/counters/counter_list.h"

#include "base/slice.h"
#include "base/text.h"
#include "base/wait.h"

#include <inttypes.h>

#define EVENT_COUNTERS_PREFIX "EventCounters\\"
#define KEYWORD_TIME_SERIES 0x2
#define MAX_ENTRIES 200

/* Counters come at any level, and at this one next to no other event of their source does. */
#define LEVEL_CRITICAL 1

/*
 * Tools share the process's one session of Meters only if they agree. These are dotnet-counters'.
 */
#define METER_LIMITS "MaxTimeSeries=1000;MaxHistograms=10"

void counter_list_deinit(struct counter_list *list)
{
	VEC_EACH (wanted, &list->wanted) {
		free(wanted->provider);
		free(wanted->counter);
	}
	free(list->wanted.items);
}

/* NULL if it is empty, or has a character that means something in the request. */
static char *copy_name(struct slice name)
{
	SCOPED(mem_drop) char *copy = mem_strndup(name.text, name.size);
	const char *trimmed = text_trim(copy);

	return *trimmed && !strpbrk(trimmed, "[];=\"\\") ? mem_strdup(trimmed) : NULL;
}

static bool add_entry(struct counter_list *list, struct slice entry)
{
	while (slice_eat(&entry, " "))
		continue;
	bool is_event_counter = slice_eat(&entry, EVENT_COUNTERS_PREFIX);
	const char *bracket = memchr(entry.text, '[', entry.size);
	struct slice provider =
		slice_to(entry, bracket ? (size_t)(bracket - entry.text) : entry.size);
	struct slice counters = slice_from(entry, provider.size);

	if (bracket && (!slice_eat(&counters, "[") || slice_last(counters) != ']'))
		return false;
	counters.size -= !!bracket;
	do {
		struct wanted_counter wanted = { copy_name(provider),
						 bracket ? copy_name(slice_split(&counters, ',')) :
							   NULL,
						 is_event_counter };

		VEC_PUSH(&list->wanted, wanted);
		if (!wanted.provider || (bracket && !wanted.counter))
			return false;
	} while (counters.size);
	return true;
}

struct error *counter_list_add(struct counter_list *list, const char *text)
{
	struct slice rest = slice_of(text);

	do {
		struct slice entry = slice_split(&rest, ',');

		if (!add_entry(list, entry))
			return error_create(
				ERROR_USAGE,
				"--counters takes NAME or NAME[COUNTER,...], between commas, not '%.*s'",
				(int)entry.size, entry.text);
	} while (rest.size);
	if (list->wanted.count > MAX_ENTRIES)
		return error_create(ERROR_USAGE, "--counters takes at most %d names", MAX_ENTRIES);
	return NULL;
}

static bool names_provider(const struct wanted_counter *wanted, const char *name, bool is_meter)
{
	if (!is_meter)
		return !strcasecmp(wanted->provider, name);
	if (wanted->is_event_counter)
		return false;
	return text_ends_with(wanted->provider, "*") ?
		       !strncmp(wanted->provider, name, strlen(wanted->provider) - 1) :
		       !strcmp(wanted->provider, name);
}

void counter_list_note_meter(struct counter_list *list, const char *name)
{
	VEC_EACH (wanted, &list->wanted)
		wanted->has_meter |= !wanted->counter && names_provider(wanted, name, true);
}

bool counter_list_takes(struct counter_list *list, const struct published_value *value)
{
	bool is_wanted = false;

	VEC_EACH (wanted, &list->wanted)
		if (names_provider(wanted, value->provider, value->is_from_meter) &&
		    (value->is_from_meter || !wanted->has_meter) &&
		    (!wanted->counter || !strcmp(wanted->counter, value->counter)))
			is_wanted = wanted->has_value = true;
	return is_wanted;
}

static void add_event_source(struct providers *providers, const char *name, uint64_t seconds)
{
	if (providers_find(providers, name) || text_ends_with(name, "*") ||
	    !strcasecmp(name, METERS_PROVIDER))
		return;
	providers_push(providers, name, 0, LEVEL_CRITICAL);
	providers_find(providers, name)->arguments =
		mem_printf("EventCounterIntervalSec=%" PRIu64, seconds);
}

void counter_list_providers(const struct counter_list *list, uint64_t seconds,
			    struct providers *providers)
{
	SCOPED(buffer_deinit) struct buffer meters = { 0 };

	add_event_source(providers, RUNTIME_COUNTERS_PROVIDER, seconds);
	VEC_EACH (wanted, &list->wanted) {
		add_event_source(providers, wanted->provider, seconds);
		if (!wanted->is_event_counter)
			buffer_printf(&meters, "%s%s%s%s", meters.size ? "," : "", wanted->provider,
				      wanted->counter ? "\\" : "", wanted->counter ?: "");
	}
	if (!meters.size)
		return;
	providers_push(providers, METERS_PROVIDER, KEYWORD_TIME_SERIES, LEVEL_INFORMATIONAL);
	providers_find(providers, METERS_PROVIDER)->arguments =
		mem_printf("SessionId=SHARED;Metrics=%s;RefreshInterval=%" PRIu64 ";" METER_LIMITS
			   ";ClientId=sideflame-%" PRIx64,
			   buffer_text(&meters), seconds, wait_unix_ns());
}

char *counter_list_missing(const struct counter_list *list)
{
	struct buffer text = { 0 };

	VEC_EACH (wanted, &list->wanted)
		if (!wanted->has_value)
			buffer_printf(&text, wanted->counter ? "%s%s[%s]" : "%s%s%s",
				      text.size ? ", " : "", wanted->provider,
				      wanted->counter ?: "");
	return text.size ? buffer_take(&text) : NULL;
}
