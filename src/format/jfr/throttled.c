#include "format/jfr/throttled.h"

#define MAX_CARRIERS 1024

void jfr_throttled_deinit(struct jfr_throttled *t)
{
	free(t->firsts.items);
	free(t->heaviest.items);
}

static void swap(struct jfr_allocation *a, struct jfr_allocation *b)
{
	struct jfr_allocation kept = *a;

	*a = *b;
	*b = kept;
}

static void add_usual(struct jfr_throttled *t, const struct jfr_allocation *allocation)
{
	if (!allocation->sample.count)
		return;
	t->usual_limit = MAX(t->usual_limit, allocation->sample.weight);
	t->add(t->context, allocation);
}

static struct jfr_first_allocation *first_of(struct jfr_throttled *t, uint32_t thread)
{
	while (UNLIKELY(thread >= t->firsts.count))
		VEC_PUSH(&t->firsts, (struct jfr_first_allocation){ 0 });
	return &t->firsts.items[thread];
}

void jfr_throttled_skip(struct jfr_throttled *t, uint32_t thread)
{
	first_of(t, thread)->is_seen = true;
}

void jfr_throttled_take(struct jfr_throttled *t, struct jfr_allocation allocation)
{
	struct jfr_first_allocation *first = first_of(t, allocation.sample.thread);

	if (!first->is_seen || allocation.time_ns < first->held.time_ns)
		swap(&first->held, &allocation);
	first->is_seen = true;
	add_usual(t, &allocation);
}

/* Each carrier has one first sample, and one that is too heavy is among that many heaviest. */
void jfr_throttled_take_virtual(struct jfr_throttled *t, struct jfr_allocation allocation,
				size_t carriers)
{
	while (t->heaviest.count < MIN(carriers, MAX_CARRIERS)) {
		VEC_PUSH(&t->heaviest, (struct jfr_allocation){ 0 });
		for (size_t i = t->heaviest.count - 1; i; i--)
			swap(&t->heaviest.items[i], &t->heaviest.items[i - 1]);
	}
	struct jfr_allocation *lighter = &allocation;

	VEC_EACH (held, &t->heaviest) {
		if (lighter->sample.weight <= held->sample.weight)
			break;
		swap(lighter, held);
		lighter = held;
	}
	t->virtual_bytes += allocation.sample.weight;
	add_usual(t, &allocation);
}

static void add_held(struct jfr_throttled *t, struct jfr_allocation *held, uint64_t limit)
{
	held->sample.weight = MIN(held->sample.weight, limit ?: UINT64_MAX);
	if (held->sample.count)
		t->add(t->context, held);
	held->sample.count = 0;
}

void jfr_throttled_flush(struct jfr_throttled *t, uint64_t carrier_bytes)
{
	VEC_EACH (first, &t->firsts)
		add_held(t, &first->held, t->usual_limit);

	/*
	 * The heaviest may share whatever the carriers allocated that no other sample stands for.
	 */
	size_t left = t->heaviest.count;

	VEC_EACH (held, &t->heaviest) {
		uint64_t share = (carrier_bytes - MIN(t->virtual_bytes, carrier_bytes)) / left--;

		add_held(t, held, MAX(MAX(share, t->usual_limit), !!carrier_bytes));
		t->virtual_bytes += held->sample.weight;
	}
	t->heaviest.count = 0;
}
