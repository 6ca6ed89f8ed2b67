/* collect_lttng.h: collect with the lttng engine, whose trace is a folder, or a zip of that. */
#pragma once

#include "cli/live.h"

/** As given; each may be NULL. */
struct lttng_request {
	const char *format, *path, *tracepoints;
	bool has_providers; /* were chosen, and are not the default ones */
};

/** Whether the engine, the format or the target calls for it. The target has been chosen. */
bool collect_lttng_is_meant(const struct live *live, const struct lttng_request *request);

/** The rest of the verb. */
MUST_CHECK struct error *collect_lttng(struct live *live, const struct lttng_request *request,
				       int *status_out);
