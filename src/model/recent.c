#include "model/recent.h"

/* However long the window is, it has about this many slices. */
#define SLICES 20

void recent_sum_deinit(struct recent_sum *sum)
{
	idmap_deinit(&sum->keys);
	free(sum->weights.items);
	charges_deinit(&sum->charges);
	memset(sum, 0, sizeof(*sum));
}

void recent_clear(struct recent *recent)
{
	VEC_EACH (slice, &recent->slices)
		recent_sum_deinit(slice);
	recent->slices.count = 0;
}

void recent_deinit(struct recent *recent)
{
	recent_clear(recent);
	free(recent->slices.items);
}

static void add_samples(struct recent_sum *sum, const struct profile *profile,
			const struct series *series)
{
	const struct stacks *stacks = &profile->stacks;
	/* The last sample that had each box, so that recursion counts once. */
	SCOPED(mem_drop)
	const struct sample **seen = mem_alloc(profile->frames.count, sizeof(struct sample *));

	VEC_EACH (sample, &series->samples) {
		uint32_t leaf = sample->stack;

		/* The class on top of an allocation, a lock or an exception is no method. */
		if (sample_kind_has_labels(series->kind) && leaf && stacks_parent(stacks, leaf) &&
		    profile->frames.items[stacks_frame(stacks, leaf)].kind == FRAME_LABEL)
			leaf = stacks_parent(stacks, leaf);
		for (uint32_t stack = leaf; stack; stack = stacks_parent(stacks, stack)) {
			uint32_t box = profile->frames.items[stacks_frame(stacks, stack)].box;

			if (seen[box] == sample)
				continue;
			seen[box] = sample;
			struct recent_weight *weight = IDMAP_ITEM(&sum->keys, &sum->weights,
								  idmap_pair(sample->thread, box));

			weight->self += stack == leaf ? sample->weight : 0;
			weight->total += sample->weight;
		}
	}
}

static void forget_old(struct recent *recent)
{
	uint64_t span_ns = 0;
	size_t old = recent->slices.count;

	/* The span comes as near to the window as whole slices allow. */
	while (old && (old == recent->slices.count ||
		       span_ns + recent->slices.items[old - 1].span_ns / 2 < recent->window_ns))
		span_ns += recent->slices.items[--old].span_ns;
	for (size_t i = 0; i < old; i++)
		recent_sum_deinit(&recent->slices.items[i]);
	VEC_SHIFT(&recent->slices, old);
}

void recent_add(struct recent *recent, const struct profile *profile, const struct series *series,
		const struct facts *facts, uint64_t span_ns)
{
	if (!recent->slices.count ||
	    recent->slices.items[recent->slices.count - 1].span_ns > recent->window_ns / SLICES)
		VEC_PUSH(&recent->slices, (struct recent_sum){ 0 });
	struct recent_sum *slice = &recent->slices.items[recent->slices.count - 1];

	slice->span_ns += span_ns;
	slice->count += series->count;
	slice->weight += series->weight;
	slice->unnamed_weight += facts->unnamed_leaf_weight;
	slice->cut_weight += facts->cut_weight;
	add_samples(slice, profile, series);
	charges_add_series(&slice->charges, profile, series);
	forget_old(recent);
}

void recent_add_up(const struct recent *recent, struct recent_sum *sum)
{
	recent_sum_deinit(sum);
	VEC_EACH (slice, &recent->slices) {
		sum->span_ns += slice->span_ns;
		sum->count += slice->count;
		sum->weight += slice->weight;
		sum->unnamed_weight += slice->unnamed_weight;
		sum->cut_weight += slice->cut_weight;
		charges_add(&sum->charges, &slice->charges);
		for (size_t i = 0; i < slice->weights.count; i++) {
			struct recent_weight *weight =
				IDMAP_ITEM(&sum->keys, &sum->weights, slice->keys.keys.items[i]);

			weight->self += slice->weights.items[i].self;
			weight->total += slice->weights.items[i].total;
		}
	}
}

static int by_ids(const struct recent_row *a, const struct recent_row *b)
{
	return COMPARE(idmap_pair(a->thread, a->box), idmap_pair(b->thread, b->box));
}

static int by_self_weight(const void *left, const void *right)
{
	const struct recent_row *a = left, *b = right;

	if (a->weight.self != b->weight.self)
		return COMPARE(b->weight.self, a->weight.self);
	return COMPARE(b->weight.total, a->weight.total) ?: by_ids(a, b);
}

static int by_total_weight(const void *left, const void *right)
{
	const struct recent_row *a = left, *b = right;

	return COMPARE(b->weight.total, a->weight.total) ?: by_self_weight(a, b);
}

static struct recent_row row_at(const struct recent_sum *sum, size_t index)
{
	uint64_t key = sum->keys.keys.items[index];

	return (struct recent_row){ (uint32_t)key, (uint32_t)(key >> 32),
				    sum->weights.items[index] };
}

recent_row_list recent_methods(const struct recent_sum *sum, uint32_t thread, bool by_total)
{
	SCOPED(idmap_deinit) struct idmap boxes = { 0 };
	recent_row_list rows = { 0 };

	for (size_t i = 0; i < sum->weights.count; i++) {
		struct recent_row part = row_at(sum, i);

		if (thread != RECENT_ALL_THREADS && thread != part.thread)
			continue;
		struct recent_row *row = IDMAP_ITEM(&boxes, &rows, part.box);

		row->box = part.box;
		row->weight.self += part.weight.self;
		row->weight.total += part.weight.total;
	}
	VEC_SORT(&rows, by_total ? by_total_weight : by_self_weight);
	while (!by_total && rows.count && !rows.items[rows.count - 1].weight.self)
		rows.count--;
	return rows;
}

recent_row_list recent_threads(const struct recent_sum *sum)
{
	SCOPED(idmap_deinit) struct idmap threads = { 0 };
	recent_row_list rows = { 0 };

	for (size_t i = 0; i < sum->weights.count; i++) {
		struct recent_row part = row_at(sum, i);
		struct recent_row *row = IDMAP_ITEM(&threads, &rows, part.thread);
		uint64_t total = row->weight.total + part.weight.self;

		if (part.weight.self >= row->weight.self)
			*row = part;
		row->weight.total = total;
	}
	VEC_SORT(&rows, by_total_weight);
	return rows;
}
