/*
 * charges.h: samples added up by the innermost frame of the application in each. A sample without
 * one is charged to its innermost library method. The profile's ->owners must have been assigned.
 */
#pragma once

#include "model/profile.h"

#define CHARGE_NONE UINT32_MAX

struct charge {
	uint32_t frame; /* CHARGE_NONE if the stack is empty */
	uint32_t callee; /* the box that ->frame called, or the type on top; else CHARGE_NONE */
	uint32_t process; /* the label at the root, if several were sampled; else CHARGE_NONE */
	enum owner running; /* whose code ran; what the GC and the JIT call counts as theirs */
	bool is_idle; /* its thread had nothing to do */
};

struct charge charge_of(const struct profile *profile, uint32_t stack);

/** Weights by key. */
struct charge_sums {
	struct idmap keys;
	VEC(uint64_t) weights;
};

/** All zeroes is an empty one. */
struct charges {
	uint64_t weight, idle_weight; /* the latter is in no other member */
	uint64_t running[OWNERS];
	struct charge_sums calls; /* by frame and callee */
	struct charge_sums processes;
};

void charges_deinit(struct charges *charges);

/** Idle threads are set apart only in wall-clock time. */
void charges_add_series(struct charges *charges, const struct profile *profile,
			const struct series *series);
void charges_add(struct charges *charges, const struct charges *more);

struct charged_method {
	uint32_t box;
	uint64_t weight;
	uint32_t callee; /* the heaviest, if it matters; else CHARGE_NONE */
	uint64_t callee_weight;
	uint32_t frame; /* of the line that makes that call most, or else weighs most */
	bool is_whole; /* it is weighed with all that it calls, and no line is meant */
};

typedef VEC(struct charged_method) charged_method_list;

static inline void charged_method_list_deinit(charged_method_list *methods)
{
	free(methods->items);
}

/** The heaviest first. */
charged_method_list charges_by_method(const struct charges *charges, const struct profile *profile);
