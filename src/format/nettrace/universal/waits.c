#include "format/nettrace/universal/waits.h"

#include "model/deadlocks.h"
#include "model/filter.h"
#include "protocol/own_events.h"
#include "runtime/purposes.h"

#define MAX_SNAPSHOTS 64
#define MAX_ITEMS 200000 /* of each list of a snapshot */

void universal_waits_deinit(struct universal_waits *waits)
{
	wait_snapshot_deinit(&waits->open);
	wait_snapshots_deinit(&waits->whole);
	lock_holdings_deinit(&waits->holdings);
	*waits = (struct universal_waits){ 0 };
}

static uint64_t read_count(struct cursor *c)
{
	uint64_t count = cursor_varint(c);

	return MIN(count, RECORD_MAX_VALUE / MAX_ITEMS);
}

static void close_snapshot(struct universal_waits *w, struct profile *profile, struct cursor *c)
{
	struct wait_snapshot snapshot = w->open;
	uint64_t *times[] = { &snapshot.time_ns, &snapshot.pause_ns };

	w->open = (struct wait_snapshot){ 0 };
	for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
		*times[i] = cursor_varint(c);
		*times[i] = MIN(*times[i], RECORD_MAX_VALUE);
	}
	snapshot.parts = (unsigned)cursor_varint(c);
	snapshot.finalizer_queue = read_count(c);
	bool is_brief = !snapshot.parts;

	for (enum wait_part part = 0; part < WAIT_PARTS; part++) {
		snapshot.gaps[part] = own_event_string(c, profile);
		is_brief &= !snapshot.gaps[part];
	}
	VEC_EACH (thread, &snapshot.threads) {
		uint32_t id = profile_thread(profile, thread->tid);

		thread->name = profile->threads.items[id].name;
	}
	wait_snapshot_finish(&snapshot);
	if (filter_keeps_time(profile, snapshot.time_ns))
		lock_holdings_add_snapshot(&w->holdings, &snapshot);
	if (c->problem || is_brief || w->whole.count == MAX_SNAPSHOTS)
		wait_snapshot_deinit(&snapshot);
	else
		VEC_PUSH(&w->whole, snapshot);
}

void universal_waits_take(struct universal_waits *waits, struct profile *profile,
			  const struct event *event, uint32_t stack)
{
	struct cursor c = cursor_over(event->payload, event->payload_size);
	struct wait_snapshot *open = &waits->open;
	uint32_t id = event->schema->id;

	if (id == OWN_WAIT_THREAD && open->threads.count < MAX_ITEMS) {
		struct wait_thread thread = { event->tid, .stack = stack };

		thread.lock = cursor_varint(&c);
		thread.flags = (uint32_t)cursor_varint(&c);
		thread.switches = cursor_varint(&c);
		thread.lock_name = own_event_string(&c, profile);
		VEC_PUSH(&open->threads, thread);
	} else if (id == OWN_LOCK_OWNER && open->owners.count < MAX_ITEMS) {
		uint64_t lock = cursor_varint(&c);

		if (lock)
			VEC_PUSH(&open->owners, (struct lock_owner){ lock, cursor_varint(&c) });
	} else if (id == OWN_AWAITING && open->awaiting.count < MAX_ITEMS) {
		struct await_group group = { stack, .count = read_count(&c) };

		group.lasting = read_count(&c);
		group.awaited = own_event_string(&c, profile);
		VEC_PUSH(&open->awaiting, group);
	} else if (id == OWN_WAIT_SNAPSHOT) {
		close_snapshot(waits, profile, &c);
	}
}

static uint32_t name(const uint32_t *named, uint32_t stack)
{
	return stack ? named[stack - 1] : STACK_EMPTY;
}

void universal_waits_publish(struct universal_waits *waits, struct profile *profile,
			     const uint32_t *named)
{
	VEC_EACH (snapshot, &waits->whole) {
		VEC_EACH (thread, &snapshot->threads)
			thread->stack = name(named, thread->stack);
		VEC_EACH (group, &snapshot->awaiting)
			group->stack = name(named, group->stack);
		VEC_PUSH(&profile->waits, *snapshot);
	}
	VEC_EACH (holding, &waits->holdings.list) {
		holding->waiter_stack = name(named, holding->waiter_stack);
		holding->owner_stack = name(named, holding->owner_stack);
		lock_holdings_add(&profile->holdings, *holding);
	}
	if (waits->whole.count)
		waits_record_deadlocks(profile, runtime_purpose_of);
	waits->whole.count = 0;
	universal_waits_deinit(waits);
}
