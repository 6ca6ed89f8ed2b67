#include "source/eventpipe/splice.h"

#include "format/nettrace/rows.h"

#include <xxhash.h>

/* The runtime numbers its event types from 1, and Linux has no thread ids above 2^22. */
#define FIRST_METADATA_ID (1U << 24)
#define FIRST_STACK_ID (1U << 30)
#define CAPTURE_TID 0x7ffffff0

#define BLOCK_SIZE (96 * KIB)

/* Under a size limit: the room kept for declarations, the last words and the end of the trace. */
#define TAIL_SIZE (4 * KIB)

struct kept_header {
	uint32_t metadata_id, size;
};

void splice_deinit(struct splice *splice)
{
	VEC_EACH (event, &splice->waiting)
		free(event->payload);
	free(splice->waiting.items);
	idmap_deinit(&splice->schemas);
	buffer_deinit(&splice->out);
	buffer_deinit(&splice->declarations.bytes);
	buffer_deinit(&splice->rows.bytes);
	buffer_deinit(&splice->stacks);
	idmap_deinit(&splice->stack_hashes);
	spool_deinit(&splice->closing);
}

/* The bytes that may still be added while leaving @reserve. */
static uint64_t room(const struct splice *s, uint64_t reserve)
{
	uint64_t used = s->written + s->out.size + s->declarations.bytes.size + s->rows.bytes.size +
			s->stacks.size + reserve + TAIL_SIZE;

	return s->max_size ? s->max_size - MIN(used, s->max_size) : UINT64_MAX;
}

static uint32_t declare(struct splice *s, const struct event_schema *schema)
{
	size_t known = s->schemas.keys.count;
	uint32_t index = idmap_intern(
		&s->schemas, XXH3_64bits_withSeed(schema->provider, strlen(schema->provider),
						  idmap_pair(schema->id, schema->version)));

	if (index == known) {
		SCOPED(buffer_deinit) struct buffer payload = { 0 };

		v4_describe(&payload, FIRST_METADATA_ID + index, schema);
		row_writer_add(&s->declarations,
			       &(struct nettrace_row){ .payload = (void *)payload.data,
						       .payload_size = (uint32_t)payload.size });
	}
	return FIRST_METADATA_ID + index;
}

static uint32_t add_stack(struct splice *s, const void *addresses, uint32_t size)
{
	size_t known = s->stack_hashes.keys.count;
	uint32_t index = idmap_intern(&s->stack_hashes, XXH3_64bits(addresses, size));

	if (!known) {
		buffer_add_le(&s->stacks, FIRST_STACK_ID + s->earlier_stacks, 4);
		buffer_add_le(&s->stacks, 0, 4); /* their number */
	}
	if (index == known) {
		buffer_add_le(&s->stacks, size, 4);
		buffer_add(&s->stacks, addresses, size);
	}
	return FIRST_STACK_ID + s->earlier_stacks + index;
}

static void flush_stacks(struct splice *s)
{
	uint32_t count = (uint32_t)s->stack_hashes.keys.count;

	if (!count)
		return;
	memcpy(s->stacks.data + sizeof(uint32_t), &count, sizeof(count));
	v4_add_block(&s->out, s->written,
		     &(struct nettrace_block){ NETTRACE_STACKS, 2, (uint8_t *)s->stacks.data,
					       s->stacks.size });
	s->earlier_stacks += count;
	s->stacks.size = 0;
	idmap_deinit(&s->stack_hashes);
}

static void flush_rows(struct splice *s)
{
	flush_stacks(s);
	v4_flush_rows(&s->declarations, NETTRACE_METADATA, &s->out, s->written);
	v4_flush_rows(&s->rows, NETTRACE_EVENTS, &s->out, s->written);
}

static void write_event(struct splice *s, uint32_t metadata_id, uint64_t ticks, const void *payload,
			size_t size, uint32_t stack_size)
{
	/* The names that come before the first sample may take half of a limited file. */
	if (room(s, s->has_events ? 0 : s->max_size / 2) < size + stack_size + ROW_OVERHEAD) {
		s->dropped++;
		return;
	}
	uint32_t stack_id = stack_size ? add_stack(s, (const char *)payload + size, stack_size) : 0;

	s->own_ticks = MAX(ticks, MAX(s->own_ticks, s->reached_ticks));
	row_writer_add(&s->rows, &(struct nettrace_row){ .metadata_id = metadata_id,
							 .sequence = ++s->sequence,
							 .stack_id = stack_id,
							 .capture_tid = CAPTURE_TID,
							 .tid = CAPTURE_TID,
							 .ticks = s->own_ticks,
							 .payload = payload,
							 .payload_size = (uint32_t)size });
	if (s->rows.bytes.size >= BLOCK_SIZE)
		flush_rows(s);
}

static int by_time(const void *left, const void *right)
{
	const struct spliced_event *a = left, *b = right;

	return COMPARE(a->ticks, b->ticks) ?: COMPARE(a->order, b->order);
}

static void write_events_until(struct splice *s, uint64_t ticks)
{
	size_t done = 0;

	VEC_SORT(&s->waiting, by_time);
	for (; done < s->waiting.count && s->waiting.items[done].ticks <= ticks; done++) {
		struct spliced_event *event = &s->waiting.items[done];

		write_event(s, event->metadata_id, event->ticks, event->payload, event->size,
			    event->stack_size);
		free(event->payload);
	}
	VEC_SHIFT(&s->waiting, done);
	flush_rows(s);
}

void splice_advance(struct splice *splice, uint64_t ticks)
{
	splice->reached_ticks = MAX(splice->reached_ticks, ticks);
	splice->has_events = true;
	splice->is_full |= room(splice, splice->max_size / 50) == 0;
}

void splice_flush(struct splice *splice)
{
	if (splice->reached_ticks)
		write_events_until(splice, splice->reached_ticks);
}

/* The size of the whole rows in the first @size bytes of @block; 0 if there are none. */
static size_t whole_rows(struct nettrace_block block, size_t size)
{
	block.size = MIN(block.size, size);
	struct nettrace_rows rows = nettrace_rows_begin(&block);
	bool any = false;

	while (nettrace_rows_next(&rows))
		any = true;
	return any ? rows.start : 0;
}

static uint64_t time_reached_by(const struct nettrace_block *block)
{
	struct cursor c = cursor_over(block->data, block->size);

	if (block->kind == NETTRACE_EVENTS)
		return nettrace_rows_begin(block).max_ticks;
	return block->kind == NETTRACE_SEQUENCE_POINT ? cursor_u64(&c) : 0;
}

void splice_block(struct splice *splice, const struct nettrace_block *block,
		  const struct nettrace_header *header)
{
	struct nettrace_block copy = *block;
	uint64_t ticks = time_reached_by(block);

	if (block->kind == NETTRACE_HEADER) {
		splice->reached_ticks = header->start_ticks + 1;
		v4_add_block(&splice->out, splice->written, block);
		return;
	}
	if (splice->is_full || block->kind == NETTRACE_OTHER)
		return;
	write_events_until(splice, MAX(ticks, splice->reached_ticks));
	splice->has_events = true;

	/* Names that lag behind the samples need a little room, and the kept ones theirs. */
	uint64_t left = room(splice, MIN(splice->closing.size, splice->max_size / 4) +
					     splice->max_size / 50 + BLOCK_OVERHEAD);
	splice->is_full = block->size > left;
	if (splice->is_full || block->is_partial)
		copy.size = block->kind == NETTRACE_EVENTS ? whole_rows(copy, left) : 0;
	if (copy.size)
		v4_add_block(&splice->out, splice->written, &copy);
	splice->reached_ticks = MAX(splice->reached_ticks, ticks);
}

void splice_event_with_stack(struct splice *splice, const struct event_schema *schema,
			     uint64_t ticks, struct cursor payload, const uint64_t *addresses,
			     size_t depth)
{
	struct buffer copy = { 0 };

	buffer_reserve(&copy, payload.size + depth * sizeof(*addresses));
	buffer_add(&copy, payload.data, payload.size);
	buffer_add(&copy, addresses, depth * sizeof(*addresses));
	VEC_PUSH(&splice->waiting,
		 (struct spliced_event){ ticks, splice->event_count++, declare(splice, schema),
					 (uint32_t)payload.size,
					 (uint32_t)(copy.size - payload.size), copy.data });
}

void splice_event(struct splice *splice, const struct event_schema *schema, uint64_t ticks,
		  const void *payload, size_t size)
{
	splice_event_with_stack(splice, schema, ticks, cursor_over(payload, size), NULL, 0);
}

void splice_keep(struct splice *splice, const struct event_schema *schema, const void *payload,
		 size_t size)
{
	struct kept_header header = { declare(splice, schema), (uint32_t)size };
	uint64_t offset = spool_reserve(&splice->closing, sizeof(header) + size);

	spool_write(&splice->closing, offset, &header, sizeof(header));
	spool_write(&splice->closing, offset + sizeof(header), payload, size);
}

static void write_kept(struct splice *s)
{
	SCOPED(buffer_deinit) struct buffer payload = { 0 };
	uint64_t dropped = s->dropped;

	for (uint64_t offset = 0; offset < s->closing.size;) {
		struct kept_header header;

		spool_read(&s->closing, offset, &header, sizeof(header));
		spool_read(&s->closing, offset + sizeof(header),
			   buffer_reserve(&payload, header.size), header.size);
		if (s->closing.os_errno)
			break;
		write_event(s, header.metadata_id, s->own_ticks + 1, payload.data, header.size, 0);
		offset += sizeof(header) + header.size;
	}
	s->dropped = dropped; /* these only repeat the early names */
	flush_rows(s);
}

void splice_finish(struct splice *splice, bool with_kept)
{
	uint64_t sequence_point[2] = { 0 }; /* a time, and no threads */

	splice->has_events = true;
	write_events_until(splice, UINT64_MAX);
	if (with_kept)
		write_kept(splice);
	sequence_point[0] = MAX(splice->own_ticks, splice->reached_ticks) + 1;
	v4_add_block(&splice->out, splice->written,
		     &(struct nettrace_block){ NETTRACE_SEQUENCE_POINT, 2,
					       (uint8_t *)sequence_point, 12 });
	buffer_add_byte(&splice->out, NETTRACE_TAG_NULL);
}
