/* tallies.h: events added up by their keys, so that most need no lookup of their stack, thread or
 * class. */
#pragma once

#include "format/jfr/chunk.h"
#include "format/jfr/shape.h"

#define JFR_ROLES 10
#define JFR_SHAPE_BITS 8

/** What the events of one type stand for, and where in their rows the parts are. */
struct jfr_role {
	uint8_t meaning; /* below JFR_ROLES, and no other type's */
	bool is_tallied; /* their amounts add up, and get the first one's time */
	bool is_plain; /* jfr_tally_run() may take them */
	uint8_t time, thread, stack, amount, subject;
	uint64_t first_slot, slot_ticks; /* of the slots of time, which no tally crosses */
};

/** One event, or a tally of those that differ only in time and amount. It holds keys and ticks. */
struct jfr_occurrence {
	const struct jfr_role *role;
	uint64_t thread, stack, subject;
	uint64_t time, count, amount;
};

struct jfr_tally {
	uint64_t slot; /* when its slot of time begins */
	struct jfr_occurrence sum;
	uint64_t key;
	uint64_t stored_slot, stored_length; /* the same slot, for times that are not decoded */
};

struct jfr_role_tallies {
	struct idmap index;
	VEC(struct jfr_tally) list;
	struct jfr_shape shapes[1 << JFR_SHAPE_BITS]; /* the latest with each hash */
};

/** The tallies of one thread. Set the first two members. */
struct jfr_tallies {
	void (*add)(void *context, const struct jfr_occurrence *o);
	void *context;
	struct jfr_role_tallies by_meaning[JFR_ROLES];
	struct jfr_role_tallies *by_plain_type[JFR_SMALL_IDS]; /* filled in as they are met */
};

void jfr_tallies_deinit(struct jfr_tallies *tallies);

/** Take an event that has @role: add it now, or tally it. */
void jfr_tallies_take(struct jfr_tallies *tallies, const struct jfr_role *role,
		      const struct jfr_row *row);

/**
 * Tally the events that begin from @pos up to @end, several times faster, for as long as they have
 * a role that ->is_plain and their numbers are small. Returns where it stopped, which may be @pos.
 */
size_t jfr_tally_run(struct jfr_tallies *tallies, const struct jfr_chunk *chunk, size_t pos,
		     size_t end);

/** Add the tallies, and forget them. Their keys mean nothing beyond their chunk. */
void jfr_tallies_flush(struct jfr_tallies *tallies);
