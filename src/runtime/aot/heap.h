/* heap.h: a live NativeAOT program, as the heap walker sees it. */
#pragma once

#include "runtime/clr/runtime.h"
#include "runtime/metric_reader.h"

/** See coreclr_runtime_open(). The program itself tells its version, so @major may be 0. */
MUST_CHECK struct error *aot_runtime_open(const struct clr_image *image, unsigned major,
					  struct clr_runtime **runtime_out);

/** It gives the heap's sizes. */
struct metric_reader *aot_metrics_open(const struct metric_input *input);
