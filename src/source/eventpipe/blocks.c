#include "source/eventpipe/blocks.h"

#include "base/text.h"
#include "format/nettrace/rows.h"

#define BLOCK_VERSION 2
#define MAX_TICKS_OFFSET 12
#define TYPE_CODE_UINT64 12
#define TYPE_CODE_STRING 18

void blocks_add(struct buffer *out, uint64_t written, const struct nettrace_block *block)
{
	const char *name = nettrace_block_names[block->kind];
	bool is_header = block->kind == NETTRACE_HEADER;

	if (is_header)
		buffer_add(out, NETTRACE_PREAMBLE, sizeof(NETTRACE_PREAMBLE) - 1);
	buffer_add(out, (uint8_t[]){ NETTRACE_TAG_BEGIN, NETTRACE_TAG_BEGIN, NETTRACE_TAG_NULL },
		   3);
	buffer_add_le(out, block->version, 4);
	buffer_add_le(out, is_header ? 4 : BLOCK_VERSION, 4); /* the oldest reader */
	buffer_add_le(out, strlen(name), 4);
	buffer_add_text(out, name);
	buffer_add_byte(out, NETTRACE_TAG_END);
	if (!is_header) {
		buffer_add_le(out, block->size, 4);
		buffer_add_le(out, 0, -(written + out->size) & 3);
	}
	buffer_add(out, block->data, block->size);
	buffer_add_byte(out, NETTRACE_TAG_END);
}

void row_writer_add(struct row_writer *rows, const struct new_row *row, const void *payload,
		    size_t size)
{
	struct buffer *out = &rows->bytes;
	bool is_first = !out->size;
	bool starts_thread = is_first && row->metadata_id;

	if (is_first) {
		buffer_add_le(out, NETTRACE_ROWS_HEADER_SIZE, 2);
		buffer_add_le(out, NETTRACE_ROWS_COMPRESSED, 2);
		buffer_add_le(out, row->ticks, 8);
		buffer_add_le(out, row->ticks, 8);
		rows->ticks = 0;
	}
	memcpy(out->data + MAX_TICKS_OFFSET, &row->ticks, sizeof(row->ticks));
	buffer_add_byte(out, ROW_METADATA | ROW_PAYLOAD_SIZE |
				     (starts_thread ? ROW_CAPTURE | ROW_THREAD : 0));
	buffer_add_varint(out, row->metadata_id);
	if (starts_thread) {
		buffer_add_varint(out, row->sequence - 1);
		buffer_add_varint(out, row->capture_tid);
		buffer_add_varint(out, UINT32_MAX); /* no processor */
		buffer_add_varint(out, row->tid);
	}
	buffer_add_varint(out, row->ticks - rows->ticks);
	buffer_add_varint(out, size);
	buffer_add(out, payload, size);
	rows->ticks = row->ticks;
}

void row_writer_flush(struct row_writer *rows, enum nettrace_block_kind kind, struct buffer *out,
		      uint64_t written)
{
	if (rows->bytes.size)
		blocks_add(out, written,
			   &(struct nettrace_block){ kind, BLOCK_VERSION,
						     (uint8_t *)rows->bytes.data,
						     rows->bytes.size });
	rows->bytes.size = 0;
}

void blocks_describe(struct buffer *payload, uint32_t id, const struct event_schema *schema)
{
	buffer_add_le(payload, id, 4);
	text_to_utf16z(payload, schema->provider);
	buffer_add_le(payload, schema->id, 4);
	text_to_utf16z(payload, schema->name);
	buffer_add_le(payload, schema->keywords, 8);
	buffer_add_le(payload, schema->version, 4);
	buffer_add_le(payload, schema->level, 4);
	buffer_add_le(payload, schema->payload.child_count, 4);
	for (size_t i = 0; i < schema->payload.child_count; i++) {
		const struct field *field = &schema->payload.children[i];

		buffer_add_le(payload,
			      field->type == FIELD_STRING ? TYPE_CODE_STRING : TYPE_CODE_UINT64, 4);
		text_to_utf16z(payload, field->name);
	}
}
