/*
 * missed.h: give the CPU time that no sample stands for a frame of its own.
 *
 * A timer that belongs to a thread never fires if the thread ends first. Without that frame, the
 * threads that last would be shown with the shares of those that do not.
 */
#pragma once

#include "base/util.h"

struct sampled_process;
struct sampler;

/** A process's account, since it was last settled. All zeroes is one that has not been opened. */
struct missed_time {
	uint64_t since_ns;
	uint64_t first_cpu_ns; /* the kernel's count at that time */
	uint64_t intervals; /* that samples stand for */
	bool has_missed; /* ever, enough to be written */
};

/** All captures up to @now_ns have been given: write what @process has used beyond them. */
void missed_time_review(struct sampler *sampler, struct sampled_process *process, uint64_t now_ns);
