/* writer.c: "root;...;leaf COUNT" lines, as flamegraph.pl and its many heirs read them. */
#include "format/writer.h"
#include "model/tree.h"

#include <math.h>

/*
 * How far a share may lie from that of the weights: half of the tenth of a point that we promise.
 */
#define MAX_SHARE_ERROR 0.0005
#define COUNT_BYTES 8

static int by_self(const void *left, const void *right, void *nodes)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return COMPARE(((struct tree_node *)nodes)[a].self, ((struct tree_node *)nodes)[b].self) ?:
		       COMPARE(a, b);
}

/*
 * Share out @total counts by weight. No stack rounds to nothing; going from the lightest up, the
 * heavy ones absorb what that adds.
 */
static void share_out(struct tree *tree, const id_list *order, uint64_t whole, uint64_t total)
{
	unsigned __int128 weight = 0;
	uint64_t given = 0;

	VEC_EACH (index, order) {
		struct tree_node *node = &tree->nodes.items[*index];

		weight += node->self;
		uint64_t due = (uint64_t)((weight * total + whole / 2) / whole);
		node->self_count = due > given ? due - given : 1;
		given += node->self_count;
	}
}

struct method_error {
	double self, total;
	uint64_t covered; /* where its outermost call ends */
};

/* Whether the counts give every box and every method the share that the weights give it. */
static bool keeps_shares(const struct view *view, const struct tree *tree)
{
	SCOPED(mem_drop) double *errors = mem_alloc(tree->nodes.count, sizeof(*errors));
	SCOPED(mem_drop) double *callees = mem_alloc(tree->height + 1, sizeof(*callees));
	SCOPED(mem_drop)
	struct method_error *methods = mem_alloc(view->profile->frames.count, sizeof(*methods));
	double total = 0, worst = 0;

	VEC_EACH (node, &tree->nodes)
		total += (double)node->self_count;
	for (size_t i = tree->nodes.count; i-- && total;) {
		const struct tree_node *node = &tree->nodes.items[i];
		double own = (double)node->self_count / total -
			     (double)node->self / (double)view->series->weight;

		methods[node->frame].self += own;
		errors[i] = own + callees[node->depth + 1];
		callees[node->depth + 1] = 0;
		callees[node->depth] += errors[i];
		worst = MAX(worst, fabs(errors[i]));
	}
	VEC_EACH (node, &tree->nodes) {
		struct method_error *method = &methods[node->frame];

		if (node->offset < method->covered)
			continue;
		method->total += errors[node - tree->nodes.items];
		method->covered = node->offset + node->total;
	}
	for (size_t i = 0; i < view->profile->frames.count; i++)
		worst = fmax(worst, fmax(fabs(methods[i].self), fabs(methods[i].total)));
	return total && worst <= MAX_SHARE_ERROR;
}

/* One sample can be a long wait, and so few counts would not keep the shares. */
static uint64_t total_count(const struct view *view)
{
	const struct trace_info *info = &view->profile->info;

	return MAX(view->series->count, info->has_waits && info->interval_ns ?
						view->series->weight / info->interval_ns :
						0);
}

/*
 * Samples of time differ in weight, and the format has only whole counts. So count in samples of
 * average weight; or, if it takes that to keep the shares, in tenths or hundredths of one and so
 * on, down to what all weights are multiples of.
 */
static void count_by_weight(const struct view *view, struct tree *tree)
{
	SCOPED(id_list_deinit) id_list order = { 0 };
	uint64_t whole = view->series->weight, divisor = 0;

	for (uint32_t i = 0; i < tree->nodes.count; i++) {
		tree->nodes.items[i].self_count = 0;
		divisor = weight_common_divisor(tree->nodes.items[i].self, divisor);
		if (tree->nodes.items[i].self)
			VEC_PUSH(&order, i);
	}
	if (!divisor)
		return;
	uint64_t exact = whole / divisor;

	qsort_r(order.items, order.count, sizeof(*order.items), by_self, tree->nodes.items);
	for (uint64_t total = MAX(total_count(view), 1);;
	     total = total > exact / 10 ? exact : total * 10) {
		share_out(tree, &order, whole, total);
		if (total == exact || keeps_shares(view, tree))
			return;
	}
}

static void write_collapsed(const struct view *view, struct output *output)
{
	SCOPED(tree_deinit) struct tree tree;
	SCOPED(buffer_deinit) struct buffer path = { 0 };
	bool counts = view->profile->raw || sample_kind_is_timed(view->series->kind);

	tree_init(&tree, view->profile, view->series);
	if (sample_kind_is_timed(view->series->kind) &&
	    !(view->profile->raw && keeps_shares(view, &tree)))
		count_by_weight(view, &tree);
	SCOPED(mem_drop) size_t *path_sizes = mem_alloc(tree.height + 1, sizeof(*path_sizes));

	VEC_EACH (node, &tree.nodes) {
		path.size = path_sizes[node->depth];
		if (node->depth)
			buffer_add_byte(&path, ';');
		size_t start = path.size;

		buffer_add_text(&path, profile_frame_name(view->profile, node->frame));
		for (char *c = buffer_text(&path) + start; (c = strchr(c, ';'));)
			*c = ':';
		path_sizes[node->depth + 1] = path.size;
		if (!node->self_count && (counts || !node->self))
			continue;
		buffer_add(&output->buffer, buffer_text(&path), path.size);
		buffer_add_byte(&output->buffer, ' ');
		buffer_add_decimal(&output->buffer, counts ? node->self_count : node->self, 0);
		buffer_add_byte(&output->buffer, '\n');
		output_drain(output);
	}
}

static uint64_t sums_bytes(const struct view *view)
{
	SCOPED(tree_deinit) struct tree tree;
	uint64_t bytes = 0;

	tree_init(&tree, view->profile, view->series);
	SCOPED(mem_drop) size_t *path_sizes = mem_alloc(tree.height + 1, sizeof(*path_sizes));

	for (size_t i = 0; i < tree.nodes.count && bytes <= OUTPUT_MAX_BYTES; i++) {
		const struct tree_node *node = &tree.nodes.items[i];

		path_sizes[node->depth + 1] =
			path_sizes[node->depth] + 1 +
			strlen(profile_frame_name(view->profile, node->frame));
		bytes += node->self ? path_sizes[node->depth + 1] + COUNT_BYTES : 0;
	}
	return bytes;
}

const struct write_format collapsed_format = {
	.name = "collapsed",
	.extensions = { ".collapsed", ".folded", ".txt" },
	.write = write_collapsed,
	.sums_bytes = sums_bytes,
	.max_bytes = OUTPUT_MAX_BYTES,
};
