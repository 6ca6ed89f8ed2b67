/* summary.h: one screen of what a trace shows, what is wrong, and how far it can be trusted. */
#pragma once

#include "report/figures.h"
#include "report/incidents.h"
#include "report/sheet.h"
#include "report/top.h"

/** Whether there is anything to say of a trace that has no samples. */
bool summary_has_records(const struct figures *figures);

/** @series may be empty, and @incidents NULL. As JSON, it has all the members of a table of methods
 * too. */
void summary_print(struct sheet *sheet, struct figures *figures, const struct series *series,
		   const struct facts *facts, const struct top_options *options,
		   const struct incidents *incidents);
