#include "model/phases.h"

/* A call is divided further while it has over one part in so many of the application's weight. */
#define MIN_PARTS 4

/* A method only passes the work on if all but one part in so many goes to a single callee. */
#define PASSING_PARTS 5

struct node {
	uint64_t weight;
	uint32_t heaviest; /* child; or STACK_EMPTY */
};

/* The stacks of @series with only the application's boxes go into @tree. The caller frees it. */
static struct node *weigh_tree(struct stacks *tree, const struct profile *profile,
			       const struct series *series)
{
	const struct stacks *stacks = &profile->stacks;
	SCOPED(mem_drop) uint32_t *map = mem_alloc(stacks_count(stacks), sizeof(*map));

	for (uint32_t stack = 1; stack < stacks_count(stacks); stack++) {
		uint32_t frame = stacks_frame(stacks, stack),
			 parent = map[stacks_parent(stacks, stack)];

		map[stack] = owners_is_application(&profile->owners, frame) ?
				     stacks_push(tree, parent, profile->frames.items[frame].box) :
				     parent;
	}
	struct node *nodes = mem_alloc(stacks_count(tree), sizeof(*nodes));

	VEC_EACH (sample, &series->samples)
		nodes[map[sample->stack]].weight += map[sample->stack] ? sample->weight : 0;
	for (uint32_t node = (uint32_t)stacks_count(tree); --node;) {
		struct node *parent = &nodes[stacks_parent(tree, node)];

		parent->weight += nodes[node].weight;
		if (!parent->heaviest || nodes[node].weight > nodes[parent->heaviest].weight)
			parent->heaviest = node;
	}
	return nodes;
}

charged_method_list phases_find(const struct profile *profile, const struct series *series)
{
	SCOPED(stacks_deinit) struct stacks tree = { 0 };
	SCOPED(mem_drop) struct node *nodes = weigh_tree(&tree, profile, series);
	SCOPED(charges_deinit) struct charges phases = { 0 };
	uint64_t most = nodes[STACK_EMPTY].weight / MIN_PARTS;

	for (uint32_t node = 1; node < stacks_count(&tree); node++) {
		uint64_t weight = nodes[node].weight;
		uint32_t named = node;

		if (!weight || weight > most || nodes[stacks_parent(&tree, node)].weight <= most)
			continue;
		while (nodes[named].heaviest &&
		       nodes[nodes[named].heaviest].weight >= weight - weight / PASSING_PARTS)
			named = nodes[named].heaviest;
		*IDMAP_ITEM(&phases.calls.keys, &phases.calls.weights,
			    idmap_pair(stacks_frame(&tree, named), CHARGE_NONE)) +=
			nodes[named].weight;
	}
	charged_method_list methods = charges_by_method(&phases, profile);

	VEC_EACH (method, &methods)
		method->is_whole = true;
	return methods;
}
