/* stats_outputs.h: where stats writes its rows. All zeroes is nowhere. */
#pragma once

#include "base/output.h"
#include "source/sampling/metrics_file.h"

enum stats_format { STATS_TEXT, STATS_JSON, STATS_CSV, STATS_RECORDING, STATS_FORMATS };

struct stats_output {
	struct output *output;
	enum stats_format format;
	bool has_begun;
	struct sample_file file; /* of a recording */
};

struct stats_outputs {
	VEC(struct stats_output) list;
	bool takes_stdout;

	/* Set these before the first row. */
	bool has_counters;
	const struct process *process; /* NULL unless the rows are live */
	uint64_t start_ns;
};

void stats_outputs_deinit(struct stats_outputs *outputs);

/** The format that @name or a path's ending stands for; or STATS_FORMATS. */
enum stats_format stats_format_find(const char *name);

MUST_CHECK struct error *stats_outputs_add(struct stats_outputs *outputs, const char *path,
					   enum stats_format format);

/** A live row is written at once, so that a run that is killed loses none. */
MUST_CHECK struct error *stats_outputs_write(struct stats_outputs *outputs,
					     const struct metric_row *row);

/** Complete the files that have any row, and say so. */
MUST_CHECK struct error *stats_outputs_finish(struct stats_outputs *outputs);
