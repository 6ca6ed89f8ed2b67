/*
 * perf_map.h: /tmp/perf-PID.map, in which any runtime may list the code that it generates.
 *
 * The file may appear late, grow and be written anew while it is in use. Later lines replace
 * earlier ones, and of a very long file only the latest are kept.
 */
#pragma once

#include "model/process_access.h"

struct perf_map;

/** Never NULL. @process must outlive the result; @inner_pid is the pid that it sees as its own. */
struct perf_map *perf_map_create(const struct process_access *process, uint32_t inner_pid);

/** Accepts NULL. */
void perf_map_destroy(struct perf_map *map);

/**
 * The name of the code at @address, which is not clean and lasts until the next call; or NULL.
 * @now_ns paces the looks at the file. @start_out may be NULL.
 */
const char *perf_map_find(struct perf_map *map, uint64_t address, uint64_t now_ns,
			  uint64_t *start_out);
