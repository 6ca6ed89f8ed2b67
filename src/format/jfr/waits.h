/*
 * waits.h: waits for locks that have no event. The JVM writes one only for a wait that both begins
 * and ends while it records; the others are seen in its thread dumps.
 */
#pragma once

#include "format/jfr/dump.h"
#include "format/jfr/samples.h"

struct jfr_dump_event {
	uint64_t time_ns;
	const struct jfr_field *field; /* with the text, whose value in the event's row follows */
	uint64_t value;
};

/** Set ->samples. */
struct jfr_waits {
	struct jfr_samples *samples;
	VEC(struct jfr_dump_event) events; /* of the chunk at hand */
	struct jfr_dump last;
	uint64_t last_ns;
	bool has_last;
};

void jfr_waits_deinit(struct jfr_waits *waits);

/** Follow the waits through ->events. Call after the chunk's last event. */
void jfr_waits_end_chunk(struct jfr_waits *waits);

/** Add the waits that were under way when the recording ended, at @end_ns. Another may follow. */
void jfr_waits_finish(struct jfr_waits *waits, uint64_t end_ns);
