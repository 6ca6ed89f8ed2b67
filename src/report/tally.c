#include "report/tally.h"

/* Each doubling of a value is divided into 2^7 buckets. */
#define FRACTION_BITS 7
#define BUCKETS ((size_t)(64 - FRACTION_BITS + 1) << FRACTION_BITS)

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

void spread_deinit(struct spread *spread)
{
	free(spread->buckets);
}

static size_t bucket_of(uint64_t value)
{
	if (value >> FRACTION_BITS == 0)
		return value;
	size_t shift = (size_t)(63 - FRACTION_BITS - __builtin_clzll(value));

	return (shift << FRACTION_BITS) + (value >> shift);
}

void spread_add(struct spread *spread, uint64_t value)
{
	spread->buckets = spread->buckets ?: mem_alloc(BUCKETS, sizeof(*spread->buckets));
	struct spread_bucket *bucket = &spread->buckets[bucket_of(value)];

	bucket->count++;
	bucket->largest = MAX(bucket->largest, value);
	spread->count++;
	spread->total += value;
	spread->longest = MAX(spread->longest, value);
}

uint64_t spread_percentile(const struct spread *spread, unsigned percent)
{
	uint64_t rank = (spread->count * percent + 99) / 100, seen = 0;

	for (size_t i = 0; spread->count && i < BUCKETS; i++) {
		seen += spread->buckets[i].count;
		if (seen >= rank)
			return spread->buckets[i].largest;
	}
	return 0;
}
