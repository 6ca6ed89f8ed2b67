/* kind.h: the table of what samples can measure. */
#pragma once

#include "base/units.h"

#include <string.h>

/** Recordings store these numbers, so a new kind goes just before SAMPLE_OWN. */
enum sample_kind {
	SAMPLE_CPU,
	SAMPLE_WALL,
	SAMPLE_ALLOC,
	SAMPLE_LOCK,
	SAMPLE_EXCEPTION,
	SAMPLE_RETAINED,
	SAMPLE_PAGE_FAULTS,
	SAMPLE_MAJOR_FAULTS,
	SAMPLE_CONTEXT_SWITCHES,
	SAMPLE_CYCLES,
	SAMPLE_INSTRUCTIONS,
	SAMPLE_CACHE_MISSES,
	SAMPLE_BRANCH_MISSES,
	SAMPLE_NATIVEMEM,
	SAMPLE_AWAIT,
	SAMPLE_OWN, /* whatever a file measures that has no row: see series_kind() */
	SAMPLE_KINDS,
};

enum weight_unit { UNIT_NANOSECONDS, UNIT_BYTES, UNIT_COUNT, WEIGHT_UNITS };

extern const char *const weight_unit_names[WEIGHT_UNITS];

enum sample_origin {
	ORIGIN_FILE, /* it cannot be recorded, and -e does not take it */
	ORIGIN_TIMER,
	ORIGIN_RUNTIME, /* the runtime's events; a stack may end in a label that names a type */
	ORIGIN_PERF, /* a counter of the kernel or the processor */
	ORIGIN_HOOKS, /* the agent's, on the C library */
	ORIGIN_PENDING, /* looks at the work that has no thread; a stack ends in what it waits for
			 */
};

struct sample_kind_info {
	const char *name; /* as -e takes it */
	const char *measure; /* for people */
	enum weight_unit unit;
	enum sample_origin origin;
	const char *aliases; /* other tools' names for it: shell patterns, with spaces between */
	const char *counted; /* what a sample's ->count counts; NULL for samples */
	double cpu_ns; /* if it shows where CPU time goes, a guess of how much one unit is; else 0
			*/
	struct {
		uint32_t type, config; /* of struct perf_event_attr */
		bool needs_kernel; /* it never happens in user mode */
	} perf;
};

extern const struct sample_kind_info sample_kinds[SAMPLE_KINDS];

static inline bool sample_kind_is_timed(enum sample_kind kind)
{
	return sample_kinds[kind].origin == ORIGIN_TIMER;
}

static inline bool sample_kind_is_from_runtime(enum sample_kind kind)
{
	return sample_kinds[kind].origin == ORIGIN_RUNTIME;
}

static inline bool sample_kind_is_perf_event(enum sample_kind kind)
{
	return sample_kinds[kind].origin == ORIGIN_PERF;
}

/** Whether it is recorded by sampling something other than threads' time, and so never with other
 * kinds. */
static inline bool sample_kind_stands_alone(enum sample_kind kind)
{
	return sample_kind_is_perf_event(kind) || sample_kinds[kind].origin == ORIGIN_HOOKS ||
	       sample_kinds[kind].origin == ORIGIN_PENDING;
}

/** Whether its stacks may end in a label that names what was allocated, thrown or waited for. */
static inline bool sample_kind_has_labels(enum sample_kind kind)
{
	return sample_kind_is_from_runtime(kind) || sample_kinds[kind].origin == ORIGIN_PENDING;
}

static inline bool sample_kind_equals(const struct sample_kind_info *a,
				      const struct sample_kind_info *b)
{
	return a->unit == b->unit && !strcmp(a->name, b->name);
}

/** The kind that -e or perf calls @name; or SAMPLE_OWN. */
enum sample_kind sample_kind_find(const char *name);

/** The kind that another tool means by @name and @unit, as in a pprof file; or SAMPLE_OWN. */
enum sample_kind sample_kind_guess(const char *name, enum weight_unit unit);
