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

struct check {
	const char *kind; /* of the problems that it finds */
	const char *subject; /* "hot locks" */
	bool (*is_possible)(const struct figures *figures); /* else finding none means nothing */
	void (*find)(problem_list *problems, const struct figures *figures);
};

/** The worst first. The last has no ->kind. */
extern const struct check problem_checks[];

/** docs/reports.md lists the thresholds. */
problem_list problems_find(const struct figures *figures);

/** Whether @check has found one of @problems, or would have. */
bool problems_checked(const problem_list *problems, const struct check *check,
		      const struct figures *figures);

void problems_deinit(problem_list *problems);
