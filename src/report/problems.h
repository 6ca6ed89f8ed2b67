/* problems.h: the verdict: what in a trace's figures makes a service slow, stuck or growing. */
#pragma once

#include "base/text_list.h"
#include "report/figures.h"

struct problem {
	const char *kind; /* "hot_lock" */
	const char *title; /* "Hot lock" */
	char *text; /* the evidence, with the method and its line */
	uint32_t method, type, file; /* most to blame: strings of the profile, or 0 */
	uint32_t line; /* or 0 */
	const char *event; /* the samples that show it, as -e names them; or NULL */
	const char *verb, *arguments; /* of the command that digs deeper; the former may be NULL */
	size_t rank;
};

typedef VEC(struct problem) problem_list;

struct evidence;
struct finding;

/** A row of the table of rules. */
struct check {
	const char *kind; /* of the problems that it finds */
	const char *title;
	const char *subject; /* "hot locks" */
	bool (*is_possible)(const struct figures *figures); /* else finding none means nothing */
	bool (*find)(struct finding *finding, const struct evidence *evidence);
	const char *event, *verb, *arguments; /* as in struct problem */
	const char *after; /* the kind that it ranks below, if it is found to be a symptom */
	const char *repeats; /* the kinds that say it all, if they blame the same method */
	bool is_instant; /* one moment proves it */
};

/** Causes come before their symptoms, and else the worst first. The last has no ->kind. */
extern const struct check problem_checks[];

/** The worst first. docs/verdict.md lists the thresholds. */
problem_list problems_find(struct figures *figures);

/** Whether @check has found one of @problems, or would have. */
bool problems_checked(const problem_list *problems, const struct check *check,
		      const struct figures *figures);

void problems_sort(problem_list *problems);
void problems_deinit(problem_list *problems);

/** Remarks on what is no fault of the process, or cannot be told from health. */
text_list problems_notes(struct figures *figures);

struct command_words;

/** The command that digs deeper into @problem, or NULL. The caller frees it. */
char *problem_command(const struct problem *problem, const struct command_words *words);
