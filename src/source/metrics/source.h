/*
 * source.h: a live process's metrics, from what costs it nothing: /proc, its cgroups, and its
 * runtime's own memory. Nothing is asked of the process, so a reading never waits for it.
 */
#pragma once

#include "model/metric.h"
#include "target/cgroup.h"

struct metric_source;

/**
 * @target is borrowed. If the source @is_frugal, it takes about 0.1% of a processor at most for
 * counting descriptors and sockets: where there are thousands, some readings then lack them.
 */
struct metric_source *metric_source_open(const struct target *target, bool is_frugal);

/** Accepts NULL. */
void metric_source_close(struct metric_source *source);

/**
 * Read all metrics. The time is that of wait_now_ns(), and rates are since the last call. Once the
 * process has ended, only those of its cgroup are known, for as long as that exists.
 */
void metric_source_read(struct metric_source *source, struct metric_reading *reading_out);

/** The target's cgroups as of the last reading. */
const struct cgroup_state *metric_source_cgroup(const struct metric_source *source);
