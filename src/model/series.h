/* series.h: the weighted samples of one kind, added up by stack. */
#pragma once

#include "base/idmap.h"
#include "model/kind.h"
#include "model/time_range.h"
#include "model/timeline.h"

/**
 * The thread of samples outside the time range. They stay until filter_apply(), so that the range
 * does not change how a reader weighs samples, and the kept share is exact.
 */
#define THREAD_OUT_OF_RANGE UINT32_MAX

struct sample {
	uint32_t thread, stack;
	uint64_t count, weight;
};

struct series {
	enum sample_kind kind;
	struct sample_kind_info own_kind; /* see profile_own_series(); else all zeroes */
	bool wanted; /* readers fill only these */
	bool is_fallback; /* wanted only if there are no CPU samples */
	bool is_named; /* -e names its kind */
	bool is_inverted; /* the innermost frames are the roots */
	bool has_whole_samples; /* ->range does not cut a sample in two */
	bool by_thread; /* else all of ->samples have thread 0, and are far fewer */
	const char *estimate; /* how the weights were estimated; NULL if they were measured */
	uint64_t blur_ns; /* how far from its true time a sample may lie in the timeline */
	const char *why_empty; /* if the reader can tell */
	uint64_t count, weight; /* of all samples */
	uint64_t unfiltered_weight; /* if the profile has a filter */
	struct time_range *range; /* the filter's; or NULL */
	VEC(struct sample) samples;
	struct idmap index;
	struct timeline *timeline; /* NULL unless the order of samples is kept */
};

void series_deinit(struct series *series);

/** What @series measures. Use this rather than the table, which lacks a file's own kind. */
static inline const struct sample_kind_info *series_kind(const struct series *series)
{
	return series->own_kind.name ? &series->own_kind : &sample_kinds[series->kind];
}

/** Cycles and plain counts do, and so answer -e cpu for a file that has no CPU time. */
static inline bool series_shows_cpu(const struct series *series)
{
	return series_kind(series)->cpu_ns > 0;
}

/** @weight in the unit of @series: "1.50 s" or "5,000". */
struct label series_amount(const struct series *series, uint64_t weight);

/** "1.50 s of CPU time" or "5,000 exceptions". The caller frees it. */
char *series_describe(const struct series *series, uint64_t weight);

/** The same for the total, then @note, then " in 150 samples" unless that is the same number. */
char *series_describe_total(const struct series *series, const char *note);

/** Forget the samples, of which there is no timeline. */
void series_clear(struct series *series);

/** Add @sample, which covers the time from @start_ns for as long as it weighs. */
void series_add(struct series *series, const struct sample *sample, uint64_t start_ns);

/** Add @sample to the sums alone, whatever the time range. */
void series_add_up(struct series *series, const struct sample *sample);

/** The greatest common divisor of two weights. */
static inline uint64_t weight_common_divisor(uint64_t a, uint64_t b)
{
	for (uint64_t rest; b; a = b, b = rest)
		rest = a % b;
	return a;
}

/**
 * For a file that gives times but no counts: if all its times are multiples of a @divisor_ns that
 * could be a timer's period, count the samples in that.
 */
void series_count_by_divisor(struct series *series, uint64_t divisor_ns);

/** Make @copy a series with the sum for each stack of @series. */
void series_copy_sums(struct series *copy, const struct series *series);

/**
 * Replace every stack s with @map[s], merging samples that become equal and leaving out those that
 * map to STACK_DROPPED. A reader adds samples under ids of its own while names are unknown, and
 * calls this once they are.
 */
void series_renumber(struct series *series, const uint32_t *map, size_t count);

/** Replace each sample's stack with what @restack returns. The timeline stays as it is. */
void series_restack(struct series *series,
		    uint32_t (*restack)(void *context, const struct sample *sample), void *context);
