#include "format/nettrace/redactor.h"

#include "format/nettrace/rows.h"
#include "model/redact.h"

void nettrace_redact_block(const struct nettrace_metadata *metadata,
			   const struct nettrace_block *block)
{
	SCOPED(buffer_deinit) struct buffer payload = { 0 };

	if (block->kind != NETTRACE_EVENTS)
		return;
	struct nettrace_rows rows = nettrace_rows_begin(block);

	while (nettrace_rows_step(&rows, block->is_v6)) {
		struct event event = { nettrace_metadata_find(metadata, rows.row.metadata_id),
				       .payload = rows.row.payload,
				       .payload_size = rows.row.payload_size };

		if (!event.schema || !event.schema->may_hold_arguments || !event.payload_size)
			continue;
		redact_payload(&event, true, &payload);
		memcpy((uint8_t *)event.payload, payload.data, payload.size);
	}
	/* The stream may be cut inside such an event. */
	const struct event_schema *last = nettrace_metadata_find(metadata, rows.row.metadata_id);

	if (rows.c.problem && last && last->may_hold_arguments)
		memset((uint8_t *)block->data + rows.start, 0xff, block->size - rows.start);
}
