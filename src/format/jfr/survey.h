/* survey.h: the first pass over a chunk, which finds what its events need to be understood. */
#pragma once

#include "format/jfr/chunk.h"

/**
 * Count the events of each type, and index the pools. The events of a type that ->is_noted are
 * handed to @note afterwards, so that it can look into the pools.
 */
void jfr_survey(struct jfr_chunk *chunk,
		void (*note)(void *context, const struct jfr_type *type, const struct jfr_row *row),
		void *context);
