/*
 * skim.h: a second thread, which counts the common events in the far half of a chunk while the
 * survey is busy with the near half. It has to guess where a record begins. Its result is used only
 * if the survey arrives at exactly that offset.
 */
#pragma once

#include "base/task.h"
#include "format/jfr/chunk.h"

struct jfr_skim {
	const struct jfr_chunk *chunk;
	size_t start_pos, end_pos; /* both are the chunk's size if nothing is skimmed */
	struct task task;
	bool may_count[JFR_ONE_BYTE]; /* by type */
	uint64_t counts[JFR_ONE_BYTE]; /* of the events that are not ->left */
	VEC(size_t) left; /* the records that the survey must look at, in order */
};

/** Begin, if @chunk is large enough. Its types must be loaded, and marked if they ->is_noted. */
void jfr_skim_start(struct jfr_skim *skim, const struct jfr_chunk *chunk);

/** Wait for the end. The caller frees ->left. */
void jfr_skim_wait(struct jfr_skim *skim);
