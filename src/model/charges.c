#include "model/charges.h"

#include "base/text.h"

/* A call is worth naming if it takes one part in so many of its caller's weight. */
#define CALLEE_PARTS 4

static bool is_method(enum owner owner)
{
	return owner == OWNER_APPLICATION || owner == OWNER_PACKAGE || owner == OWNER_PLATFORM;
}

/* Going outwards from the leaf, before the first method. */
static enum owner running_under(enum owner inner, enum owner outer)
{
	if (inner == OWNER_GC || inner == OWNER_JIT)
		return inner;
	return !inner || outer == OWNER_GC || outer == OWNER_JIT ||
			       (outer == OWNER_RUNTIME && inner == OWNER_NATIVE) ?
		       outer :
		       inner;
}

/* The lower, the more it says about who is to blame. */
static int rank_of(enum owner owner, enum frame_kind kind)
{
	if (owner == OWNER_NONE)
		return OWNERS + 1;
	return kind == FRAME_UNNAMED ? OWNERS : (int)owner;
}

struct charge charge_of(const struct profile *profile, uint32_t stack)
{
	struct charge charge = { CHARGE_NONE, CHARGE_NONE, CHARGE_NONE };
	enum work_state state = WORK_UNKNOWN;
	uint32_t callee = CHARGE_NONE;
	int best = INT32_MAX;
	bool has_method = false, has_runtime = false;

	for (; stack; stack = stacks_parent(&profile->stacks, stack)) {
		uint32_t id = stacks_frame(&profile->stacks, stack);
		const struct frame *frame = &profile->frames.items[id];
		struct frame_owner of = owners_of(&profile->owners, id);
		int rank = rank_of(of.owner, frame->kind);

		if (rank < best) {
			best = rank;
			charge.frame = id;
			charge.callee = callee;
		}
		if (!has_method && of.owner)
			charge.running = running_under(charge.running, of.owner);
		has_method |= is_method(of.owner);
		has_runtime |= of.owner == OWNER_RUNTIME;
		if (of.state == WORK_SERVED)
			of.state = state == WORK_BLOCKED ? WORK_AWAITED : WORK_UNKNOWN;
		if (state <= WORK_BLOCKED)
			state = of.owner == OWNER_APPLICATION ? WORK_IN_HAND : of.state ?: state;
		callee = frame->box;
	}
	if (callee != CHARGE_NONE && profile->frames.items[callee].kind == FRAME_LABEL &&
	    text_starts_with(profile_frame_name(profile, callee), "Process "))
		charge.process = callee;
	if (!has_method && (has_runtime || charge.running > OWNER_RUNTIME)) {
		charge.frame = profile->owners.labels[MAX(charge.running, OWNER_RUNTIME)];
		charge.callee = CHARGE_NONE;
	}
	charge.is_idle = state == WORK_AWAITED || state == WORK_BLOCKED;
	return charge;
}

static void sums_deinit(struct charge_sums *sums)
{
	idmap_deinit(&sums->keys);
	free(sums->weights.items);
}

void charges_deinit(struct charges *charges)
{
	sums_deinit(&charges->calls);
	sums_deinit(&charges->processes);
}

/* Returns the new sum. */
static uint64_t sums_add(struct charge_sums *sums, uint64_t key, uint64_t weight)
{
	return *IDMAP_ITEM(&sums->keys, &sums->weights, key) += weight;
}

void charges_add_series(struct charges *charges, const struct profile *profile,
			const struct series *series)
{
	VEC_EACH (sample, &series->samples) {
		struct charge charge = charge_of(profile, sample->stack);

		if (charge.is_idle && series->kind == SAMPLE_WALL) {
			charges->idle_weight += sample->weight;
			continue;
		}
		charges->weight += sample->weight;
		charges->running[charge.running] += sample->weight;
		if (charge.frame != CHARGE_NONE)
			sums_add(&charges->calls, idmap_pair(charge.frame, charge.callee),
				 sample->weight);
		if (charge.process != CHARGE_NONE)
			sums_add(&charges->processes, charge.process, sample->weight);
	}
}

static void sums_add_all(struct charge_sums *sums, const struct charge_sums *more)
{
	for (size_t i = 0; i < more->weights.count; i++)
		sums_add(sums, more->keys.keys.items[i], more->weights.items[i]);
}

void charges_add(struct charges *charges, const struct charges *more)
{
	charges->weight += more->weight;
	charges->idle_weight += more->idle_weight;
	for (enum owner owner = 0; owner < OWNERS; owner++)
		charges->running[owner] += more->running[owner];
	sums_add_all(&charges->calls, &more->calls);
	sums_add_all(&charges->processes, &more->processes);
}

static int by_weight(const void *left, const void *right)
{
	const struct charged_method *a = left, *b = right;

	return COMPARE(b->weight, a->weight) ?: COMPARE(a->box, b->box);
}

/* @boxes numbers @methods. */
static void choose_lines(const struct charge_sums *calls, const struct profile *profile,
			 const struct idmap *boxes, charged_method_list *methods)
{
	SCOPED(sums_deinit) struct charge_sums lines = { 0 };
	SCOPED(mem_drop) uint64_t *most = mem_alloc(methods->count, sizeof(*most));

	for (size_t i = 0; i < calls->weights.count; i++) {
		uint64_t key = calls->keys.keys.items[i];
		const struct frame *frame = &profile->frames.items[key >> 32];
		uint32_t index = idmap_find(boxes, frame->box);
		struct charged_method *method = &methods->items[index];

		if (method->callee != CHARGE_NONE && method->callee != (uint32_t)key)
			continue;
		uint64_t sum = sums_add(&lines, idmap_pair(frame->box, frame->line),
					calls->weights.items[i]);

		if (sum > most[index]) {
			most[index] = sum;
			method->frame = (uint32_t)(key >> 32);
		}
	}
}

charged_method_list charges_by_method(const struct charges *charges, const struct profile *profile)
{
	const struct charge_sums *calls = &charges->calls;
	SCOPED(idmap_deinit) struct idmap boxes = { 0 };
	SCOPED(sums_deinit) struct charge_sums callees = { 0 };
	charged_method_list methods = { 0 };

	for (size_t i = 0; i < calls->weights.count; i++) {
		uint64_t key = calls->keys.keys.items[i], weight = calls->weights.items[i];
		uint32_t box = profile->frames.items[key >> 32].box;
		struct charged_method *method = IDMAP_ITEM(&boxes, &methods, box);
		uint64_t sum = sums_add(&callees, idmap_pair(box, (uint32_t)key), weight);

		method->box = method->frame = box;
		method->weight += weight;
		if (sum > method->callee_weight) {
			method->callee = (uint32_t)key;
			method->callee_weight = sum;
		}
	}
	VEC_EACH (method, &methods)
		if (method->callee_weight < method->weight / CALLEE_PARTS || !method->weight)
			method->callee = CHARGE_NONE;
	choose_lines(calls, profile, &boxes, &methods);
	VEC_SORT(&methods, by_weight);
	return methods;
}
