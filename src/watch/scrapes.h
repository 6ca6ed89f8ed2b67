/* scrapes.h: requests for the next seconds of CPU time, as Go's /debug/pprof/profile takes them. */
#pragma once

#include "watch/server.h"
#include "watch/worker_pool.h"

struct scrape {
	struct exchange *exchange;
	struct choice choice;
	uint64_t start_ns, end_ns, start_unix_ns;
	bool is_over; /* its last segments are awaited */
	struct sum sum;
};

/** Set the first member; the rest is zeroes. */
struct scrapes {
	struct worker_pool *pool;
	VEC(struct scrape) list;
	uint64_t answered;
};

/** Answer all that are under way with what they have. */
void scrapes_deinit(struct scrapes *scrapes);

void scrapes_begin(struct scrapes *scrapes, struct exchange *exchange);

/** For a worker pool's ->overhear, with the scrapes as @context. */
void scrapes_overhear(void *context, pid_t pid, const struct segment *segment, uint64_t end_ns);

/** Answer those that are complete. Returns when it is due again. */
uint64_t scrapes_advance(struct scrapes *scrapes, uint64_t now_ns);
