#include "report/blockage.h"

#include "base/units.h"
#include "model/filter.h"
#include "report/stack_text.h"

#include <inttypes.h>

#define MAX_FINDINGS 3 /* of each sort but deadlocks */
#define MAX_OWNERS_SHOWN 5
#define MAX_FOLDED_SHOWN 4

static const char *string(const struct blockage *b, uint32_t id)
{
	return strtab_get(&b->profile->strings, id);
}

void blockage_init(struct blockage *b, struct profile *profile, bool is_inverted)
{
	*b = (struct blockage){ profile, is_inverted, waits_last(&profile->waits, WAITS_LOCKS),
				waits_last(&profile->waits, WAITS_FINALIZER),
				waits_last(&profile->waits, WAITS_AWAITS) };
	if (!b->awaits || filter_has_threads(profile))
		return;
	for (int is_own = 1; is_own >= 0; is_own--) {
		VEC_EACH (group, &b->awaits->awaiting) {
			struct await_group kept = *group;

			kept.stack = filter_stack(profile, group->stack);
			if (kept.stack != STACK_DROPPED &&
			    stack_has_application(profile, group->stack) == is_own)
				VEC_PUSH(&b->awaiting, kept);
		}
		b->own_awaiting = is_own ? b->awaiting.count : b->own_awaiting;
	}
}

void blockage_deinit(struct blockage *blockage)
{
	free(blockage->awaiting.items);
}

const struct wait_thread *blockage_waiter(const struct blockage *blockage, uint64_t tid)
{
	const struct wait_thread *thread =
		blockage->locks ? wait_snapshot_thread(blockage->locks, tid) : NULL;

	return thread && thread->lock ? thread : NULL;
}

const struct wait_thread *blockage_finalizer(const struct blockage *blockage)
{
	if (blockage->finalizer)
		VEC_EACH (thread, &blockage->finalizer->threads)
			if (thread->flags & WAIT_FINALIZER)
				return thread;
	return NULL;
}

static void print_thread(struct buffer *out, const struct blockage *b, uint64_t tid)
{
	const struct wait_thread *thread = wait_snapshot_thread(b->locks, tid);

	buffer_printf(out, "%" PRIu64, tid);
	if (thread && thread->name)
		buffer_printf(out, " (%s)", string(b, thread->name));
}

/* The owner of its lock that is in the same deadlock. */
static const struct wait_thread *next_in_cycle(const struct blockage *b,
					       const struct wait_thread *thread)
{
	size_t count;
	const struct lock_owner *owners = wait_snapshot_owners(b->locks, thread->lock, &count);

	for (size_t i = 0; i < count; i++) {
		const struct wait_thread *owner = wait_snapshot_thread(b->locks, owners[i].tid);

		if (owner && owner->deadlock == thread->deadlock)
			return owner;
	}
	return thread;
}

/* Replace @cycle with the indexes of the threads of the deadlock @number, each before its owner. */
static void list_cycle(const struct blockage *b, uint32_t number, id_list *cycle)
{
	SCOPED(idmap_deinit) struct idmap listed = { 0 };

	cycle->count = 0;
	VEC_EACH (first, &b->locks->threads)
		for (const struct wait_thread *thread = first;
		     thread->deadlock == number &&
		     idmap_intern(&listed, thread->tid) == cycle->count;
		     thread = next_in_cycle(b, thread))
			VEC_PUSH(cycle, (uint32_t)(thread - b->locks->threads.items));
}

static void print_deadlock(struct buffer *out, const struct blockage *b, uint32_t number)
{
	SCOPED(id_list_deinit) id_list cycle = { 0 };

	list_cycle(b, number, &cycle);
	buffer_printf(out, "\nDeadlock of %zu threads:\n", cycle.count);
	VEC_EACH (index, &cycle) {
		const struct wait_thread *thread = &b->locks->threads.items[*index];

		buffer_add_text(out, "  ");
		print_thread(out, b, thread->tid);
		buffer_add_text(out, " at ");
		stack_print_place(out, b->profile, thread->stack);
		buffer_printf(out, "\n    waits for %s, held by ", string(b, thread->lock_name));
		print_thread(out, b, next_in_cycle(b, thread)->tid);
		buffer_add_byte(out, '\n');
	}
}

static void print_owners(struct buffer *out, const struct blockage *b,
			 const struct wait_thread *waiter, const char *indent)
{
	size_t count;
	const struct lock_owner *owners = wait_snapshot_owners(b->locks, waiter->lock, &count);

	for (size_t i = 0; i < MIN(count, MAX_OWNERS_SHOWN); i++) {
		const struct wait_thread *owner = wait_snapshot_thread(b->locks, owners[i].tid);

		buffer_printf(out, "%s%sheld by ", indent,
			      waiter->flags & WAIT_OWNER_INFERRED ? "probably " : "");
		print_thread(out, b, owners[i].tid);
		if (!owner) {
			buffer_add_text(out, ", which has ended");
		} else if (owner->flags & WAIT_RUNNING) {
			buffer_add_text(out, ", which is running");
		} else {
			buffer_add_text(out, " at ");
			stack_print_place(out, b->profile, owner->stack);
			if (owner->lock)
				buffer_printf(out, ", which waits for %s",
					      string(b, owner->lock_name));
			else
				stack_print_call(out, b->profile, owner->stack);
		}
		buffer_add_byte(out, '\n');
	}
	if (count > MAX_OWNERS_SHOWN)
		buffer_printf(out, "%sand by %zu more\n", indent, count - MAX_OWNERS_SHOWN);
	if (!count)
		buffer_printf(out, "%sits owner is unknown\n", indent);
}

void blockage_print_wait(struct buffer *out, const struct blockage *blockage,
			 const struct wait_thread *waiter)
{
	buffer_printf(out, "  waiting for %s%s\n", string(blockage, waiter->lock_name),
		      waiter->deadlock		 ? ", in a deadlock" :
		      waiter->flags & WAIT_TIMED ? ", with a time limit" :
						   "");
	print_owners(out, blockage, waiter, "  ");
}

struct wanted_lock {
	const struct wait_thread *first;
	size_t count;
};

static int by_waiters(const void *left, const void *right)
{
	const struct wanted_lock *a = left, *b = right;

	return COMPARE(b->count, a->count) ?: COMPARE(a->first->tid, b->first->tid);
}

static void print_wanted_locks(struct buffer *out, const struct blockage *b)
{
	SCOPED(idmap_deinit) struct idmap ids = { 0 };
	VEC(struct wanted_lock) locks = { 0 };

	VEC_EACH (thread, &b->locks->threads) {
		if (!thread->lock || thread->deadlock)
			continue;
		struct wanted_lock *lock = IDMAP_ITEM(&ids, &locks, thread->lock);

		*lock = (struct wanted_lock){ lock->first ?: thread, lock->count + 1 };
	}
	VEC_SORT(&locks, by_waiters);
	locks.count = MIN(locks.count, MAX_FINDINGS);
	VEC_EACH (lock, &locks) {
		buffer_printf(out, "%s%s thread%s for %s\n", lock == locks.items ? "\n" : "",
			      units_count(lock->count).text, lock->count > 1 ? "s wait" : " waits",
			      string(b, lock->first->lock_name));
		print_owners(out, b, lock->first, "    ");
	}
	free(locks.items);
}

static void print_awaited(struct buffer *out, const struct blockage *b,
			  const struct await_group *group)
{
	buffer_printf(out, "%s %s%s waiting%s%s", units_count(group->count).text,
		      b->awaits->has_virtual_threads ? "virtual thread" : "async call",
		      group->count > 1 ? "s" : "", group->awaited ? " for " : "",
		      string(b, group->awaited));
}

void blockage_print_findings(struct buffer *out, const struct blockage *b)
{
	const struct wait_thread *finalizer = blockage_finalizer(b);

	for (uint32_t number = 1; b->locks && number <= b->locks->deadlocks; number++)
		print_deadlock(out, b, number);
	if (finalizer) {
		buffer_add_text(out, "\nThe finalizer thread is blocked at ");
		stack_print_place(out, b->profile, finalizer->stack);
		stack_print_call(out, b->profile, finalizer->stack);
		if (b->finalizer->finalizer_queue)
			buffer_printf(out, "; objects that wait for it: %s",
				      units_count(b->finalizer->finalizer_queue).text);
		buffer_add_byte(out, '\n');
	}
	if (b->locks)
		print_wanted_locks(out, b);
	for (size_t i = 0; i < MIN(b->own_awaiting, MAX_FINDINGS); i++) {
		if (b->awaiting.items[i].count == 1)
			break;
		buffer_add_text(out, i ? "" : "\n");
		print_awaited(out, b, &b->awaiting.items[i]);
		buffer_add_text(out, " at ");
		stack_print_place(out, b->profile, b->awaiting.items[i].stack);
		buffer_add_byte(out, '\n');
	}
}

static int by_count(const void *left, const void *right)
{
	const struct await_group *a = left, *b = right;

	return COMPARE(b->count, a->count) ?: COMPARE(a->awaited, b->awaited);
}

/* A method that returns a task without awaiting it is in no chain, so these may matter too. */
static void print_folded(struct buffer *out, const struct blockage *b)
{
	SCOPED(idmap_deinit) struct idmap ids = { 0 };
	VEC(struct await_group) sums = { 0 };
	struct await_group all = { 0 };

	for (size_t i = b->own_awaiting; i < b->awaiting.count; i++) {
		const struct await_group *group = &b->awaiting.items[i];
		struct await_group *sum = IDMAP_ITEM(&ids, &sums, group->awaited);

		sum->awaited = group->awaited;
		sum->count += group->count;
		all.count += group->count;
	}
	VEC_SORT(&sums, by_count);
	buffer_add_byte(out, '\n');
	print_awaited(out, b, &all);
	buffer_add_text(out, " in library code alone");
	for (size_t i = 0; i < MIN(sums.count, MAX_FOLDED_SHOWN); i++)
		buffer_printf(out, "%s %s for %s", i ? "," : ":",
			      units_count(sums.items[i].count).text,
			      sums.items[i].awaited ? string(b, sums.items[i].awaited) :
						      "something unknown");
	buffer_add_text(out, " (--all shows where)\n");
	free(sums.items);
}

void blockage_print_awaiting(struct buffer *out, const struct blockage *b, bool shows_all)
{
	size_t shown = shows_all ? b->awaiting.count : b->own_awaiting;

	for (size_t i = 0; i < shown; i++) {
		buffer_add_byte(out, '\n');
		print_awaited(out, b, &b->awaiting.items[i]);
		buffer_add_text(out, ":\n");
		stack_print_text(out, b->profile, b->awaiting.items[i].stack, b->is_inverted);
	}
	if (shown < b->awaiting.count)
		print_folded(out, b);
}

void blockage_print_wait_json(struct json *json, const struct blockage *blockage,
			      const struct wait_thread *waiter)
{
	size_t count;

	if (!waiter) {
		json_null(json, "lock");
		return;
	}
	const struct lock_owner *owners =
		wait_snapshot_owners(blockage->locks, waiter->lock, &count);

	json_open(json, "lock", '{');
	json_string(json, "name", string(blockage, waiter->lock_name));
	json_bool(json, "timed", waiter->flags & WAIT_TIMED);
	json_bool(json, "owner_inferred", waiter->flags & WAIT_OWNER_INFERRED);
	json_open(json, "owners", '[');
	for (size_t i = 0; i < count; i++)
		json_number(json, NULL, owners[i].tid);
	json_close(json, ']');
	json_close(json, '}');
}

static void print_deadlocks_json(struct json *json, const struct blockage *b)
{
	SCOPED(id_list_deinit) id_list cycle = { 0 };

	json_open(json, "deadlocks", '[');
	for (uint32_t number = 1; number <= b->locks->deadlocks; number++) {
		list_cycle(b, number, &cycle);
		json_open(json, NULL, '[');
		VEC_EACH (index, &cycle)
			json_number(json, NULL, b->locks->threads.items[*index].tid);
		json_close(json, ']');
	}
	json_close(json, ']');
}

static void print_finalizer_json(struct json *json, const struct blockage *b)
{
	const struct wait_thread *thread = blockage_finalizer(b);

	json_open(json, "finalizer", '{');
	json_bool(json, "blocked", thread);
	if (thread) {
		json_number(json, "tid", thread->tid);
		json_number_or_null(json, "queued", b->finalizer->finalizer_queue);
	}
	json_close(json, '}');
}

static void print_awaiting_json(struct json *json, const struct blockage *b)
{
	json_open(json, "awaiting", '[');
	VEC_EACH (group, &b->awaiting) {
		json_open(json, NULL, '{');
		json_number(json, "count", group->count);
		json_string(json, "awaited", group->awaited ? string(b, group->awaited) : NULL);
		stack_print_json(json, b->profile, group->stack, b->is_inverted);
		json_close(json, '}');
	}
	json_close(json, ']');
}

void blockage_print_json(struct json *json, const struct blockage *blockage)
{
	uint64_t pause_ns = 0;

	if (blockage->locks)
		print_deadlocks_json(json, blockage);
	else
		json_null(json, "deadlocks");
	if (blockage->finalizer)
		print_finalizer_json(json, blockage);
	else
		json_null(json, "finalizer");
	if (blockage->awaits)
		print_awaiting_json(json, blockage);
	else
		json_null(json, "awaiting");
	VEC_EACH (snapshot, &blockage->profile->waits)
		pause_ns += snapshot->pause_ns;
	/* A JVM pauses itself for a thread dump, and does not say for how long. */
	if (blockage->awaits && !blockage->awaits->has_virtual_threads)
		json_number(json, "pause_ns", pause_ns);
	else
		json_null(json, "pause_ns");
}
