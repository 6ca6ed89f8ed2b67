/* perf_map_walker.h: the frames of any runtime that lists its code in /tmp/perf-PID.map. */
#pragma once

#include "symbols/walk.h"

/** @process must outlive the walker. */
struct runtime_walker *perf_map_walker_create(const struct process_access *process,
					      uint32_t inner_pid);
