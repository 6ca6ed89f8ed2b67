/* metrics.h: Mono's metrics, from the page of performance counters that it shares. */
#pragma once

#include "runtime/metric_reader.h"

struct metric_reader *mono_metrics_open(const struct metric_input *input);
