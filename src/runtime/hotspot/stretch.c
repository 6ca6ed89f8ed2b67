/*
 * Between two safepoints, machine code does the work of the bytecodes between theirs. That holds
 * for every pair with the instruction in between, so what the pairs allow is intersected.
 *
 * Loops are peeled and unrolled, and most copies lose their checks. So the way from one safepoint
 * to the other may go round any loop that holds only one of them, and round those that hold both
 * where nothing else explains it.
 */
#include "runtime/hotspot/stretch.h"

/* Marks, a byte for each step. The first two are for "1 << direction". */
enum { AFTER_FIRST = 1, BEFORE_SECOND = 2, BETWEEN = 3, IN_LOOP = 4 };

struct pair {
	const struct inline_tree *tree;
	uint32_t ends[2]; /* where each direction starts; NOWHERE for the method's entry or exit */
	struct step_range window; /* the way between them stays in it */
	uint8_t *marks;
	id_list pending;
};

static bool holds(const struct step_range *range, uint32_t step)
{
	return step >= range->first && step <= range->last;
}

static void widen(struct step_range *window, const struct step_range *loop)
{
	window->first = MIN(window->first, loop->first);
	window->last = MAX(window->last, loop->last);
}

/* Returns whether it came to the other end. */
static bool flood(struct pair *p, enum direction direction)
{
	uint32_t start = p->ends[direction], goal = p->ends[!direction];
	uint8_t mark = (uint8_t)(1 << direction);

	if (start == NOWHERE) {
		for (uint32_t i = p->window.first; i <= p->window.last; i++)
			p->marks[i] |= mark;
		return true;
	}
	VEC_PUSH(&p->pending, start);
	while (p->pending.count) {
		uint32_t at = p->pending.items[--p->pending.count];

		FLOW_EACH(next, &p->tree->flow, at, direction)
		{
			if (!holds(&p->window, *next) || p->marks[*next] & mark)
				continue;
			p->marks[*next] |= mark;
			if (!p->tree->steps.items[*next].is_call)
				VEC_PUSH(&p->pending, *next);
		}
	}

	bool has_arrived = goal == NOWHERE || p->marks[goal] & mark;

	p->marks[start] |= mark;
	return has_arrived;
}

static bool is_between(const struct pair *p, uint32_t step)
{
	return holds(&p->window, step) && (p->marks[step] & BETWEEN) == BETWEEN;
}

/* Returns whether there is any. */
static bool mark_loops(struct pair *p)
{
	bool has_loop = false;

	VEC_EACH (loop, &p->tree->loops) {
		if (!is_between(p, loop->first) || !is_between(p, loop->last))
			continue;
		for (uint32_t i = loop->first; i <= loop->last; i++)
			p->marks[i] |= IN_LOOP;
		has_loop = true;
	}
	for (uint32_t i = p->window.first; i <= p->window.last; i++) {
		if (p->tree->steps.items[i].may_loop && is_between(p, i)) {
			p->marks[i] |= IN_LOOP;
			has_loop = true;
		}
	}
	return has_loop;
}

/* Returns whether there is a way between the ends, with a loop on it if that is wanted. */
static bool mark(struct pair *p, uint8_t wanted)
{
	memset(p->marks + p->window.first, 0, p->window.last - p->window.first + 1);
	return flood(p, FORWARD) && flood(p, BACKWARD) && (!(wanted & IN_LOOP) || mark_loops(p));
}

static bool mark_between(struct pair *p, uint8_t wanted)
{
	const struct inline_tree *tree = p->tree;
	uint32_t from = p->ends[FORWARD], to = p->ends[BACKWARD];
	uint32_t first = from == NOWHERE ? 0 : from;
	uint32_t last = to == NOWHERE ? (uint32_t)tree->steps.count - 1 : to;

	p->window = (struct step_range){ MIN(first, last), MAX(first, last) };
	VEC_EACH (loop, &tree->loops)
		if (holds(loop, from) != holds(loop, to))
			widen(&p->window, loop);

	bool is_found = mark(p, wanted), goes_round = !is_found;

	VEC_EACH (loop, &tree->loops) {
		if (!goes_round || !holds(loop, from) || !holds(loop, to))
			continue;
		/* Once one loop explains it, an outer one can too, unless that has to poll. */
		if (is_found && tree->steps.items[loop->last].polls)
			break;
		widen(&p->window, loop);
		is_found = mark(p, wanted);
	}
	return is_found;
}

/* Keep those of @steps that are between the pair, or add them all if there are none yet. */
static void intersect(const struct pair *p, uint8_t wanted, id_list *steps)
{
	size_t kept = 0;

	VEC_EACH (step, steps)
		if (holds(&p->window, *step) && (p->marks[*step] & wanted) == wanted)
			steps->items[kept++] = *step;
	if (kept) {
		steps->count = kept;
		return;
	}
	/* Code that two places share has a pair for each. */
	for (uint32_t i = p->window.first; i <= p->window.last; i++)
		if ((p->marks[i] & wanted) == wanted && p->tree->steps.items[i].works)
			VEC_PUSH(steps, i);
}

static void try_pairs(struct pair *p, const struct neighbours *neighbours, uint8_t wanted,
		      id_list *out)
{
	size_t before = neighbours->counts[BACKWARD], after = neighbours->counts[FORWARD];

	for (size_t i = 0; i < MAX(before, 1); i++) {
		for (size_t k = 0; k < MAX(after, 1); k++) {
			p->ends[FORWARD] = before ? neighbours->steps[BACKWARD][i] : NOWHERE;
			p->ends[BACKWARD] = after ? neighbours->steps[FORWARD][k] : NOWHERE;
			if (mark_between(p, wanted))
				intersect(p, wanted, out);
		}
	}
}

void stretch_find(const struct inline_tree *tree, const struct neighbours *neighbours, id_list *out)
{
	out->count = 0;
	if (neighbours->own != NOWHERE) {
		VEC_PUSH(out, neighbours->own);
		return;
	}

	struct pair pair = { tree, .marks = mem_alloc(tree->steps.count, 1) };

	if (neighbours->is_in_loop)
		try_pairs(&pair, neighbours, BETWEEN | IN_LOOP, out);
	if (!out->count)
		try_pairs(&pair, neighbours, BETWEEN, out);
	/* The compiler has reordered the code, but it is still that of the safepoints' methods. */
	for (int direction = BACKWARD, is_lost = !out->count; is_lost && direction >= 0;
	     direction--)
		for (size_t i = 0; i < neighbours->counts[direction]; i++)
			VEC_PUSH(out, neighbours->steps[direction][i]);
	if (!out->count)
		VEC_PUSH(out, 0);
	free(pair.marks);
	id_list_deinit(&pair.pending);
}
