#include "model/method_weights.h"

#include "model/tree.h"

struct method_weight *method_weights(const struct profile *profile, const struct series *series)
{
	struct method_weight *all = mem_alloc(profile->frames.count, sizeof(*all));
	/* Where the outermost call of each frame ends. */
	SCOPED(mem_drop) uint64_t *covered = mem_alloc(profile->frames.count, sizeof(*covered));
	SCOPED(tree_deinit) struct tree tree;

	tree_init(&tree, profile, series);
	SCOPED(mem_drop) uint32_t *callers = mem_alloc(tree.height + 1, sizeof(*callers));

	VEC_EACH (node, &tree.nodes) {
		callers[node->depth] = node->frame;
		/* The class on top of an allocation, a lock or an exception is no method. */
		if (sample_kind_has_labels(series->kind) && node->depth &&
		    node->kind == FRAME_LABEL) {
			all[callers[node->depth - 1]].self += node->self;
			callers[node->depth] = callers[node->depth - 1];
			continue;
		}
		all[node->frame].self += node->self;
		if (node->offset >= covered[node->frame]) {
			all[node->frame].total += node->total;
			covered[node->frame] = node->offset + node->total;
		}
	}
	return all;
}
