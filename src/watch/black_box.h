/* black_box.h: act on the processes' histories: check triggers, and start workers that capture. */
#pragma once

#include "watch/worker_pool.h"

/** Call it whenever workers have been heard. Returns when it is due again regardless. */
uint64_t black_box_tend(struct worker_pool *pool, uint64_t now_ns);
