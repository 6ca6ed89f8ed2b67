#include "model/waits.h"

#include "model/stacks.h"

#include <xxhash.h>

#define MAX_HOLDINGS 100000

void wait_snapshot_deinit(struct wait_snapshot *snapshot)
{
	free(snapshot->threads.items);
	free(snapshot->owners.items);
	free(snapshot->awaiting.items);
}

void wait_snapshots_deinit(wait_snapshots *snapshots)
{
	VEC_EACH (snapshot, snapshots)
		wait_snapshot_deinit(snapshot);
	free(snapshots->items);
	*snapshots = (wait_snapshots){ 0 };
}

const struct wait_snapshot *waits_first(const wait_snapshots *snapshots, enum wait_part part)
{
	VEC_EACH (snapshot, snapshots)
		if (wait_snapshot_has(snapshot, part))
			return snapshot;
	return NULL;
}

const struct wait_snapshot *waits_last(const wait_snapshots *snapshots, enum wait_part part)
{
	for (size_t i = snapshots->count; i--;)
		if (wait_snapshot_has(&snapshots->items[i], part))
			return &snapshots->items[i];
	return NULL;
}

uint32_t waits_gap(const wait_snapshots *snapshots, enum wait_part part)
{
	for (size_t i = snapshots->count; i--;)
		if (snapshots->items[i].gaps[part])
			return snapshots->items[i].gaps[part];
	return 0;
}

const struct wait_thread *wait_snapshot_thread(const struct wait_snapshot *snapshot, uint64_t tid)
{
	size_t end = VEC_COUNT_UP_TO(&snapshot->threads, tid, tid);

	return end && snapshot->threads.items[end - 1].tid == tid ?
		       &snapshot->threads.items[end - 1] :
		       NULL;
}

const struct lock_owner *wait_snapshot_owners(const struct wait_snapshot *snapshot, uint64_t lock,
					      size_t *count_out)
{
	size_t start = lock ? VEC_COUNT_UP_TO(&snapshot->owners, lock, lock - 1) : 0;

	*count_out = lock ? VEC_COUNT_UP_TO(&snapshot->owners, lock, lock) - start : 0;
	return *count_out ? snapshot->owners.items + start : NULL;
}

/*
 * Tarjan's search for strongly connected components, without recursion. Edges lead from a thread to
 * its lock, and from a lock to its owners. The threads' nodes come first; a lock's node is that of
 * its first owner.
 */
struct node {
	uint32_t order, lowest, edges_taken;
	bool is_open;
};

struct cycle_search {
	struct wait_snapshot *snapshot;
	struct node *nodes;
	id_list path, open;
	uint32_t visited;
};

static uint32_t next_neighbour(struct cycle_search *s, uint32_t id)
{
	const struct wait_snapshot *snapshot = s->snapshot;
	size_t threads = snapshot->threads.count, count;
	struct node *node = &s->nodes[id];

	if (id < threads) {
		const struct wait_thread *thread = &snapshot->threads.items[id];
		const struct lock_owner *first =
			wait_snapshot_owners(snapshot, thread->lock, &count);

		return node->edges_taken++ || !first ||
				       thread->flags &
					       (WAIT_TIMED | WAIT_RUNNING | WAIT_OWNER_INFERRED) ?
			       IDMAP_NONE :
			       (uint32_t)(threads + (size_t)(first - snapshot->owners.items));
	}
	const struct lock_owner *first = &snapshot->owners.items[id - threads];

	wait_snapshot_owners(snapshot, first->lock, &count);
	while (node->edges_taken < count) {
		const struct wait_thread *owner =
			wait_snapshot_thread(snapshot, first[node->edges_taken++].tid);

		if (owner)
			return (uint32_t)(owner - snapshot->threads.items);
	}
	return IDMAP_NONE;
}

static void enter(struct cycle_search *s, uint32_t id)
{
	s->visited++;
	s->nodes[id] = (struct node){ s->visited, s->visited, .is_open = true };
	VEC_PUSH(&s->path, id);
	VEC_PUSH(&s->open, id);
}

static void close_component(struct cycle_search *s, uint32_t root)
{
	bool is_cycle = s->open.items[s->open.count - 1] != root;

	s->snapshot->deadlocks += is_cycle;
	while (s->nodes[root].is_open) {
		uint32_t id = s->open.items[--s->open.count];

		s->nodes[id].is_open = false;
		if (id < s->snapshot->threads.count)
			s->snapshot->threads.items[id].deadlock =
				is_cycle ? s->snapshot->deadlocks : 0;
	}
}

static void search_from(struct cycle_search *s, uint32_t start)
{
	for (enter(s, start); s->path.count;) {
		uint32_t id = s->path.items[s->path.count - 1], next = next_neighbour(s, id);
		struct node *node = &s->nodes[id];

		if (next != IDMAP_NONE && !s->nodes[next].order) {
			enter(s, next);
		} else if (next != IDMAP_NONE) {
			if (s->nodes[next].is_open)
				node->lowest = MIN(node->lowest, s->nodes[next].order);
		} else if (s->path.count--, node->lowest == node->order) {
			close_component(s, id);
		} else {
			struct node *caller = &s->nodes[s->path.items[s->path.count - 1]];

			caller->lowest = MIN(caller->lowest, node->lowest);
		}
	}
}

static int by_tid(const void *left, const void *right)
{
	const struct wait_thread *a = left, *b = right;

	return COMPARE(a->tid, b->tid);
}

static int by_lock(const void *left, const void *right)
{
	const struct lock_owner *a = left, *b = right;

	return COMPARE(a->lock, b->lock) ?: COMPARE(a->tid, b->tid);
}

static int by_count(const void *left, const void *right)
{
	const struct await_group *a = left, *b = right;

	return COMPARE(b->count, a->count)	   ?:
		       COMPARE(a->stack, b->stack) ?:
						     COMPARE(a->awaited, b->awaited);
}

void wait_snapshot_finish(struct wait_snapshot *snapshot)
{
	struct cycle_search s = { snapshot };

	VEC_SORT(&snapshot->threads, by_tid);
	VEC_SORT(&snapshot->owners, by_lock);
	VEC_SORT(&snapshot->awaiting, by_count);
	snapshot->deadlocks = 0;
	s.nodes = mem_alloc(snapshot->threads.count + snapshot->owners.count + 1, sizeof(*s.nodes));
	for (uint32_t id = 0; id < snapshot->threads.count; id++)
		if (!s.nodes[id].order)
			search_from(&s, id);
	free(s.nodes);
	id_list_deinit(&s.path);
	id_list_deinit(&s.open);
}

void lock_holdings_deinit(struct lock_holdings *holdings)
{
	free(holdings->list.items);
	idmap_deinit(&holdings->keys);
	*holdings = (struct lock_holdings){ 0 };
}

void lock_holdings_add(struct lock_holdings *holdings, struct lock_holding holding)
{
	const uint32_t parts[] = { holding.waiter_stack, holding.owner_stack, holding.lock_name,
				   holding.is_owner_running, holding.is_owner_inferred };
	uint64_t key = XXH3_64bits(parts, sizeof(parts));

	if (holdings->list.count == MAX_HOLDINGS && idmap_find(&holdings->keys, key) == IDMAP_NONE)
		return;
	struct lock_holding *known = IDMAP_ITEM(&holdings->keys, &holdings->list, key);

	/* Where threads take turns, no one name is right. */
	if (known->count && known->owner_name != holding.owner_name)
		holding.owner_name = 0;
	holding.count += known->count;
	*known = holding;
}

void lock_holdings_add_snapshot(struct lock_holdings *holdings,
				const struct wait_snapshot *snapshot)
{
	VEC_EACH (thread, &snapshot->threads) {
		size_t count;
		const struct lock_owner *first =
			wait_snapshot_owners(snapshot, thread->lock, &count);
		const struct wait_thread *owner =
			first ? wait_snapshot_thread(snapshot, first->tid) : NULL;

		if (owner)
			lock_holdings_add(holdings,
					  (struct lock_holding){
						  thread->stack, owner->stack, thread->lock_name,
						  owner->name, owner->flags & WAIT_RUNNING,
						  thread->flags & WAIT_OWNER_INFERRED, thread->tid,
						  owner->tid, 1 });
	}
}
