/* verdict.h: the problems of a trace, worst first, and what was checked, as text or as JSON. */
#pragma once

#include "report/problems.h"
#include "report/sheet.h"

/** Each problem with its next command; in JSON, the member "problems". */
void verdict_print_problems(struct sheet *sheet, const struct figures *figures,
			    const problem_list *problems);

/** The members "notes", "checked" and "not_checked". A check is named by kind, or @in_words. */
void verdict_print_checks_json(struct json *json, const struct figures *figures,
			       const problem_list *problems, const text_list *notes, bool in_words);

/** Problems, notes and checks. Returns whether any could be made; if not, text has nothing. */
bool verdict_print(struct sheet *sheet, struct figures *figures, const problem_list *problems);
