/*
 * collections.h: the JVM's collections and pauses, as records. Set ->profile; the rest is zeroes.
 *
 * A GC is spread over several events, in any order, so they are joined at a chunk's end.
 */
#pragma once

#include "model/profile.h"

struct jfr_gc_piece {
	uint64_t id; /* the collection's */
	enum { JFR_GC_WHOLE, JFR_GC_BEFORE, JFR_GC_AFTER, JFR_GC_PAUSE } kind;
	bool has_waited; /* for the next chunk */
	uint64_t time_ns, duration_ns, tid;
	uint64_t amount; /* bytes of the heap; of the whole, the sum of its pauses */
	uint64_t longest_pause_ns;
	uint32_t collector, cause; /* strings of the profile */
};

struct jfr_collections {
	struct profile *profile;
	VEC(struct jfr_gc_piece) pieces;
	uint64_t heap; /* that the last collection left */
};

void jfr_collections_add(struct jfr_collections *all, const struct jfr_gc_piece *piece);

/** What lacks its other pieces waits for one more chunk, unless this @is_last. */
void jfr_collections_join(struct jfr_collections *all, bool is_last);
