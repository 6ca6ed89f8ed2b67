/* tallies.h: events added up by their keys, which spares most of them every other look-up. */
#pragma once

#include "read/jfr/chunk.h"

/** One event, or a tally of those that differ only in time and amount. It holds keys and ticks. */
struct jfr_occurrence {
	const struct jfr_role *role;
	uint64_t thread, stack, subject;
	uint64_t count, amount, time;
	uint64_t slot; /* of a tally: when its slot of time begins */
};

/** What the events of one type stand for, and where in their rows the parts are. */
struct jfr_role {
	void (*add)(void *context, const struct jfr_occurrence *o);
	void *context;
	uint8_t meaning;
	bool is_tallied; /* their amounts add up, and get the first one's time */
	uint8_t time, thread, stack, amount, subject;
	bool is_plain; /* see jfr_role_is_plain() */
	uint64_t first_slot, slot_ticks; /* of the slots of time, which no tally crosses */
	struct idmap index;
	VEC(struct jfr_occurrence) tallies;
};

/** Whether jfr_tally_run() can take the events of @type, which has @role. */
bool jfr_role_is_plain(const struct jfr_role *role, const struct jfr_type *type);

/** Take an event that has @role: add it now, or tally it. */
void jfr_role_take(struct jfr_role *role, const struct jfr_row *row);

/**
 * Tally the events from @pos on, several times faster, for as long as they have a role that
 * ->is_plain and their numbers are small. Returns where it stopped, which may be @pos.
 */
size_t jfr_tally_run(const struct jfr_chunk *chunk, size_t pos);

/** Add the tallies, and free them. Their keys mean nothing beyond their chunk. */
void jfr_role_flush(struct jfr_role *role);
