/* gcdump.h: heap snapshots as dotnet-gcdump and PerfView have them, for every runtime. */
#pragma once

#include "base/output.h"
#include "format/heap_format.h"
#include "model/heap/analysis.h"

extern const struct heap_format gcdump_format;

/** Append the reachable objects to @output; the caller publishes it. */
MUST_CHECK struct error *gcdump_write(const struct heap_analysis *analysis, struct output *output);
