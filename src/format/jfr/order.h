/* order.h: files that were joined may hold chunks in any order, and the same chunk twice. */
#pragma once

#include "format/jfr/chunk.h"
#include "model/overlap.h"
#include "model/profile.h"

/** When the oldest chunk of the file @fd began, by the headers alone; or 0. */
uint64_t jfr_earliest_start(int fd);

/** What @overlap knows of @chunk, for the caller to update. It lasts until the next call. */
struct part_read *jfr_part_of(struct overlap *overlap, const struct jfr_chunk *chunk);

/** Note for merging how much of the surveyed @chunk's time was already read @before. */
void jfr_note_overlap(const struct profile *profile, const struct jfr_chunk *chunk,
		      const struct part_read *before);
