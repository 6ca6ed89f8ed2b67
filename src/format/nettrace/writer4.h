/* writer4.h: frame the blocks of a version 4 nettrace stream. */
#pragma once

#include "format/nettrace/row_writer.h"
#include "model/event.h"

/** The most that a block takes beyond its contents. */
#define BLOCK_OVERHEAD 64

/** Append a block, to a stream of which @written bytes come before those in @out. */
void v4_add_block(struct buffer *out, uint64_t written, const struct nettrace_block *block);

/** Append the rows as a block of @kind, if there are any, and start afresh. */
void v4_flush_rows(struct row_writer *rows, enum nettrace_block_kind kind, struct buffer *out,
		   uint64_t written);

/** Append the declaration of @schema under @id. Only strings and 64-bit numbers are described. */
void v4_describe(struct buffer *payload, uint32_t id, const struct event_schema *schema);
