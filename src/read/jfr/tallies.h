/* tallies.h: events added up by their keys, which spares most of them every other look-up. */
#pragma once

#include "read/jfr/chunk.h"

/** One event, or a tally of those that differ only in time and amount. It holds keys and ticks. */
struct jfr_occurrence {
	const struct jfr_role *role;
	uint64_t thread, stack, subject;
	uint64_t time, count, amount;
};

struct jfr_tally {
	uint64_t slot; /* when its slot of time begins */
	struct jfr_occurrence sum;
	uint64_t stored_slot, stored_length; /* the same slot, for times that are not decoded */
};

#define JFR_SHAPE_BITS 8

/** Where the parts of an event are, for all events whose integers end at the same bytes. */
struct jfr_shape {
	uint64_t ends; /* a bit for each such byte */
	uint64_t time_mask, keys_mask;
	uint32_t amount_mask;
	uint8_t time_pos, keys_pos, amount_pos;
	bool is_plain; /* the event is whole, and each part fits its mask */
};

/** What the events of one type stand for, and where in their rows the parts are. */
struct jfr_role {
	void (*add)(void *context, const struct jfr_occurrence *o);
	void *context;
	uint8_t meaning;
	bool is_tallied; /* their amounts add up, and get the first one's time */
	uint8_t time, thread, stack, amount, subject;
	bool is_plain; /* jfr_tally_run() may take its events */
	uint64_t first_slot, slot_ticks; /* of the slots of time, which no tally crosses */
	struct idmap index;
	VEC(struct jfr_tally) tallies;
	struct jfr_shape shapes[1 << JFR_SHAPE_BITS]; /* the latest with each hash */
};

/** Take an event that has @role: add it now, or tally it. */
void jfr_role_take(struct jfr_role *role, const struct jfr_row *row);

/**
 * Tally the events from @pos on, several times faster, for as long as they have a role that
 * ->is_plain and their numbers are small. Returns where it stopped, which may be @pos.
 */
size_t jfr_tally_run(const struct jfr_chunk *chunk, size_t pos);

/** Add the tallies, and free them. Their keys mean nothing beyond their chunk. */
void jfr_role_flush(struct jfr_role *role);
