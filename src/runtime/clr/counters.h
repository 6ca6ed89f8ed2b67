/*
 * counters.h: CoreCLR's own counts of collections, pauses, allocations, exceptions and
 * compilations. They are what GC.GetTotalPauseDuration() and its kin would return; see
 * symbols/getter.h.
 */
#pragma once

#include "runtime/clr/descriptor.h"

struct clr_counters;

/** @image must outlast the result, which is released with free(). NULL unless it is for x86-64. */
struct clr_counters *clr_counters_create(const struct clr_image *image);

/** Fill in @totals as runtime/metric_reader.h says. */
void clr_counters_read(struct clr_counters *counters, double *totals);
