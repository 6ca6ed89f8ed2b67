/* problems.h: what in a trace's figures is likely to make a service slow. */
#pragma once

#include "report/figures.h"

struct problem {
	const char *kind; /* "hot_lock" */
	const char *title; /* "Hot lock" */
	char *text;
	uint32_t method, type; /* most to blame: strings of the profile, or 0 */
};

typedef VEC(struct problem) problem_list;

/** docs/reports.md lists the thresholds. */
problem_list problems_find(const struct figures *figures);
void problems_deinit(problem_list *problems);
