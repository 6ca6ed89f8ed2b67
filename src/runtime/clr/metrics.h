/* metrics.h: the metrics of CoreCLR and NativeAOT, from their memory. */
#pragma once

#include "runtime/clr/gc.h"
#include "runtime/metric_reader.h"

struct metric_reader *coreclr_metrics_open(const struct metric_input *input);

/** A reader of the heap's sizes alone. */
struct metric_reader *gc_metrics_open(const struct gc *gc, const struct metric_input *input);
