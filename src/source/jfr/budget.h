/* budget.h: what Flight Recorder takes from a JVM, and whether the JVM can afford it. */
#pragma once

#include "target/diagnosis.h"

/** A recording ends when fewer are left, since a JVM shuts down if it cannot open a new chunk. */
#define JFR_DESCRIPTOR_RESERVE 6

/**
 * Return whether the JVM cannot afford a recording, and then fill @diagnosis. One that listens is
 * asked, in ways that it can afford; any other is judged by its options and counters. Otherwise set
 * *@folder_out, unless that is NULL, to the folder nearest to where its chunks will be. The caller
 * frees it.
 */
bool jfr_diagnose_cost(struct diagnosis *diagnosis, const struct target *target,
		       uint64_t timeout_ns, char **folder_out);

/**
 * Whether the JVM is using up a CPU quota so small that a first start would take seconds of it.
 * Under such a quota, this looks for half a second.
 */
bool jfr_start_would_starve(const struct target *target);
