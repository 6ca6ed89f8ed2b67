#include "cli/event_filter.h"

#include "base/text.h"

#include <fnmatch.h>

void event_filter_deinit(struct event_filter *filter)
{
	string_list_deinit(&filter->names);
	text_list_deinit(&filter->name_patterns);
	text_list_deinit(&filter->provider_patterns);
}

static void split_patterns(const string_list *lists, text_list *patterns)
{
	VEC_EACH (list, lists) {
		SCOPED(mem_drop) char *copy = mem_strdup(*list);

		for (char *rest = copy, *item; (item = strsep(&rest, ","));)
			VEC_PUSH(patterns, mem_strdup(text_trim(item)));
	}
}

struct error *event_filter_init(struct event_filter *filter, const string_list *providers)
{
	split_patterns(&filter->names, &filter->name_patterns);
	if (providers)
		split_patterns(providers, &filter->provider_patterns);
	VEC_EACH (pattern, &filter->provider_patterns)
		if (strchr(*pattern, ':'))
			return usage_error(
				"a file's providers are chosen by name alone, not as '%s'",
				*pattern);
	return NULL;
}

static bool matches(const text_list *patterns, const char *const *names, size_t count)
{
	VEC_EACH (pattern, patterns)
		for (size_t i = 0; i < count; i++)
			if (names[i] && !fnmatch(*pattern, names[i], FNM_CASEFOLD))
				return true;
	return !patterns->count;
}

/* A name may be given as it is shown, or without its provider, its version or both. */
bool event_filter_keeps_type(const struct event_filter *filter, const struct event_schema *schema)
{
	SCOPED(mem_drop) char *full = mem_printf("%s:%s", schema->provider, schema->name);
	const char *label = schema->label ?: full, *colon = strchrnul(label, ':');
	SCOPED(mem_drop) char *provider = mem_strndup(label, (size_t)(colon - label));
	SCOPED(mem_drop) char *plain = mem_printf("%s:%s", provider, schema->name);
	const char *const names[] = { label,	    full,	   plain,
				      schema->name, schema->alias, *colon ? colon + 1 : NULL };
	const char *const providers[] = { schema->provider, *colon ? provider : NULL };

	return matches(&filter->name_patterns, names, ARRAY_SIZE(names)) &&
	       matches(&filter->provider_patterns, providers, ARRAY_SIZE(providers));
}
