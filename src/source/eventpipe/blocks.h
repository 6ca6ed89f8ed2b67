/* blocks.h: put together the pieces of a version 4 nettrace stream. */
#pragma once

#include "format/nettrace/framer.h"
#include "model/event.h"

/** The most that a block takes beyond its contents. */
#define BLOCK_OVERHEAD 64

/** Append a block, to a stream of which @written bytes come before those in @out. */
void blocks_add(struct buffer *out, uint64_t written, const struct nettrace_block *block);

/** The contents of an event or metadata block, with compressed rows. All zeroes is an empty one. */
struct row_writer {
	struct buffer bytes;
	uint64_t ticks;
};

/** The most that a row takes beyond its payload. */
#define ROW_OVERHEAD 64

/** The rows of one block have one thread, and consecutive sequence numbers. */
struct new_row {
	uint32_t metadata_id; /* 0 in a metadata block */
	uint32_t sequence;
	uint64_t tid, capture_tid;
	uint64_t ticks; /* not before the last row's */
};

void row_writer_add(struct row_writer *rows, const struct new_row *row, const void *payload,
		    size_t size);

/** Append the rows as a block of @kind, if there are any, and start afresh. */
void row_writer_flush(struct row_writer *rows, enum nettrace_block_kind kind, struct buffer *out,
		      uint64_t written);

/** Append the declaration of @schema under @id. Only strings and 64-bit numbers are described. */
void blocks_describe(struct buffer *payload, uint32_t id, const struct event_schema *schema);
