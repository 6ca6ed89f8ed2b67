/* request_figures.h: a profile's routes and calls, in order, with the methods that made them. */
#pragma once

#include "model/requests.h"
#include "model/sites.h"

/** The calls of one kind to one target. */
struct target_figures {
	struct call_sum sum; /* its route is the one that spent most time in them, or 0 */
	uint32_t method; /* the application's frame, with its line, that did; or SITE_NONE */
};

struct request_figures {
	const struct requests *requests; /* never NULL; it tells what was recorded */
	VEC(const struct route_sum *) routes; /* the most time first, as are the targets */
	VEC(struct target_figures) targets;
	uint64_t count, total_ns; /* of all requests, with the unfinished ones */
};

void request_figures_init(struct request_figures *figures, struct sites *sites);
void request_figures_deinit(struct request_figures *figures);
