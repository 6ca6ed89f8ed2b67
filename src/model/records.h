/*
 * records.h: a trace's records, kept for replay in a few bytes each, which spill to a temporary
 * file. A profile has them only if DETAIL_RECORDS was asked for.
 */
#pragma once

#include "base/mem.h"
#include "base/spool.h"
#include "model/record.h"

/** No time or amount is kept larger, so that sums of them do not wrap. */
#define RECORD_MAX_VALUE ((uint64_t)1 << 50)

/** Whether a kind of record was enabled, so that "none" differs from "not recorded". */
enum coverage { COVERAGE_NONE, COVERAGE_UNKNOWN, COVERAGE_RECORDED };

struct record_run {
	uint64_t first_ns, offset, end;
};

struct record_list {
	uint64_t count;
	enum coverage coverage; /* adding a record makes it COVERAGE_RECORDED */
	const char *advice; /* static: the command that records them, if a profile does not */
	uint64_t threshold_ns; /* shorter ones were left out */

	VEC(struct record) tail;
	VEC(struct record_run) runs; /* in the spool, each in order of time */
};

struct records {
	struct record_list lists[RECORD_KINDS];
	uint64_t sampler_pause_ns; /* for which the profiler itself stopped the process */
	struct spool spool;
	struct buffer scratch;
};

struct records *records_create(void);

/** Accepts NULL. */
void records_destroy(struct records *records);

/** Keep a copy of @record. They may come in any order. */
void records_add(struct records *records, const struct record *record);

/** Call @visit with the records of @kind, in order of their start. @records may be NULL. */
void records_replay(struct records *records, enum record_kind kind,
		    void (*visit)(void *context, const struct record *record), void *context);

/** Whether the temporary file has failed. @records may be NULL. */
MUST_CHECK struct error *records_error(const struct records *records);

/** "young", "middle", "old" or "unknown". */
extern const char *const generation_names[GENERATIONS];
extern const char *const gc_cause_names[GC_CAUSES];
