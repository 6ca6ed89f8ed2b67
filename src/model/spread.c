#include "model/spread.h"

#include <string.h>

/* Each doubling of a value is divided into 2^7 buckets. */
#define FRACTION_BITS 7

void spread_deinit(struct spread *spread)
{
	idmap_deinit(&spread->index);
	free(spread->buckets.items);
}

static uint64_t bucket_of(uint64_t value)
{
	if (value >> FRACTION_BITS == 0)
		return value;
	uint64_t shift = (uint64_t)(63 - FRACTION_BITS - __builtin_clzll(value));

	return (shift << FRACTION_BITS) + (value >> shift);
}

static void add_bucket(struct spread *spread, struct spread_bucket added)
{
	struct spread_bucket *bucket =
		IDMAP_ITEM(&spread->index, &spread->buckets, bucket_of(added.largest));

	bucket->count += added.count;
	bucket->largest = MAX(bucket->largest, added.largest);
	spread->count += added.count;
	spread->longest = MAX(spread->longest, added.largest);
}

void spread_add(struct spread *spread, uint64_t value)
{
	add_bucket(spread, (struct spread_bucket){ 1, value });
	spread->total += value;
}

void spread_merge(struct spread *spread, const struct spread *part)
{
	VEC_EACH (bucket, &part->buckets)
		add_bucket(spread, *bucket);
	spread->total += part->total;
}

static int by_value(const void *left, const void *right)
{
	const struct spread_bucket *a = left, *b = right;

	return COMPARE(a->largest, b->largest);
}

uint64_t spread_percentile(const struct spread *spread, unsigned percent)
{
	uint64_t rank = (spread->count * percent + 99) / 100, seen = 0;
	size_t count = spread->buckets.count, i = 0;

	if (!count)
		return 0;
	SCOPED(mem_drop) struct spread_bucket *sorted = mem_alloc(count, sizeof(*sorted));

	memcpy(sorted, spread->buckets.items, count * sizeof(*sorted));
	qsort(sorted, count, sizeof(*sorted), by_value);
	while (i + 1 < count && (seen += sorted[i].count) < rank)
		i++;
	return sorted[i].largest;
}
