/* row_writer.h: the compressed rows of an event or metadata block, in any version of nettrace. */
#pragma once

#include "format/nettrace/rows.h"

/** The most that a row takes beyond its payload. */
#define ROW_OVERHEAD 64

/** All zeroes is an empty block. Emptying ->bytes starts the next. */
struct row_writer {
	struct buffer bytes; /* the block's contents, with its header */
	struct nettrace_row last;
	uint64_t min_ticks, max_ticks;
};

/** A gap in the sequence numbers marks lost events. */
void row_writer_add(struct row_writer *writer, const struct nettrace_row *row);
