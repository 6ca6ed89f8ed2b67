/*
 * ahead.h: a second thread, which adds up the later (far) part of a range of events while the
 * reader handles the earlier (near) part. It only reads the chunk, and touches nothing of the
 * profile. Where the parts meet depends on the file alone, so the result is the same however the
 * threads are run.
 */
#pragma once

#include "base/task.h"
#include "format/jfr/tallies.h"

/** Set the first two members. */
struct jfr_ahead {
	const struct jfr_chunk *chunk;
	struct jfr_tallies *near; /* the reader's */

	size_t far_pos, end_pos;
	struct task task;
	struct jfr_tallies far;
	VEC(struct jfr_occurrence) sums;
	VEC(size_t) left; /* where the far part's other events are, for the reader to take */
};

void jfr_ahead_deinit(struct jfr_ahead *ahead);

/**
 * Begin a stretch with the record at @pos, and return where its near part ends. The caller reads
 * that, and then calls jfr_ahead_finish(). Where a thread would not pay, the rest is all near.
 */
size_t jfr_ahead_start(struct jfr_ahead *ahead, size_t pos);

/** Wait for the far part, add its tallies, and fill ->left. Returns where the stretch ends. */
size_t jfr_ahead_finish(struct jfr_ahead *ahead);
