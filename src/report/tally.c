#include "report/tally.h"

void tally_deinit(struct tally *tally)
{
	idmap_deinit(&tally->index);
	free(tally->sums.items);
}

struct sum *tally_add(struct tally *tally, uint32_t name, uint32_t detail, uint64_t count,
		      uint64_t amount)
{
	struct sum *sum = IDMAP_ITEM(&tally->index, &tally->sums, idmap_pair(name, detail));

	sum->name = name;
	sum->detail = detail;
	sum->count += count;
	sum->total += amount;
	sum->longest = MAX(sum->longest, amount);
	return sum;
}

static int by_total(const void *left, const void *right)
{
	const struct sum *a = left, *b = right;

	if (a->total != b->total)
		return COMPARE(b->total, a->total);
	if (a->count != b->count)
		return COMPARE(b->count, a->count);
	return COMPARE(idmap_pair(a->name, a->detail), idmap_pair(b->name, b->detail));
}

void tally_sort(struct tally *tally)
{
	VEC_SORT(&tally->sums, by_total);
}

struct sum tally_first(const struct tally *tally)
{
	return tally->sums.count ? *tally->sums.items : (struct sum){ 0 };
}
