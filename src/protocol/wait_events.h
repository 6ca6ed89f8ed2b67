/* wait_events.h: the payloads of the events that a struct wait_snapshot is stored as. */
#pragma once

#include "protocol/own_events.h"

/** Each replaces @payload. Threads and stacks are the events' own. */
void wait_event_thread(struct buffer *payload, const struct wait_thread *thread,
		       const struct strtab *strings);
void wait_event_owner(struct buffer *payload, const struct lock_owner *owner);
void wait_event_awaiting(struct buffer *payload, const struct await_group *group,
			 const struct strtab *strings);

/** It follows its parts, so that one which is cut short does not count. */
void wait_event_snapshot(struct buffer *payload, const struct wait_snapshot *snapshot,
			 uint64_t start_ns, const struct strtab *strings);
