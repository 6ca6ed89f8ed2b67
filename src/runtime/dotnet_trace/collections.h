/*
 * collections.h: .NET's collections and pauses, as records. Set ->profile; the rest is zeroes.
 *
 * A collection is told in pieces by several threads, so the pieces wait for the stream to settle.
 */
#pragma once

#include "model/event.h"
#include "model/profile.h"

struct gc_piece;
struct gc_process;

struct gc_thread {
	bool stops_for_gc;
	uint64_t stopped_ns; /* when it had stopped the others for the sampler; or 0 */
};

struct collections {
	struct profile *profile;
	VEC(struct gc_piece) pieces;
	uint64_t piece_count;
	bool has_run_out; /* of room for new objects, more than once */
	struct idmap pids, tids;
	VEC(struct gc_process) processes;
	VEC(struct gc_thread) threads;
};

void collections_deinit(struct collections *all);

/** Take an event of the runtime's provider. Returns whether it was one of the collector's. */
bool collections_take(struct collections *all, const struct event *event);

/** No event before @time_ns is still to come. */
void collections_settle(struct collections *all, uint64_t time_ns);

void collections_finish(struct collections *all);
