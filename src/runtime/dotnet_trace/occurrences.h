/*
 * occurrences.h: allocations, waits for locks and exceptions, as samples of their kinds.
 *
 * Set ->profile; the rest is zeroes. Samples go into the profile's series under ids of this
 * module's, until occurrences_finish() has the stacks' names.
 */
#pragma once

#include "model/event.h"
#include "model/profile.h"
#include "runtime/dotnet_trace/throws.h"

enum occurrence_source {
	SOURCE_ALLOCATION_TICK,
	SOURCE_ALLOCATION_SAMPLE,
	SOURCE_EXCEPTION, /* one for each enum throw_kind, in its order */
	SOURCE_FOLLOWING_EXCEPTION,
	SOURCE_FLAGGED_RETHROW,
	SOURCE_CONTENTION,
	SOURCE_RUNTIME_CONTENTION, /* for one of the runtime's own locks */
	SOURCE_WAIT, /* for anything; its stack shows whether that is a lock */
	OCCURRENCE_SOURCES,
};

/** What one event says. */
struct occurrence {
	uint64_t time_ns;
	uint64_t weight; /* for a wait's end event, 0 if it has no duration */
	uint64_t counted_ns; /* of a wait's start: how much of the wait is in the series */
	uint32_t thread, type;
	uint32_t stack; /* the caller's id */
	uint8_t source;
	bool is_end; /* of a wait */
};

struct occurrence_waits {
	struct occurrence contention, wait; /* under way if their ->weight is set */
};

struct occurrences {
	struct profile *profile;
	bool has_timed_samples; /* so no series is needed to fall back on */

	struct idmap type_hashes, keys;
	id_list types; /* frames of the profile */
	struct idmap message_types;
	id_list messages; /* the first of each type of exception, if the profile has records */
	struct throws throws;
	VEC(struct occurrence_waits) threads;
	uint64_t counts[OCCURRENCE_SOURCES];
	uint64_t end_ns; /* when the session stopped, if that is before the trace's end */
};

void occurrences_deinit(struct occurrences *all);

/** Whether an event with @role is one for a series that is wanted, or for records. */
bool occurrences_want(const struct occurrences *all, uint32_t role);

/** Decode such an event, leaving ->stack 0. Returns false if it is too short. */
bool occurrences_read(struct occurrences *all, const struct event *event,
		      struct occurrence *occurrence_out);

/** Those of one thread come in order of time. */
void occurrences_add(struct occurrences *all, const struct occurrence *occurrence);

/** Take note of an event that names code. */
void occurrences_note_rundown(struct occurrences *all, const struct event *event);

/**
 * Take an OWN_TYPE_NAME, for allocations that have only their type's address. Others are ignored.
 */
void occurrences_note_type(struct occurrences *all, const struct event *event);

/** @named has the profile's stack for each of the caller's ids. */
void occurrences_finish(struct occurrences *all, const uint32_t *named);
