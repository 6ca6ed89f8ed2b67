/*
 * source.h: a live process's metrics, from what costs it nothing: /proc, its cgroups, and its
 * runtime's own memory. Nothing is asked of the process, so one that is stuck is read too.
 */
#pragma once

#include "model/metric.h"
#include "target/cgroup.h"

struct metric_source;

/**
 * Three things take longer in a large process: counting its descriptors, adding up its threads'
 * waits, and walking its heap's regions. Each is left out of a reading if it would take more than
 * this share of a processor. A rate that was left out is next given over the time since it was
 * known.
 */
enum metric_effort {
	METRICS_THOROUGH, /* 5%; and a reading may wait 50 ms for a collection to end */
	METRICS_FRUGAL, /* 0.2% */
	METRICS_SPARING, /* 0.01%, for one of many processes */
};

/** @target is borrowed. */
struct metric_source *metric_source_open(const struct target *target, enum metric_effort effort);

/** Accepts NULL. */
void metric_source_close(struct metric_source *source);

/**
 * Read all metrics. The time is that of wait_now_ns(), and rates are since the last call. Once the
 * process has ended, only those of its cgroup are known, for as long as that exists.
 */
void metric_source_read(struct metric_source *source, struct metric_reading *reading_out);

/** The target's cgroups as of the last reading. */
const struct cgroup_state *metric_source_cgroup(const struct metric_source *source);
