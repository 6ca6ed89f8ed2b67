/* frame_table.h: the frames of a recording, numbered as they are met. All zeroes is none. */
#pragma once

#include "base/strtab.h"
#include "model/frame.h"

struct frame_table {
	struct strtab strings;
	struct idmap by_hash;
	VEC(struct frame_text) frames; /* no string in them is NULL */
};

void frame_table_deinit(struct frame_table *table);

/** The id of @frame, which is copied if it is new. Strings are cut at 8,000 bytes. */
uint32_t frame_table_intern(struct frame_table *table, const struct frame_text *frame);

/** It lasts until the next frame is added. */
static inline const struct frame_text *frame_table_get(const struct frame_table *table, uint32_t id)
{
	return &table->frames.items[id];
}
