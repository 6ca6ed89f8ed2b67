#include "model/lanes.h"

#include <ctype.h>

struct relay {
	void (*visit)(void *context, uint32_t thread, const struct span *span);
	void *context;
	uint32_t thread;
};

static bool has_timeline(const struct series *series)
{
	return series->timeline && !error_ignore(timeline_error(series->timeline));
}

bool series_has_times(const struct series *series)
{
	return has_timeline(series) && timeline_last_start_ns(series->timeline);
}

bool series_has_threads(const struct series *series)
{
	return has_timeline(series) || series->by_thread;
}

static void relay_span(void *context, const struct span *span)
{
	const struct relay *relay = context;

	relay->visit(relay->context, relay->thread, span);
}

void series_replay(const struct series *series, const struct profile *profile,
		   void (*visit)(void *context, uint32_t thread, const struct span *span),
		   void *context)
{
	if (has_timeline(series)) {
		for (struct relay r = { visit, context, 0 }; r.thread < profile->threads.count;
		     r.thread++)
			timeline_replay_unmoved(series->timeline, r.thread, relay_span, &r);
		return;
	}
	VEC_EACH (sample, &series->samples)
		visit(context, sample->thread, &(struct span){ 0, sample->weight, sample->stack });
}

static int by_weight(const void *left, const void *right)
{
	const struct lane *a = left, *b = right;

	return COMPARE(b->weight, a->weight) ?: COMPARE(a->thread, b->thread);
}

static void name_pool(struct buffer *out, const char *thread_name)
{
	out->size = 0;
	for (const unsigned char *at = (const unsigned char *)thread_name; *at; at++)
		if (!isdigit(at[0]) || !isdigit(at[1]))
			buffer_add_byte(out, isdigit(*at) ? '*' : *at);
	if (!out->size)
		buffer_add_text(out, "Unnamed threads");
}

static void find_pools(struct lanes *lanes, const struct profile *profile)
{
	SCOPED(buffer_deinit) struct buffer name = { 0 };
	SCOPED(idmap_deinit) struct idmap index = { 0 };

	VEC_EACH (lane, &lanes->list) {
		bool is_known = lane->thread < profile->threads.count;

		name_pool(&name,
			  strtab_get(&profile->strings,
				     is_known ? profile->threads.items[lane->thread].name : 0));
		uint32_t id = strtab_intern(&lanes->names, name.data, name.size);

		if (lanes->pools.count >= LANES_MAX_POOLS && idmap_find(&index, id) == IDMAP_NONE)
			id = strtab_intern(&lanes->names, "Other threads", strlen("Other threads"));
		struct pool *pool = IDMAP_ITEM(&index, &lanes->pools, id);

		pool->name = id;
		pool->threads++;
		lane->pool = (uint32_t)(pool - lanes->pools.items);
	}
}

void lanes_init(struct lanes *lanes, const struct profile *profile, const struct series *series)
{
	size_t count = MAX(profile->threads.count, 1);
	SCOPED(mem_drop) uint64_t *weights = mem_alloc(count, sizeof(*weights));

	*lanes = (struct lanes){ 0 };
	if (has_timeline(series))
		for (uint32_t thread = 0; thread < profile->threads.count; thread++)
			weights[thread] = timeline_weight(series->timeline, thread);
	else
		VEC_EACH (sample, &series->samples)
			weights[sample->thread] += sample->weight;
	for (uint32_t thread = 0; thread < count; thread++)
		if (weights[thread])
			VEC_PUSH(&lanes->list, (struct lane){ thread, 0, weights[thread] });
	VEC_SORT(&lanes->list, by_weight);
	find_pools(lanes, profile);
}

void lanes_deinit(struct lanes *lanes)
{
	free(lanes->list.items);
	free(lanes->pools.items);
	strtab_deinit(&lanes->names);
}
