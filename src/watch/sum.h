/* sum.h: add segments of profiles up, and write them as pprof with their processes' labels. */
#pragma once

#include "model/profile.h"

/** Some seconds of one process. */
struct segment {
	const struct buffer *labels;
	int file; /* of pprof; -1 if there were no samples */
	uint64_t start_unix_ns, duration_ns;
	const char *engine;
};

/** All zeroes is an empty one. */
struct sum {
	unsigned kinds; /* 1 << kind for any that it keeps beside CPU time */
	struct profile *profile; /* its threads' ids are indexes of ->labels */
	VEC(struct buffer) labels;
};

void sum_deinit(struct sum *sum);

MUST_CHECK struct error *sum_add(struct sum *sum, const struct segment *segment);

/** Its profile, whose ->info may be changed. */
struct profile *sum_profile(struct sum *sum);

/** Write its samples of @kind under the types that stores know; or all, for SAMPLE_KINDS. */
MUST_CHECK struct error *sum_write(struct sum *sum, enum sample_kind kind, struct buffer *out);

/** The name that Pyroscope files those under. */
const char *sum_type_name(enum sample_kind kind);

/** An empty profile that wants CPU time and @kinds, with @details. */
struct profile *sum_create_profile(unsigned kinds, unsigned details);
bool sum_has_samples(const struct profile *profile);

/** Write such a @profile, of a process with @labels, to a new file in memory. */
MUST_CHECK struct error *sum_write_profile(struct profile *profile, const struct buffer *labels,
					   enum sample_kind kind, int *fd_out);

/** Replace @out with such a file. */
MUST_CHECK struct error *sum_read_file(int fd, struct buffer *out);
