#include "format/nettrace/row_writer.h"

#define TICKS_OFFSET 4
#define NO_PROCESSOR UINT32_MAX

void row_writer_add(struct row_writer *writer, const struct nettrace_row *row)
{
	struct buffer *out = &writer->bytes;
	const struct nettrace_row *last = &writer->last;

	if (!out->size) {
		*writer = (struct row_writer){ *out, .min_ticks = row->ticks };
		buffer_add_le(out, NETTRACE_ROWS_HEADER_SIZE, 2);
		buffer_add_le(out, NETTRACE_ROWS_COMPRESSED, 2);
		buffer_add(out, (uint64_t[2]){ 0 }, 2 * sizeof(uint64_t));
	}
	writer->min_ticks = MIN(writer->min_ticks, row->ticks);
	writer->max_ticks = MAX(writer->max_ticks, row->ticks);
	memcpy(out->data + TICKS_OFFSET, (uint64_t[]){ writer->min_ticks, writer->max_ticks },
	       2 * sizeof(uint64_t));

	/* Rows of metadata have no numbers. */
	bool tells_number = row->metadata_id && (row->sequence != last->sequence + 1 ||
						 row->capture_tid != last->capture_tid);

	buffer_add_byte(out, ROW_METADATA | ROW_PAYLOAD_SIZE | (tells_number ? ROW_CAPTURE : 0) |
				     (row->tid != last->tid ? ROW_THREAD : 0) |
				     (row->stack_id != last->stack_id ? ROW_STACK : 0) |
				     (row->is_sorted ? ROW_SORTED : 0));
	buffer_add_varint(out, row->metadata_id);
	if (tells_number) {
		buffer_add_varint(out, row->sequence - last->sequence - 1);
		buffer_add_varint(out, row->capture_tid);
		buffer_add_varint(out, NO_PROCESSOR);
	}
	if (row->tid != last->tid)
		buffer_add_varint(out, row->tid);
	if (row->stack_id != last->stack_id)
		buffer_add_varint(out, row->stack_id);
	buffer_add_varint(out, row->ticks - last->ticks);
	buffer_add_varint(out, row->payload_size);
	buffer_add(out, row->payload, row->payload_size);
	writer->last = *row;
}
