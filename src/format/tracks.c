#include "format/tracks.h"

#include "model/tree.h"

struct walk {
	struct tracks *tracks;
	const struct track_visitor *visitor;
	uint32_t stack; /* whose frames are open */
	uint64_t end_ns;
};

static int by_rank(const void *left, const void *right, void *ranks)
{
	const struct stack_sum *a = left, *b = right;

	return COMPARE(((uint32_t *)ranks)[a->stack], ((uint32_t *)ranks)[b->stack]);
}

static int by_weight(const void *left, const void *right)
{
	const struct track *a = left, *b = right;

	return COMPARE(b->weight, a->weight) ?: COMPARE(a->thread, b->thread);
}

static uint32_t *rank_stacks(const struct view *view, const struct stacks *stacks)
{
	uint32_t *ranks = mem_alloc(stacks_count(stacks), sizeof(*ranks));
	SCOPED(tree_deinit) struct tree tree;

	tree_init(&tree, view->profile, view->series);
	for (uint32_t i = 0; i < tree.nodes.count; i++)
		ranks[tree.nodes.items[i].stack] = i;
	return ranks;
}

void tracks_init(struct tracks *tracks, const struct view *view)
{
	*tracks = (struct tracks){ .view = view };
	boxes_init(&tracks->boxes, view->profile);
	const struct stacks *stacks = tracks->boxes.stacks;

	tracks->depths = stacks_depths(stacks);
	if (!view->as_timeline) {
		tracks->ranks = rank_stacks(view, stacks);
		tracks->sum_indexes = mem_alloc(stacks_count(stacks), sizeof(*tracks->sum_indexes));
	}
	for (uint32_t thread = 0; thread < view->profile->threads.count; thread++) {
		struct track track = { thread, timeline_weight(view->series->timeline, thread) };

		if (track.weight)
			VEC_PUSH(&tracks->list, track);
	}
	VEC_SORT(&tracks->list, by_weight);
}

void tracks_deinit(struct tracks *tracks)
{
	boxes_deinit(&tracks->boxes);
	free(tracks->list.items);
	free(tracks->sums.items);
	free(tracks->depths);
	free(tracks->ranks);
	free(tracks->sum_indexes);
	id_list_deinit(&tracks->opening);
}

static void add_up_span(void *context, const struct span *span)
{
	struct tracks *tracks = context;
	uint32_t stack = boxes_stack(&tracks->boxes, span->stack);
	uint32_t *index = &tracks->sum_indexes[stack];

	/* An index may be left over from another thread. */
	if (*index >= tracks->sums.count || tracks->sums.items[*index].stack != stack) {
		*index = (uint32_t)tracks->sums.count;
		VEC_PUSH(&tracks->sums, (struct stack_sum){ stack, 0 });
	}
	tracks->sums.items[*index].weight += span->duration_ns;
}

void tracks_add_up(struct tracks *tracks, const struct track *track)
{
	tracks->sums.count = 0;
	timeline_replay(tracks->view->series->timeline, track->thread, add_up_span, tracks);
	if (tracks->sums.count > 1)
		qsort_r(tracks->sums.items, tracks->sums.count, sizeof(*tracks->sums.items),
			by_rank, tracks->ranks);
}

/* Close the open frames that are not part of @stack, and open those of it that are missing. */
static void move_to(struct walk *walk, uint32_t stack, uint64_t time_ns)
{
	const struct stacks *stacks = walk->tracks->boxes.stacks;
	const struct track_visitor *visitor = walk->visitor;
	const uint16_t *depths = walk->tracks->depths;
	id_list *opening = &walk->tracks->opening;

	opening->count = 0;
	for (uint32_t old = walk->stack, new = stack; old != new;) {
		if (depths[old] >= depths[new]) {
			visitor->close(visitor->context, stacks_frame(stacks, old), time_ns);
			old = stacks_parent(stacks, old);
		} else {
			VEC_PUSH(opening, stacks_frame(stacks, new));
			new = stacks_parent(stacks, new);
		}
	}
	for (size_t i = opening->count; i--;)
		visitor->open(visitor->context, opening->items[i], time_ns);
	walk->stack = stack;
}

static void visit(struct walk *walk, uint32_t stack, uint64_t start_ns, uint64_t duration_ns)
{
	if (!duration_ns)
		return;
	if (start_ns != walk->end_ns)
		move_to(walk, STACK_EMPTY, walk->end_ns);
	move_to(walk, stack, start_ns);
	walk->end_ns = start_ns + duration_ns;
}

static void visit_span(void *context, const struct span *span)
{
	struct walk *walk = context;

	visit(walk, boxes_stack(&walk->tracks->boxes, span->stack), span->start_ns,
	      span->duration_ns);
}

void tracks_walk(struct tracks *tracks, const struct track *track,
		 const struct track_visitor *visitor)
{
	struct walk walk = { .tracks = tracks, .visitor = visitor };

	if (tracks->view->as_timeline) {
		timeline_replay(tracks->view->series->timeline, track->thread, visit_span, &walk);
	} else {
		tracks_add_up(tracks, track);
		VEC_EACH (sum, &tracks->sums)
			visit(&walk, sum->stack, walk.end_ns, sum->weight);
	}
	move_to(&walk, STACK_EMPTY, walk.end_ns);
}

struct measure {
	uint64_t *sizes; /* by frame */
	uint64_t bytes;
};

static void add_size(void *context, uint32_t frame, uint64_t time_ns)
{
	struct measure *m = context;

	(void)time_ns;
	m->bytes += m->sizes[frame];
}

uint64_t tracks_bytes(const struct view *view, size_t fixed, size_t names)
{
	const struct profile *profile = view->profile;
	SCOPED(mem_drop) uint64_t *sizes = mem_alloc(profile->frames.count, sizeof(*sizes));
	SCOPED(tracks_deinit) struct tracks tracks;
	struct measure m = { sizes };

	for (uint32_t frame = 0; frame < profile->frames.count; frame++)
		sizes[frame] = fixed + names * strlen(profile_frame_name(profile, frame));
	tracks_init(&tracks, view);
	VEC_EACH (track, &tracks.list)
		tracks_walk(&tracks, track, &(struct track_visitor){ add_size, add_size, &m });
	return m.bytes / 2;
}
