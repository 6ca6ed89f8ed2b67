/*
 * splice.h: copy a session's stream block by block, and merge in other events so that the result
 * is one valid trace, however the session ends.
 *
 * Merged events go in blocks of their own, under a capturing thread and type ids that the runtime
 * never uses. Each is held until the stream reaches its time; one that comes late is stamped with
 * the time reached, since the stream has promised that nothing earlier will follow.
 */
#pragma once

#include "base/cursor.h"
#include "base/idmap.h"
#include "base/spool.h"
#include "format/nettrace/writer4.h"

struct spliced_event {
	uint64_t ticks, order;
	uint32_t metadata_id, size, stack_size;
	void *payload; /* its stack follows it */
};

/** Zero it, then set ->max_size if there is one. */
struct splice {
	uint64_t max_size; /* never exceeded; 0 for no limit */
	bool is_full; /* the session's blocks no longer fit */
	uint64_t dropped; /* merged events that did not fit */

	struct buffer out; /* the owner writes this, then calls splice_taken() */
	uint64_t written;

	bool has_events;
	uint64_t reached_ticks, own_ticks;
	uint32_t sequence;
	uint64_t event_count;
	VEC(struct spliced_event) waiting;
	struct idmap schemas;
	struct row_writer declarations, rows;
	struct buffer stacks; /* a block of those in ->rows */
	struct idmap stack_hashes;
	uint32_t earlier_stacks;
	struct spool closing; /* events for the end of a trace that gets no rundown */
};

void splice_deinit(struct splice *splice);

/** Copy a block of the session. Of a partial one, the whole events are kept. */
void splice_block(struct splice *splice, const struct nettrace_block *block,
		  const struct nettrace_header *header);

/** Merge in an event. A time of 0 stands for the trace's start. */
void splice_event(struct splice *splice, const struct event_schema *schema, uint64_t ticks,
		  const void *payload, size_t size);

/** The same, with @depth @addresses as its stack. */
void splice_event_with_stack(struct splice *splice, const struct event_schema *schema,
			     uint64_t ticks, struct cursor payload, const uint64_t *addresses,
			     size_t depth);

/** Keep an event for splice_finish(). */
void splice_keep(struct splice *splice, const struct event_schema *schema, const void *payload,
		 size_t size);

/** The session's stream has been silent, and has nothing more to send from before @ticks. */
void splice_advance(struct splice *splice, uint64_t ticks);

/** Move to ->out the merged events whose time has come. */
void splice_flush(struct splice *splice);

/** End the trace; with the kept events if @with_kept. */
void splice_finish(struct splice *splice, bool with_kept);

static inline void splice_taken(struct splice *splice)
{
	splice->written += splice->out.size;
	splice->out.size = 0;
}
