/* metrics.h: a JVM's metrics, from the counters that jstat reads. */
#pragma once

#include "runtime/metric_reader.h"

struct metric_reader *hotspot_metrics_open(const struct metric_input *input);
