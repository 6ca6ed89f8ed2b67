/*
 * finder.h: notice the processes that are worth examining, again and again, at little cost.
 *
 * It reads only files that the kernel makes up without touching a process's memory or mounts, so no
 * process can make it wait. All zeroes is one that has seen nothing.
 */
#pragma once

#include "watch/choice.h"

struct sighting {
	pid_t pid;
	uint64_t program; /* changes with an exec, and when the pid comes to mean another process */
	uint64_t look_ns; /* when to read its stat file again */
	uint64_t offer_ns, pause_ns; /* when it may be offered again, and the pause before that */
	bool is_taken;
};

typedef VEC(struct sighting) sighting_list;

struct finder {
	sighting_list sightings; /* by pid */
	size_t next;
};

void finder_deinit(struct finder *finder);

MUST_CHECK struct error *finder_scan(struct finder *finder);

/** A process that may be managed and chosen, or 0. It is not offered again until it is returned. */
pid_t finder_take(struct finder *finder, const struct choice *choice, uint64_t now_ns);

/** Offer @pid again after @pause_ns, or twice its last pause. With 0, that is forgotten. */
void finder_return(struct finder *finder, pid_t pid, uint64_t pause_ns);
