/*
 * holders.h: a tree of objects, added up by the types and fields on the way to them, as a profile
 * adds up samples by stack. Holder 0 is the whole heap, its children are labels such as
 * "static Shop.Bus.Changed", and all others stand for objects of one type. A parent comes before
 * its children. A chain that repeats itself, as a linked list does, is folded into one round.
 */
#pragma once

#include "model/heap/graph.h"
#include "model/stacks.h"

/** Past these, the rest of a path is left out: see ->is_indirect. */
#define HOLDERS_MAX_DEPTH 48
#define HOLDERS_MAX_COUNT 400000

struct holder {
	uint32_t parent;
	uint32_t name, field; /* of the graph's names; the field is the parent's, or 0 */
	uint8_t depth; /* 1 for a label */
	bool is_indirect; /* other objects lie between it and its parent */
	uint64_t count, bytes; /* of its own objects */
	uint64_t total_bytes; /* with all below it, after holders_add_up() */
};

struct holders {
	struct heap_graph *graph;
	VEC(struct holder) list;
	struct idmap steps, by_step;
	id_list children; /* with ->by_step */
	struct holder_memo *memos;
};

/** A reference, by the types at its ends. */
struct holder_edge {
	uint32_t parent, from_type, slot, to_type;
};

struct holder_memo {
	struct holder_edge edge;
	uint32_t child;
};

#define HOLDERS_MEMO_BITS 12

void holders_init(struct holders *holders, struct heap_graph *graph);
void holders_deinit(struct holders *holders);

/** The holder of an object of @type that lies right under @label. */
uint32_t holders_under_label(struct holders *holders, const char *label, uint32_t type);

/** The same under the label of @root. Those of threads say which only if @names_threads. */
uint32_t holders_under_root(struct holders *holders, const struct heap_root *root,
			    bool names_threads);

uint32_t holders_follow_slowly(struct holders *holders, struct holder_edge edge);

/** The holder of the object that @edge leads to. */
static ALWAYS_INLINE uint32_t holders_follow(struct holders *holders, struct holder_edge edge)
{
	uint64_t key = idmap_pair(edge.parent ^ edge.slot << 20, edge.to_type);
	struct holder_memo *memo =
		&holders->memos[key * FIBONACCI_FACTOR >> (64 - HOLDERS_MEMO_BITS)];

	if (UNLIKELY(memo->edge.parent != edge.parent || memo->edge.to_type != edge.to_type ||
		     memo->edge.slot != edge.slot || memo->edge.from_type != edge.from_type))
		*memo = (struct holder_memo){ edge, holders_follow_slowly(holders, edge) };
	return memo->child;
}

static ALWAYS_INLINE void holders_count(struct holders *holders, uint32_t holder, uint32_t object)
{
	holders->list.items[holder].count++;
	holders->list.items[holder].bytes += heap_size(holders->graph, object);
}

void holders_add_up(struct holders *holders);

/** Whether @holder is @ancestor or lies below it. */
bool holders_is_under(const struct holders *holders, uint32_t holder, uint32_t ancestor);

/** Replace @path with the holders from the label down to @holder. */
void holders_path(const struct holders *holders, uint32_t holder, id_list *path);
