/* verdict.h: the problems of a trace, worst first, and what was checked, as text or as JSON. */
#pragma once

#include "report/problems.h"
#include "report/sheet.h"

/** Each problem with its next command; in JSON, the member "problems". */
void verdict_print_problems(struct sheet *sheet, const struct figures *figures,
			    const problem_list *problems);

/** That, the notes and the checks. Returns whether any could be made; if not, text has nothing. */
bool verdict_print(struct sheet *sheet, struct figures *figures, const problem_list *problems);
