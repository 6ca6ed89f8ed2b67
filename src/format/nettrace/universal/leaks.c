#include "format/nettrace/universal/leaks.h"

void leaks_deinit(struct leaks *leaks)
{
	idmap_deinit(&leaks->numbers);
	free(leaks->blocks.items);
	*leaks = (struct leaks){ 0 };
}

void leaks_allocate(struct leaks *leaks, uint64_t number, const struct sample *sample,
		    uint64_t start_ns)
{
	leaks->has_samples = true;
	if (number)
		*IDMAP_ITEM(&leaks->numbers, &leaks->blocks, number) =
			(struct held_block){ *sample, start_ns };
}

void leaks_free(struct leaks *leaks, uint64_t number)
{
	struct held_block *block = IDMAP_LOOKUP(&leaks->numbers, &leaks->blocks, number);

	if (block)
		block->sample.weight = 0;
}

static int compare_times(const void *a, const void *b)
{
	const struct held_block *x = a, *y = b;

	return (x->start_ns > y->start_ns) - (x->start_ns < y->start_ns);
}

void leaks_finish(struct leaks *leaks, struct series *series)
{
	series->own_kind = sample_kinds[series->kind];
	series->own_kind.measure = "native memory not freed";
	if (leaks->blocks.count)
		qsort(leaks->blocks.items, leaks->blocks.count, sizeof(*leaks->blocks.items),
		      compare_times);
	VEC_EACH (block, &leaks->blocks)
		if (block->sample.weight)
			series_add(series, &block->sample, block->start_ns);
	if (leaks->has_samples)
		series->why_empty = "every block that was sampled was freed";
	leaks_deinit(leaks);
}
