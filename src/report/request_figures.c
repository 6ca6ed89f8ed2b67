#include "report/request_figures.h"

#include "report/tally.h"

static int by_route_time(const void *left, const void *right)
{
	const struct route_sum *a = *(const struct route_sum *const *)left,
			       *b = *(const struct route_sum *const *)right;

	return COMPARE(outcome_sum_ns(&b->outcomes), outcome_sum_ns(&a->outcomes)) ?:
		       COMPARE(a->route, b->route);
}

static int by_target_time(const void *left, const void *right)
{
	const struct call_sum *a = left, *b = right;

	return COMPARE(outcome_sum_ns(&b->outcomes), outcome_sum_ns(&a->outcomes)) ?:
		       COMPARE(idmap_pair(a->target, a->kind), idmap_pair(b->target, b->kind));
}

/* The innermost frame of the application in @stack, or SITE_NONE. */
static uint32_t calling_frame(struct sites *sites, uint32_t stack)
{
	const struct profile *profile = sites->profile;
	struct site site = sites_find(sites, stack);

	for (; stack && site.has_application; stack = stacks_parent(&profile->stacks, stack))
		if (profile->frames.items[stacks_frame(&profile->stacks, stack)].box == site.method)
			return stacks_frame(&profile->stacks, stack);
	return SITE_NONE;
}

static void add_up_targets(struct request_figures *f, struct sites *sites)
{
	SCOPED(idmap_deinit) struct idmap index = { 0 };
	SCOPED(tally_deinit) struct tally methods = { 0 }, routes = { 0 }; /* by target */

	VEC_EACH (call, &f->requests->calls) {
		if (call->kind == CALL_BLOCKED)
			continue;
		struct target_figures *target =
			IDMAP_ITEM(&index, &f->targets, idmap_pair(call->kind, call->target));
		uint32_t id = (uint32_t)(target - f->targets.items);
		uint32_t frame = calling_frame(sites, call->stack);

		target->sum.kind = call->kind;
		target->sum.target = call->target;
		target->method = SITE_NONE;
		call_sum_merge(&target->sum, call);
		tally_add(&routes, id, call->route, 1, outcome_sum_ns(&call->outcomes));
		if (frame != SITE_NONE)
			tally_add(&methods, id, frame, 1, outcome_sum_ns(&call->outcomes));
	}
	tally_sort(&methods);
	tally_sort(&routes);
	/* The largest comes last, and so stays. */
	for (size_t i = methods.sums.count; i--;)
		f->targets.items[methods.sums.items[i].name].method = methods.sums.items[i].detail;
	for (size_t i = routes.sums.count; i--;)
		f->targets.items[routes.sums.items[i].name].sum.route = routes.sums.items[i].detail;
	VEC_SORT(&f->targets, by_target_time);
}

void request_figures_init(struct request_figures *figures, struct sites *sites)
{
	static const struct requests none;

	*figures = (struct request_figures){ sites->profile->requests ?: &none };
	VEC_EACH (route, &figures->requests->routes) {
		VEC_PUSH(&figures->routes, route); // NOLINT(bugprone-sizeof-expression)
		figures->count += route->outcomes.durations.count + route->outcomes.unfinished;
		figures->total_ns += outcome_sum_ns(&route->outcomes);
	}
	VEC_SORT(&figures->routes, by_route_time); // NOLINT(bugprone-sizeof-expression)
	add_up_targets(figures, sites);
}

void request_figures_deinit(struct request_figures *figures)
{
	VEC_EACH (target, &figures->targets)
		spread_deinit(&target->sum.outcomes.durations);
	free(figures->targets.items);
	free(figures->routes.items);
}
