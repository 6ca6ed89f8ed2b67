/* runtime_totals.h: a target's runtime as a reader of metrics, which is opened once that is up. */
#pragma once

#include "runtime/metric_reader.h"
#include "runtime/runtime_image.h"

/** It points to itself, so it must stay where it is. */
struct runtime_totals {
	struct metric_input input;
	struct metric_reader *reader; /* NULL until it can be had */
	unsigned tries;
	uint64_t due_ns;

	int memory_fd;
	struct runtime_image opened;
};

void runtime_totals_init(struct runtime_totals *runtime, const struct target *target,
			 bool is_thorough);
void runtime_totals_deinit(struct runtime_totals *runtime);

/** Its ->reader, which it tries to open if it has none and the time has come; or NULL. */
struct metric_reader *runtime_totals_reader(struct runtime_totals *runtime, uint64_t now_ns);
