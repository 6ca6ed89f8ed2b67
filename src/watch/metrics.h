/* metrics.h: how watch is faring, in Prometheus's text format. */
#pragma once

#include "watch/scrapes.h"

#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

void metrics_write(const struct scrapes *scrapes, struct buffer *out);
