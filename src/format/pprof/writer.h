/* writer.h: pprof with the types that a profile store knows a kind of sample by. */
#pragma once

#include "format/writer.h"

struct pprof_types {
	const char *count, *weight; /* the names of the two columns */
	const char *period;
	enum weight_unit period_unit;
};

/** Write ->series of @view alone, under @types. With NULL, it is pprof_format's ->write. */
void pprof_write(const struct view *view, const struct pprof_types *types, struct output *output);
