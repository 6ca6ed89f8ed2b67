#include "format/nettrace/writer4.h"

#include "base/text.h"

#define BLOCK_VERSION 2
#define TYPE_CODE_UINT64 12
#define TYPE_CODE_STRING 18

void v4_add_block(struct buffer *out, uint64_t written, const struct nettrace_block *block)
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

void v4_flush_rows(struct row_writer *rows, enum nettrace_block_kind kind, struct buffer *out,
		   uint64_t written)
{
	if (rows->bytes.size)
		v4_add_block(out, written,
			     &(struct nettrace_block){ kind, BLOCK_VERSION,
						       (uint8_t *)rows->bytes.data,
						       rows->bytes.size });
	rows->bytes.size = 0;
}

void v4_describe(struct buffer *payload, uint32_t id, const struct event_schema *schema)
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
