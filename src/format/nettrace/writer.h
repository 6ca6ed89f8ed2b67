/* writer.h: write a nettrace file of version 6, block by block. */
#pragma once

#include "base/idmap.h"
#include "format/nettrace/row_writer.h"
#include "model/event.h"

/** The index of the thread that stands for the recorder, and that numbers all events. */
#define RECORDER_THREAD 1

struct v6_header {
	uint64_t start_ns; /* CLOCK_MONOTONIC, as all times here are */
	uint64_t pid, interval_ns;
};

struct v6_writer {
	struct buffer out; /* whole blocks, for the owner to take */

	struct buffer types, threads, stacks, removals; /* what the next blocks will hold */
	struct row_writer rows;
	uint32_t type_count, new_stacks;
	uint64_t thread_count;
	struct idmap stack_hashes; /* since the last sequence point */

	uint32_t sequence, lost;
	uint64_t time_ns; /* of the latest event so far */
};

void v6_writer_init(struct v6_writer *writer, const struct v6_header *header);
void v6_writer_deinit(struct v6_writer *writer);

/* These three return what events refer to. */
uint32_t v6_add_type(struct v6_writer *writer, const struct event_schema *schema);
uint64_t v6_add_thread(struct v6_writer *writer, uint64_t pid, uint64_t tid, const char *name);
/** @addresses are leaf first. The id holds until the next flush. */
uint32_t v6_add_stack(struct v6_writer *writer, const uint64_t *addresses, size_t count);

void v6_remove_thread(struct v6_writer *writer, uint64_t thread);

/** An event that is older than the one before gets that one's time. @stack may be 0. */
void v6_add_event(struct v6_writer *writer, uint32_t type, uint64_t thread, uint32_t stack,
		  uint64_t time_ns, const struct buffer *payload);

/** The same for one whose time must be kept, even if the file has passed it. */
void v6_add_dated_event(struct v6_writer *writer, uint32_t type, uint64_t thread, uint32_t stack,
			uint64_t time_ns, const void *payload, size_t size);

/** How many bytes ->out would hold after v6_finish(), at most. */
size_t v6_pending_size(const struct v6_writer *writer);

/** Move all that was added to ->out. */
void v6_flush(struct v6_writer *writer);
void v6_finish(struct v6_writer *writer);
