/* prune.h: a pprof file's drop_frames and keep_frames, applied as pprof's profile/prune.go does. */
#pragma once

#include "model/profile.h"

#include <regex.h>

/** All zeroes drops nothing. */
struct pprof_pruner {
	regex_t *drop, *keep; /* either may be NULL */
	VEC(bool) is_dropped; /* by frame, so far */
};

/** An expression may be empty. If one cannot be used, nothing is dropped and @info tells so. */
void pprof_pruner_init(struct pprof_pruner *pruner, const char *drop, const char *keep,
		       struct trace_info *info);
void pprof_pruner_deinit(struct pprof_pruner *pruner);

/** How many of @frames, which are leaf first, go from the leaf's end. Never all of them. */
size_t pprof_pruner_count(struct pprof_pruner *pruner, const struct profile *profile,
			  const id_list *frames);
