/*
 * metric.h: the table of well-known metrics, which have the same names for every runtime.
 *
 * A value is a double, in the unit that the metric's name ends with. One that is not known is NAN,
 * never zero. Recordings store values in this order: add rows at the end.
 */
#pragma once

#include "base/cursor.h"
#include "base/units.h"

#include <math.h>

/** No larger value is kept, so that sums stay finite and each converts to 64 bits. */
#define METRIC_MAX_VALUE 1e18

enum metric {
	METRIC_CPU, /* 100 is one processor */
	METRIC_CPU_LIMIT, /* the cgroup's quota, likewise */
	METRIC_THROTTLED, /* the share of the quota's periods in which the cgroup was stopped */
	METRIC_THROTTLED_TIME, /* how long it was stopped, summed over processors */
	METRIC_CPU_PERIODS, /* the kernel counts only those in which the cgroup ran */

	METRIC_RSS,
	METRIC_RSS_ANON, /* without mapped files and shared memory */
	METRIC_SWAP,
	METRIC_MEMORY, /* the cgroup's, less inactive file cache; known only under a limit */
	METRIC_MEMORY_LIMIT,
	METRIC_MEMORY_PERCENT,
	METRIC_OOM_KILLS, /* in the cgroup, since the first reading */
	METRIC_MAJOR_FAULTS,

	METRIC_HEAP, /* in use, with the garbage that is not yet collected */
	METRIC_HEAP_AFTER_GC, /* outside the young generation, when first read after a collection */
	METRIC_HEAP_COMMITTED,
	METRIC_HEAP_LIMIT,
	METRIC_HEAP_YOUNG, /* generation 0; eden */
	METRIC_HEAP_MIDDLE, /* generation 1; the survivor spaces */
	METRIC_HEAP_OLD,
	METRIC_HEAP_LARGE,
	METRIC_HEAP_PINNED,
	METRIC_METASPACE,
	METRIC_ALLOC,

	METRIC_GC_PAUSE,
	METRIC_GC_YOUNG, /* each collection counts once, under the oldest generation that it took */
	METRIC_GC_MIDDLE,
	METRIC_GC_OLD,

	METRIC_THREADS,
	METRIC_THREAD_LIMIT, /* its threads, and as many more as the cgroup's pids.max allows */
	METRIC_POOL_THREADS,
	METRIC_POOL_QUEUE,
	METRIC_POOL_COMPLETED,
	METRIC_CONTENTIONS,
	METRIC_EXCEPTIONS,

	METRIC_JIT_METHODS,
	METRIC_JIT_TIME,
	METRIC_CLASSES,

	METRIC_DESCRIPTORS,
	METRIC_DESCRIPTOR_LIMIT,
	METRIC_SOCKETS,

	METRIC_CPU_WAIT, /* the time that its threads were ready to run and had no processor */
	METRIC_PROCESSORS, /* that it may run on, whatever its quota */
	METRICS
};

enum metric_unit { METRIC_IN_COUNT, METRIC_IN_BYTES, METRIC_IN_PERCENT };

struct metric_info {
	const char *name; /* "rss_bytes", for JSON, CSV and triggers */
	const char *label; /* "RSS", for people */
	enum metric_unit unit;

	/** It is an average over a window, and per second unless in percent; else a level. */
	bool is_rate;
};

extern const struct metric_info metric_table[METRICS];

/** The metric that has this ->name; or METRICS. */
enum metric metric_find(const char *name);

/** "61.9 MB/s", "12.5%", "1,024"; "-" for NAN. */
struct label metric_format(const struct metric_info *info, double value);

/** Every metric at one moment. Rates are over the window that ends then. */
struct metric_reading {
	uint64_t time_ns;
	uint64_t window_ns; /* 0 in a first reading, which has only levels */
	double values[METRICS];
};

/** Set all METRICS @values to NAN. */
void metric_values_clear(double *values);

/** Read a value as traces store it: a little-endian double. */
static inline double cursor_double(struct cursor *c)
{
	uint64_t bits = cursor_u64(c);
	double value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}
