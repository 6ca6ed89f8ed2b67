/* rows.h: step through the rows of an event or metadata block. This is the reader's inner loop. */
#pragma once

#include "base/cursor.h"
#include "format/nettrace/framer.h"

#define NETTRACE_ROWS_HEADER_SIZE 20
#define NETTRACE_ROWS_COMPRESSED 1

/* What a compressed row carries; the rest is as in the row before. */
enum nettrace_row_flag {
	ROW_METADATA = 1 << 0,
	ROW_CAPTURE = 1 << 1, /* sequence number, capturing thread and processor */
	ROW_THREAD = 1 << 2,
	ROW_STACK = 1 << 3,
	ROW_ACTIVITY = 1 << 4,
	ROW_LABELS = 1 << 4, /* version 6 has this in place of both activities */
	ROW_RELATED_ACTIVITY = 1 << 5,
	ROW_SORTED = 1 << 6,
	ROW_PAYLOAD_SIZE = 1 << 7,
};

struct nettrace_row {
	uint32_t metadata_id, sequence, stack_id, payload_size;
	uint64_t tid, capture_tid; /* in version 6, indexes of the thread table */
	uint64_t ticks;
	const uint8_t *payload;
	const uint8_t *activity, *related_activity; /* 16 bytes each, or NULL */
	bool is_sorted; /* no later row has an earlier time */
};

struct nettrace_rows {
	struct cursor c;
	bool is_compressed;
	uint64_t min_ticks, max_ticks;
	size_t start; /* of the current row; after the last, of what is not a whole row */
	struct nettrace_row row;
};

static ALWAYS_INLINE struct nettrace_rows nettrace_rows_begin(const struct nettrace_block *block)
{
	struct nettrace_rows rows = { .c = cursor_over(block->data, block->size) };
	size_t header_size = cursor_u16(&rows.c);

	rows.is_compressed = cursor_u16(&rows.c) & NETTRACE_ROWS_COMPRESSED;
	rows.min_ticks = cursor_u64(&rows.c);
	rows.max_ticks = cursor_u64(&rows.c);
	if (header_size < NETTRACE_ROWS_HEADER_SIZE)
		cursor_fail(&rows.c, "the block's header is too short");
	cursor_bytes(&rows.c, header_size - NETTRACE_ROWS_HEADER_SIZE);
	return rows;
}

static ALWAYS_INLINE void nettrace_row_compressed(struct cursor *c, struct nettrace_row *row,
						  bool is_v6)
{
	uint8_t flags = cursor_u8(c);

	if (flags & ROW_METADATA)
		row->metadata_id = (uint32_t)cursor_varint(c);
	if (flags & ROW_CAPTURE) {
		row->sequence += (uint32_t)cursor_varint(c);
		row->capture_tid = cursor_varint(c);
		cursor_varint(c); /* processor */
	}
	row->sequence += is_v6 || row->metadata_id != 0;
	if (flags & ROW_THREAD)
		row->tid = cursor_varint(c);
	if (flags & ROW_STACK)
		row->stack_id = (uint32_t)cursor_varint(c);
	row->ticks += cursor_varint(c); /* wraps where time goes back */
	if (is_v6 && flags & ROW_LABELS)
		cursor_varint(c);
	if (!is_v6 && flags & ROW_ACTIVITY)
		row->activity = cursor_bytes(c, 16);
	if (!is_v6 && flags & ROW_RELATED_ACTIVITY)
		row->related_activity = cursor_bytes(c, 16);
	row->is_sorted = flags & ROW_SORTED;
	if (flags & ROW_PAYLOAD_SIZE)
		row->payload_size = (uint32_t)cursor_varint(c);
	row->payload = cursor_bytes(c, row->payload_size);
}

static ALWAYS_INLINE void nettrace_row_plain(struct cursor *c, struct nettrace_row *row, bool is_v6)
{
	cursor_u32(c); /* the row's size, which the payload's implies */
	uint32_t id_and_flag = cursor_u32(c);

	row->metadata_id = id_and_flag & INT32_MAX;
	row->is_sorted = id_and_flag >> 31;
	row->sequence = cursor_u32(c);
	row->tid = cursor_u64(c);
	row->capture_tid = cursor_u64(c);
	cursor_u32(c); /* processor */
	row->stack_id = cursor_u32(c);
	row->ticks = cursor_u64(c);
	if (is_v6) {
		cursor_u32(c); /* labels */
	} else {
		row->activity = cursor_bytes(c, 16);
		row->related_activity = cursor_bytes(c, 16);
	}
	row->payload_size = cursor_u32(c);
	row->payload = cursor_bytes(c, row->payload_size);
	if (!is_v6)
		cursor_bytes(c, MIN(-c->pos & 3, cursor_left(c)));
}

/**
 * Load the next row. At the block's end or at damage, return false; ->c.problem tells which.
 * With a constant @is_v6, each version gets a loop of its own.
 */
static ALWAYS_INLINE bool nettrace_rows_step(struct nettrace_rows *rows, bool is_v6)
{
	if (UNLIKELY(rows->c.problem))
		return false;
	rows->start = rows->c.pos;
	if (!cursor_left(&rows->c))
		return false;
	if (LIKELY(rows->is_compressed))
		nettrace_row_compressed(&rows->c, &rows->row, is_v6);
	else
		nettrace_row_plain(&rows->c, &rows->row, is_v6);
	return !rows->c.problem;
}

/** nettrace_rows_step() for versions 4 and 5. */
static ALWAYS_INLINE bool nettrace_rows_next(struct nettrace_rows *rows)
{
	return nettrace_rows_step(rows, false);
}

#define NETTRACE_CONTEXT_SIZE 32

/** Store the activity and the related one, and return their size without those that are zero. */
static inline uint32_t nettrace_row_context(const struct nettrace_row *row,
					    uint8_t context[NETTRACE_CONTEXT_SIZE])
{
	static const uint8_t none[16];

	if (!row->activity && !row->related_activity)
		return 0;
	memcpy(context, row->activity ?: none, 16);
	memcpy(context + 16, row->related_activity ?: none, 16);
	return memcmp(context + 16, none, 16) ? 32 : memcmp(context, none, 16) ? 16 : 0;
}

/*
 * A varint of up to five bytes, which are known to be there. Returns its end; NULL if it is longer.
 */
static ALWAYS_INLINE const uint8_t *nettrace_short_varint(const uint8_t *at, uint64_t *value_out)
{
	uint64_t value = 0;

#pragma GCC unroll 5
	for (int i = 0; i < 5; i++) {
		value |= (uint64_t)(at[i] & 0x7f) << (7 * i);
		if (at[i] < 0x80) {
			*value_out = value;
			return at + i + 1;
		}
	}
	return NULL;
}

/** The most that nettrace_row_repeat() reads before a payload. */
#define NETTRACE_REPEAT_SIZE 16

/** What a repeated row changes. */
struct nettrace_repeat {
	uint64_t tid, stack_id, ticks;
};

/**
 * Nearly every sample is a compressed row that differs from the one before only in its thread,
 * stack and time. If the row at @at is such a one, update @row and return its payload; else NULL.
 */
static ALWAYS_INLINE const uint8_t *nettrace_row_repeat(const uint8_t *at,
							struct nettrace_repeat *row)
{
	uint8_t flags = *at++;
	uint64_t ticks;

	if (UNLIKELY(flags & ~(ROW_THREAD | ROW_STACK)))
		return NULL;
	if (LIKELY(flags & ROW_THREAD) && !(at = nettrace_short_varint(at, &row->tid)))
		return NULL;
	if (LIKELY(flags & ROW_STACK) && !(at = nettrace_short_varint(at, &row->stack_id)))
		return NULL;
	if (!(at = nettrace_short_varint(at, &ticks)))
		return NULL;
	row->ticks += ticks;
	return at;
}
