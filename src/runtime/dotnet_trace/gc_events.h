/*
 * gc_events.h: .NET's GCs and their pauses, as records. Set ->profile; the rest is zeroes.
 *
 * Several threads write the events of one GC, so they are queued until they can be sorted by time.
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

struct gc_events {
	struct profile *profile;
	VEC(struct gc_piece) pieces;
	uint64_t piece_count;
	bool has_run_out; /* allocation has triggered more than one GC */
	struct idmap pids, tids;
	VEC(struct gc_process) processes;
	VEC(struct gc_thread) threads;
};

void gc_events_deinit(struct gc_events *all);

/** Take an event of the runtime's provider. Returns whether it was one of the collector's. */
bool gc_events_take(struct gc_events *all, const struct event *event);

/** No event before @time_ns is still to come. */
void gc_events_settle(struct gc_events *all, uint64_t time_ns);

void gc_events_finish(struct gc_events *all);
