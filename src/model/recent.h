/*
 * recent.h: the weight of each function in each thread over a sliding window. It keeps no stacks,
 * so its memory depends only on the functions that ran in the window.
 */
#pragma once

#include "model/charges.h"
#include "model/facts.h"

#define RECENT_ALL_THREADS UINT32_MAX

struct recent_weight {
	uint64_t self, total;
};

/** The samples of a stretch of time. All zeroes is an empty one. */
struct recent_sum {
	uint64_t span_ns;
	uint64_t count, weight;
	uint64_t unnamed_weight,
		cut_weight; /* ->unnamed_leaf_weight and ->cut_weight of struct facts */
	struct idmap keys; /* a thread and a box */
	VEC(struct recent_weight) weights;
	struct charges charges;
};

/** Set ->window_ns; the rest is zeroes. */
struct recent {
	uint64_t window_ns;
	VEC(struct recent_sum) slices; /* the oldest first */
};

void recent_deinit(struct recent *recent);
void recent_clear(struct recent *recent);

/** Add @series, which has DETAIL_THREADS and covers the next @span_ns, and forget what is old. */
void recent_add(struct recent *recent, const struct profile *profile, const struct series *series,
		const struct facts *facts, uint64_t span_ns);

/** Replace @sum with all that is in the window. */
void recent_add_up(const struct recent *recent, struct recent_sum *sum);
void recent_sum_deinit(struct recent_sum *sum);

struct recent_row {
	uint32_t box; /* of a thread: the one with the most self weight */
	uint32_t thread;
	struct recent_weight weight; /* of a thread: that box's self weight, and its own */
};

typedef VEC(struct recent_row) recent_row_list;

static inline void recent_row_list_deinit(recent_row_list *rows)
{
	free(rows->items);
}

/** The functions of one thread or of all, that have such weight, the heaviest first. */
recent_row_list recent_methods(const struct recent_sum *sum, uint32_t thread, bool by_total);

/** The heaviest first. */
recent_row_list recent_threads(const struct recent_sum *sum);
