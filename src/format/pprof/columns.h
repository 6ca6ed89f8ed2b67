/* columns.h: which kind of sample each value of a pprof sample is. The format leaves that open. */
#pragma once

#include "model/profile.h"

#define PPROF_MAX_COLUMNS 64

struct pprof_column {
	const char *name, *unit;
	const char *estimate; /* or NULL; it lasts as long as the profile */

	/* What pprof_columns_choose() finds. */
	enum sample_kind kind; /* SAMPLE_KINDS if the column is not read */
	uint64_t scale; /* from its unit to the kind's */
	int counter; /* the column with the number of samples; or -1 */
	uint64_t period; /* the weight of one sample, for want of that; or 0 */
};

struct pprof_columns {
	struct pprof_column list[PPROF_MAX_COLUMNS];
	size_t count;
	struct pprof_column period; /* its ->period is in its own ->unit */
	const char *preferred; /* the name of a column, or "" */
};

/** Also tells the series of @profile how they are estimated, or why they stay empty. */
MUST_CHECK struct error *pprof_columns_choose(struct pprof_columns *columns,
					      struct profile *profile);
