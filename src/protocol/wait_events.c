#include "protocol/wait_events.h"

void wait_event_thread(struct buffer *payload, const struct wait_thread *thread,
		       const struct strtab *strings)
{
	payload->size = 0;
	buffer_add_varint(payload, thread->lock);
	buffer_add_varint(payload, thread->flags);
	buffer_add_varint(payload, thread->switches);
	own_event_add_text(payload, strtab_get(strings, thread->lock_name));
}

void wait_event_owner(struct buffer *payload, const struct lock_owner *owner)
{
	payload->size = 0;
	buffer_add_varint(payload, owner->lock);
	buffer_add_varint(payload, owner->tid);
}

void wait_event_awaiting(struct buffer *payload, const struct await_group *group,
			 const struct strtab *strings)
{
	payload->size = 0;
	buffer_add_varint(payload, group->count);
	buffer_add_varint(payload, group->lasting);
	own_event_add_text(payload, strtab_get(strings, group->awaited));
}

void wait_event_snapshot(struct buffer *payload, const struct wait_snapshot *snapshot,
			 uint64_t start_ns, const struct strtab *strings)
{
	payload->size = 0;
	buffer_add_varint(payload, MAX(snapshot->time_ns, start_ns) - start_ns);
	buffer_add_varint(payload, snapshot->pause_ns);
	buffer_add_varint(payload, snapshot->parts);
	buffer_add_varint(payload, snapshot->finalizer_queue);
	for (enum wait_part part = 0; part < WAIT_PARTS; part++)
		own_event_add_text(payload, strtab_get(strings, snapshot->gaps[part]));
}
