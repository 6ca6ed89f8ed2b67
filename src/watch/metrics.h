/* metrics.h: how watch is faring, in Prometheus's text format. */
#pragma once

#include "watch/scrapes.h"

#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

/** The targets' own metrics have their labels, and are written only @with_targets. */
void metrics_write(const struct scrapes *scrapes, bool with_targets, struct buffer *out);
