/* metadata.h: the event types that a nettrace stream declares. All zeroes is an empty table. */
#pragma once

#include "base/arena.h"
#include "base/idmap.h"
#include "format/nettrace/framer.h"
#include "model/event.h"

/** Real traces declare a few hundred. */
#define NETTRACE_MAX_SCHEMAS 200000
#define NETTRACE_TOO_MANY_SCHEMAS "there are more event types than the limit of 200,000"

struct nettrace_metadata {
	VEC(struct event_schema *) schemas; /* all, in order of declaration */
	struct idmap ids;
	VEC(struct event_schema *) by_id;
	struct arena arena;
	struct buffer scratch;
};

/** Release all types, leaving an empty table. */
void nettrace_metadata_deinit(struct nettrace_metadata *metadata);

/**
 * Learn the types in a metadata block. Returns NULL, or what is wrong with the row at
 * *@pos_out in the block. The runtime's own events get their names and fields from our table.
 */
const char *nettrace_metadata_read(struct nettrace_metadata *metadata,
				   const struct nettrace_block *block, uint32_t pointer_size,
				   size_t *pos_out);

/** The type declared under @id, or NULL. It lasts as long as the table. */
static inline struct event_schema *nettrace_metadata_find(const struct nettrace_metadata *metadata,
							  uint32_t id)
{
	uint32_t index = idmap_find(&metadata->ids, id);

	return index == IDMAP_NONE ? NULL : metadata->by_id.items[index];
}
