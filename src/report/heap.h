/* heap.h: what holds the memory of a heap, and what has grown between two, as text or JSON. */
#pragma once

#include "model/heap/analysis.h"
#include "report/sheet.h"

/** Fails if @type, unless it is NULL, is the name of no reachable object's type. */
MUST_CHECK struct error *heap_report(struct sheet *sheet, const struct heap_analysis *analysis,
				     const char *type);

/** As JSON: the suspects, the largest types by either size, and the main paths to each of those. */
void heap_report_with_paths(struct sheet *sheet, const struct heap_analysis *analysis);

void heap_report_changes(struct sheet *sheet, const struct heap_analysis *before,
			 const struct heap_analysis *after);
