/* collapsed.c: "root;...;leaf COUNT" lines, as flamegraph.pl and its many heirs read them. */
#include "model/tree.h"
#include "write/format.h"

#include <inttypes.h>

static int by_self(const void *left, const void *right, void *nodes)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return COMPARE(((struct tree_node *)nodes)[a].self, ((struct tree_node *)nodes)[b].self) ?:
		       COMPARE(a, b);
}

/*
 * Samples of time differ in weight, and the format has only counts. So count in samples of average
 * weight: the shares stay right and the total stays the number of samples. No stack rounds to
 * nothing; going from the lightest up, the heavy ones absorb what that adds.
 */
static void count_by_weight(struct tree *tree, const struct series *series, uint64_t total)
{
	SCOPED(id_list_deinit) id_list order = { 0 };
	unsigned __int128 weight = 0;
	uint64_t given = 0;

	for (uint32_t i = 0; i < tree->nodes.count; i++)
		if (tree->nodes.items[i].self || tree->nodes.items[i].self_count)
			VEC_PUSH(&order, i);
	if (!order.count || !series->weight)
		return;
	qsort_r(order.items, order.count, sizeof(*order.items), by_self, tree->nodes.items);
	VEC_EACH (index, &order) {
		struct tree_node *node = &tree->nodes.items[*index];

		weight += node->self;
		uint64_t due = (uint64_t)((weight * total + series->weight / 2) / series->weight);
		node->self_count = due > given ? due - given : 1;
		given += node->self_count;
	}
}

/* One sample can be a long wait, and so few counts would not keep the shares. */
static uint64_t total_count(const struct view *view)
{
	const struct trace_info *info = &view->profile->info;

	return MAX(view->series->count, info->has_waits && info->interval_ns ?
						view->series->weight / info->interval_ns :
						0);
}

static void write_collapsed(const struct view *view, struct output *output)
{
	SCOPED(tree_deinit) struct tree tree;
	SCOPED(buffer_deinit) struct buffer path = { 0 };
	bool counts = view->profile->raw || sample_kind_is_timed(view->series->kind);

	tree_init(&tree, view->profile, view->series);
	if (counts && !view->profile->raw)
		count_by_weight(&tree, view->series, total_count(view));
	SCOPED(mem_drop) size_t *path_sizes = mem_alloc(tree.height + 1, sizeof(*path_sizes));

	VEC_EACH (node, &tree.nodes) {
		path.size = path_sizes[node->depth];
		if (node->depth)
			buffer_add_byte(&path, ';');
		for (const char *c = profile_frame_name(view->profile, node->frame); *c; c++)
			buffer_add_byte(&path, *c == ';' ? ':' : (uint8_t)*c);
		path_sizes[node->depth + 1] = path.size;
		if (!node->self_count && (counts || !node->self))
			continue;
		buffer_add(&output->buffer, buffer_text(&path), path.size);
		buffer_printf(&output->buffer, " %" PRIu64 "\n",
			      counts ? node->self_count : node->self);
		output_drain(output);
	}
}

const struct write_format collapsed_format = {
	.name = "collapsed",
	.lacks_lines = true,
	.extensions = { ".collapsed", ".folded", ".txt" },
	.write = write_collapsed,
};
