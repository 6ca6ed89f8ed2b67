#include "model/heap/holders.h"

#include <string.h>

#define LONGEST_ROUND 8
#define INDIRECT HEAP_NONE /* in place of a field */

void holders_init(struct holders *holders, struct heap_graph *graph)
{
	*holders = (struct holders){ .graph = graph };
	holders->memos = mem_alloc(1 << HOLDERS_MEMO_BITS, sizeof(*holders->memos));
	VEC_PUSH(&holders->list, (struct holder){ 0 });
}

void holders_deinit(struct holders *holders)
{
	free(holders->list.items);
	free(holders->children.items);
	free(holders->memos);
	idmap_deinit(&holders->steps);
	idmap_deinit(&holders->by_step);
}

/* If @name below @parent would end a second round of the same types, the end of the first. */
static uint32_t find_fold(const struct holders *holders, uint32_t parent, uint32_t name)
{
	const struct holder *list = holders->list.items;
	uint32_t names[2 * LONGEST_ROUND] = { name }, above[2 * LONGEST_ROUND] = { 0 };
	size_t count = 1;

	for (; count < ARRAY_SIZE(names) && list[parent].depth > 1; parent = list[parent].parent) {
		above[count] = parent;
		names[count++] = list[parent].name;
	}
	for (size_t round = 1; 2 * round <= count; round++)
		if (!memcmp(names, names + round, round * sizeof(*names)))
			return above[round];
	return 0;
}

/* Returns 0 if that takes a new holder, and @may_add is false. */
static uint32_t find_child(struct holders *holders, uint32_t parent, uint32_t name, uint32_t field,
			   bool may_add)
{
	uint64_t key = idmap_pair(parent, idmap_intern(&holders->steps, idmap_pair(name, field)));
	const uint32_t *known = IDMAP_LOOKUP(&holders->by_step, &holders->children, key);

	if (known)
		return *known;
	uint32_t child = find_fold(holders, parent, name);

	if (!child && !may_add)
		return 0;
	if (!child) {
		struct holder holder = { parent, name, field == INDIRECT ? 0 : field,
					 (uint8_t)(holders->list.items[parent].depth + 1),
					 field == INDIRECT };

		child = (uint32_t)holders->list.count;
		VEC_PUSH(&holders->list, holder);
	}
	idmap_add(&holders->by_step, key);
	VEC_PUSH(&holders->children, child);
	return child;
}

static uint32_t find_label(struct holders *holders, const char *label)
{
	return find_child(holders, 0, heap_intern(holders->graph, label), 0, true);
}

uint32_t holders_under_label(struct holders *holders, const char *label, uint32_t type)
{
	return find_child(holders, find_label(holders, label),
			  holders->graph->types.items[type].name, 0, true);
}

uint32_t holders_under_root(struct holders *holders, const struct heap_root *root,
			    bool names_threads)
{
	static const struct {
		const char *before, *after, *unnamed;
	} labels[HEAP_ROOT_KINDS] = {
		[HEAP_ROOT_STATIC] = { "static ", "", "static field" },
		[HEAP_ROOT_THREAD_STATIC] = { "thread static ", "", "thread static field" },
		[HEAP_ROOT_THREAD] = { "thread ", "", "thread" },
		[HEAP_ROOT_STACK] = { "stack of ", "", "stack" },
		[HEAP_ROOT_HANDLE] = { "", " handle", "handle" },
		[HEAP_ROOT_FINALIZER] = { "finalizer queue: ", "", "finalizer queue" },
		[HEAP_ROOT_OTHER] = { "", "", "other root" },
	};
	bool is_thread = root->kind == HEAP_ROOT_THREAD || root->kind == HEAP_ROOT_STACK;
	SCOPED(mem_drop)
	char *label = !root->name || (is_thread && !names_threads) ?
			      mem_strdup(labels[root->kind].unnamed) :
			      mem_printf("%s%s%s", labels[root->kind].before,
					 heap_name(holders->graph, root->name),
					 labels[root->kind].after);

	return holders_under_label(holders, label, holders->graph->type_of.items[root->object]);
}

uint32_t holders_follow_slowly(struct holders *holders, struct holder_edge edge)
{
	const struct heap_graph *graph = holders->graph;
	uint32_t field = heap_field_name(graph, edge.from_type, edge.slot);
	uint32_t owner = graph->types.items[edge.from_type].statics_of;
	uint32_t name = graph->types.items[edge.to_type].name, parent = edge.parent;

	if (owner && field) {
		SCOPED(mem_drop)
		char *label = mem_printf("static %s.%s", heap_name(graph, owner),
					 heap_name(graph, field));

		return holders_under_label(holders, label, edge.to_type);
	}
	const struct holder *above = &holders->list.items[parent];

	if (above->is_indirect)
		return find_child(holders, above->parent, name, INDIRECT, true);
	bool has_room = holders->list.count < HOLDERS_MAX_COUNT;
	uint32_t child = find_child(holders, parent, name, field,
				    has_room && above->depth < HOLDERS_MAX_DEPTH);

	if (child)
		return child;
	/* With no room left, each label gets at most one more holder for each type. */
	while (holders->list.items[parent].depth > (has_room ? HOLDERS_MAX_DEPTH / 2 : 1))
		parent = holders->list.items[parent].parent;
	return find_child(holders, parent, name, INDIRECT, true);
}

void holders_add_up(struct holders *holders)
{
	struct holder *list = holders->list.items;

	for (size_t i = holders->list.count - 1; i; i--) {
		list[i].total_bytes += list[i].bytes;
		list[list[i].parent].total_bytes += list[i].total_bytes;
	}
}

bool holders_is_under(const struct holders *holders, uint32_t holder, uint32_t ancestor)
{
	while (holder > ancestor)
		holder = holders->list.items[holder].parent;
	return holder == ancestor;
}

void holders_path(const struct holders *holders, uint32_t holder, id_list *path)
{
	size_t depth = holders->list.items[holder].depth;

	VEC_RESERVE(path, depth);
	for (path->count = depth; depth--; holder = holders->list.items[holder].parent)
		path->items[depth] = holder;
}
