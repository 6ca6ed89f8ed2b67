/* chunk.h: one chunk, as far as it is intact: its types, its pools, and the way to its events. */
#pragma once

#include "base/slice.h"
#include "format/jfr/decode.h"
#include "format/jfr/header.h"
#include "format/jfr/store.h"

enum { JFR_RECORD_METADATA, JFR_RECORD_POOLS };

/** Most events have a size and a type below this, so that each takes one byte. */
#define JFR_ONE_BYTE 128

/** A chunk on file is read in steps of this size, and each step's pages are then released. */
#define JFR_STEP_SIZE (4 * MIB)

/** The rough distance between the offsets where a second thread can start reading. */
#define JFR_MARK_GAP (64 * KIB)

/** The events of a type are indexed, which saves a scan, until they are this many and dense. */
#define JFR_FEW 8192

/** No one event can make a total overflow. */
#define JFR_MAX_WEIGHT ((uint64_t)1 << 48)

/** Set the first seven members for each chunk in turn. Types stay while metadata is the same. */
struct jfr_chunk {
	struct jfr_header header;
	const uint8_t *data;
	size_t size; /* less than the header says if the chunk is cut short */
	const struct jfr_store *store;
	uint64_t trace_start_unix_ns;
	uint64_t bytes_after; /* in the file, as far as that is known */
	size_t first_pos; /* the events before it were read in another copy of the chunk */

	struct jfr_types types;
	struct buffer metadata; /* that ->types came from */
	size_t pools_size;
	size_t events_end; /* the records before it are whole */
	VEC(size_t) firsts; /* where the events are that came before their type was ->is_dense */
	bool has_all_firsts;
	VEC(size_t) marks; /* where a record begins, after each JFR_MARK_GAP */
	size_t relaxed_pos;
	double ns_per_tick;
	int64_t start_ns; /* since the trace began */

	/* The first damage. */
	const char *problem, *problem_place;
	size_t problem_pos;
};

void jfr_chunk_deinit(struct jfr_chunk *chunk);

/** Read the metadata. Returns false if there are no types to go by, this chunk's or earlier. */
bool jfr_chunk_load_types(struct jfr_chunk *chunk);

/** Whether a whole record of @type_id begins at @pos. */
bool jfr_chunk_has_record(const struct jfr_chunk *chunk, uint64_t pos, uint64_t type_id);

/** What follows the start time and duration of the record at @pos. */
struct cursor jfr_chunk_body(const struct jfr_chunk *chunk, size_t pos);

/** Where a record begins that is not far beyond @pos; or ->events_end. */
size_t jfr_chunk_mark_after(const struct jfr_chunk *chunk, size_t pos);

/** Keep the failure of @c, if it has one, as damage in @place. Returns whether it has. */
bool jfr_chunk_damaged(struct jfr_chunk *chunk, const struct cursor *c, const char *place);

/** Tell that reading has come to @pos. */
static ALWAYS_INLINE void jfr_chunk_reached(struct jfr_chunk *chunk, size_t pos)
{
	if (UNLIKELY(pos - chunk->relaxed_pos > JFR_STEP_SIZE)) {
		jfr_store_relax(chunk->store);
		chunk->relaxed_pos = pos;
	}
}

static ALWAYS_INLINE struct cursor jfr_chunk_cursor(const struct jfr_chunk *chunk, uint64_t pos)
{
	return (struct cursor){ .data = chunk->data,
				.size = chunk->size,
				.pos = MIN(pos, chunk->size) };
}

struct jfr_record {
	struct cursor c; /* at its fields. It reaches to the chunk's end, which is faster */
	uint64_t type_id;
	size_t end;
};

/** The record at @pos. If that is not whole, its cursor has failed, and it ends the chunk. */
static ALWAYS_INLINE struct jfr_record jfr_chunk_record(const struct jfr_chunk *chunk, size_t pos)
{
	struct jfr_record record = { .c = jfr_chunk_cursor(chunk, pos) };
	uint64_t size = jfr_integer(&record.c);

	record.type_id = jfr_integer(&record.c);
	record.end = pos + size;
	if (UNLIKELY(record.c.problem || size > chunk->size - pos || record.end < record.c.pos)) {
		record.c = jfr_chunk_cursor(chunk, pos);
		cursor_fail(&record.c, "its size is impossible");
		record.end = chunk->size;
	}
	return record;
}

/** A length of time in @ticks, which are signed. It saturates at some 146 years. */
static ALWAYS_INLINE int64_t jfr_chunk_span_ns(const struct jfr_chunk *chunk, uint64_t ticks)
{
	double ns = (double)(int64_t)ticks * chunk->ns_per_tick;

	if (chunk->header.ticks_per_s == NS_PER_S && ticks + (1ULL << 61) < 1ULL << 62)
		return (int64_t)ticks;
	return (int64_t)MAX(MIN(ns, 0x1p62), -0x1p62);
}

/** The time since the trace began; 0 for what came before. */
static ALWAYS_INLINE uint64_t jfr_chunk_time_ns(const struct jfr_chunk *chunk, uint64_t ticks)
{
	int64_t ns = chunk->start_ns + jfr_chunk_span_ns(chunk, ticks - chunk->header.start_ticks);

	return (uint64_t)MAX(ns, 0);
}

/** The constant @key of @type, or NULL. */
static ALWAYS_INLINE struct jfr_constant *jfr_constant(const struct jfr_type *type, uint64_t key)
{
	return IDMAP_LOOKUP(&type->keys, &type->constants, key);
}

/** Read @constant, which is a struct of @type. */
void jfr_constant_row(const struct jfr_chunk *chunk, const struct jfr_type *type,
		      const struct jfr_constant *constant, struct jfr_row *row);

/**
 * Append @limit units of the text of @field, of which a row has @value. It may be a string, or a
 * type that stands for one, in place or in a pool. Returns false if it is null, missing or no text.
 */
bool jfr_field_text(const struct jfr_chunk *chunk, const struct jfr_field *field, uint64_t value,
		    size_t limit, struct buffer *out);

/** Replace @out with the text of the field @name of @row, which is of @type; or with "". */
struct slice jfr_row_text(const struct jfr_chunk *chunk, const struct jfr_type *type,
			  const struct jfr_row *row, const char *name, struct buffer *out);
