/*
 * bundle.h: a recording of many files, in a folder or a zip file: LTTng's traces, and with
 * perfcollect also the text of perf's samples.
 */
#pragma once

#include "format/ctf/traces.h"

struct bundle {
	struct profile *profile;

	/** Read a whole stream of `perf script` text into ->profile. */
	struct error *(*read_samples)(struct bundle *bundle, struct stream *stream);
	const void *context;

	struct ctf_traces traces;
	bool has_parts, has_samples;
};

static inline void bundle_deinit(struct bundle *bundle)
{
	ctf_traces_deinit(&bundle->traces);
}

/** Take an archive's @member, if it is a part of a bundle. */
MUST_CHECK struct error *bundle_take_member(struct bundle *bundle, const char *name,
					    struct stream *member);

/** Take the parts in and below the folder @path. */
MUST_CHECK struct error *bundle_take_folder(struct bundle *bundle, const char *path);

/** Read the traces. @damage is why the archive ended early, or NULL. */
MUST_CHECK struct error *bundle_finish(struct bundle *bundle, const char *damage);
