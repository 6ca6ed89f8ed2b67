/*
 * findings.h: what the HTML page says beside its graphs, as the JSON that viewer/summary.js reads.
 */
#pragma once

#include "model/heap/analysis.h"
#include "model/sites.h"

/** The problems, routes and calls of @profile; NULL if it has no records. The caller frees it. */
char *findings_of_profile(struct profile *profile, purpose_finder purpose_of);

/** What holds the memory of @heap; or what grew since @earlier, unless that is NULL. Likewise. */
char *findings_of_heap(const struct heap_analysis *heap, const struct heap_analysis *earlier);
