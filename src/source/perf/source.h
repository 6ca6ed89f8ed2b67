/* source.h: one kind of the kernel's samples, for all threads and processors, with its rings. */
#pragma once

#include "base/error.h"
#include "model/kind.h"
#include "source/perf/fd_holder.h"
#include "source/perf/ring.h"
#include "target/target.h"

/** A sample's size has 16 bits, and the kernel shortens the copy to leave room for the rest. */
#define PERF_MAX_COPY 65528
#define PERF_MIN_COPY 8192

/** Whose threads are sampled. */
struct perf_scope {
	int cgroup_fd; /* all of this cgroup's, unless it is -1; else */
	bool is_machine; /* all that there are; else */
	const struct target *const *targets; /* theirs; or with none, those of what we launch */
	size_t target_count;
	bool follows_children;
};

/** Set the first three or four members; the rest is zeroes. */
struct perf_source {
	bool is_switches; /* context switches; else CPU time, and news of threads and mappings */
	bool with_kernel;
	uint64_t period; /* nanoseconds or switches from one sample to the next */
	const struct sample_kind_info *event; /* sampled in place of CPU time; or NULL */

	uint32_t copy_size; /* of each stack, for the next perf_source_attach() */
	uint32_t max_copy_size; /* that the rings have room for */
	VEC(struct perf_ring) rings;
	struct fd_holder events;
	bool may_repeat; /* a thread may have two events, and so be sampled twice */
	bool is_inherited; /* its events belong to threads, and not to processors */
	uint64_t lost;
};

/** Map the rings, as large as is useful and allowed. */
MUST_CHECK struct error *perf_source_open(struct perf_source *source);

/** Start sampling, in the place of whatever it sampled before. On failure that goes on. */
MUST_CHECK struct error *perf_source_attach(struct perf_source *source,
					    const struct perf_scope *scope);

/** The least time in which samples take an empty ring to its watermark; 0 if nothing bounds it. */
uint64_t perf_source_fill_ns(const struct perf_source *source);

/** Stop sampling. What is in the rings stays. */
void perf_source_detach(struct perf_source *source);
void perf_source_deinit(struct perf_source *source);

/** 0 if we may sample @target, or our own children if that is NULL; else the reason, an errno. */
int perf_probe(const struct target *target, bool with_kernel);

/** The same for whether this machine can sample the perf event @kind at all. */
int perf_probe_event(const struct sample_kind_info *kind);
