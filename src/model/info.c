#include "model/info.h"

#include "base/text.h"

#define MAX_CAVEATS 16

static void event_count_deinit(struct event_count *count)
{
	free(count->provider);
	free(count->name);
}

void trace_info_forget_counts(struct trace_info *info)
{
	VEC_EACH (count, &info->event_counts)
		event_count_deinit(count);
	info->event_counts.count = 0;
}

void trace_info_deinit(struct trace_info *info)
{
	char *strings[] = {
		info->recorder,		 info->engine,	       info->inputs,
		info->command,		 info->runtime,	       info->os,
		info->architecture,	 info->host,	       info->damage,
		info->cut_short,	 info->unnamed_reason, info->told_unnamed_reason,
		info->no_samples_reason, info->ended,	       info->stopped,
	};

	for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
		free(strings[i]);
	trace_info_forget_counts(info);
	free(info->event_counts.items);
	VEC_EACH (caveat, &info->caveats)
		free(*caveat);
	free(info->caveats.items);
}

void trace_info_set(char **member, const char *text)
{
	if (*text)
		mem_replace(member, text_clean_copy(text));
}

void trace_info_add_caveat(struct trace_info *info, const char *text)
{
	SCOPED(mem_drop) char *clean = text_clean_copy(text ?: "");

	VEC_EACH (known, &info->caveats)
		if (!strcmp(*known, clean))
			return;
	if (*clean && info->caveats.count < MAX_CAVEATS)
		VEC_PUSH(&info->caveats, MOVE(clean));
}

void trace_info_count(struct trace_info *info, const char *provider, const char *name, uint32_t id,
		      uint64_t count)
{
	if (count)
		VEC_PUSH(&info->event_counts,
			 (struct event_count){ text_clean_copy(provider), text_clean_copy(name), id,
					       count });
}

static int by_type(const void *left, const void *right)
{
	const struct event_count *a = left, *b = right;

	return strcmp(a->provider, b->provider) ?:
		       COMPARE(a->id, b->id)	?:
						  strcmp(a->name, b->name);
}

static int by_count(const void *left, const void *right)
{
	const struct event_count *a = left, *b = right;

	return COMPARE(b->count, a->count) ?: by_type(a, b);
}

void trace_info_sort_counts(struct trace_info *info)
{
	struct event_count *counts = info->event_counts.items;
	size_t kept = 0;

	VEC_SORT(&info->event_counts, by_type);
	for (size_t i = 0; i < info->event_counts.count; i++) {
		if (kept && !by_type(&counts[kept - 1], &counts[i])) {
			counts[kept - 1].count += counts[i].count;
			event_count_deinit(&counts[i]);
		} else {
			counts[kept++] = counts[i];
		}
	}
	info->event_counts.count = kept;
	VEC_SORT(&info->event_counts, by_count);
}
