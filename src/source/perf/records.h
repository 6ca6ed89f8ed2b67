/* records.h: give the records of all rings to a sampler, in order of time. */
#pragma once

#include "source/perf/anchors.h"
#include "source/perf/source.h"
#include "source/sampling/sampler.h"

enum { SOURCE_CPU, SOURCE_SWITCHES, PERF_SOURCES };

/** Set the first three members; the rest is zeroes. */
struct perf_reader {
	struct sampler *sampler;
	struct perf_source *sources; /* PERF_SOURCES of them; one with no rings is not in use */
	pid_t only_pid; /* records of other processes are dropped, unless this is 0 */

	bool hears_strangers; /* with no ->only_pid: keep to known processes and their children */
	uint64_t throttlings, switches, samples, endings;
	struct idmap places; /* a thread in a ring */
	VEC(uint64_t) event_ids; /* the one event that is heard there */
	uint64_t forget_ns; /* after this, choose anew: those events may have been closed; or 0 */
	perf_anchors anchors;
	struct buffer scratch;
};

void perf_reader_deinit(struct perf_reader *reader);

/** Take the records that are no later than @until_ns. */
void perf_reader_drain(struct perf_reader *reader, uint64_t until_ns);

/** Once sampling has stopped: of the records that are left, take only those that tell of loss. */
void perf_reader_count_loss(struct perf_reader *reader);
