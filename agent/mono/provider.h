/* provider.h: the tracepoints, and the library behind them, which the process may not have. */
#pragma once

#include "tracepoints.h"

#include <stdbool.h>

#define IS_ON(name) lttng_ust_tracepoint_enabled(DotNETRuntime, name)
#define FIRE(name, ...) lttng_ust_tracepoint(DotNETRuntime, name, ##__VA_ARGS__)

bool provider_is_loaded(void);

/** After this, a tracepoint in the calling thread takes no lock and allocates nothing. */
void provider_prepare_thread(void);
