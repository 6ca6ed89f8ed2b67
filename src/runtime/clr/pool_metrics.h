/* pool_metrics.h: the size of .NET's thread pool and the length of its queue, from its objects. */
#pragma once

#include "runtime/clr/coreclr.h"

struct pool_metrics;

/** The result is released with free(). It needs the image of @clr, but not @clr itself. */
struct pool_metrics *pool_metrics_create(struct coreclr *clr);

/** Fill in @totals as runtime/metric_reader.h says. Returns false if a GC got in the way. */
bool pool_metrics_read(struct pool_metrics *pool, double *totals);
