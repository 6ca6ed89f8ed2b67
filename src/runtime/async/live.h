/* live.h: the CoreCLR of a running process, read through a descriptor of its memory. */
#pragma once

#include "runtime/clr/coreclr.h"
#include "runtime/runtime_file.h"
#include "target/memory_view.h"

/** All zeroes is a closed one. It points to itself, so it must stay where it is. */
struct live_coreclr {
	struct memory_view view;
	struct runtime_file file;
	struct clr_image image;
	struct coreclr clr;
};

/** Fail with ERROR_UNSUPPORTED if @process is known to run a version that cannot be read. */
MUST_CHECK struct error *live_coreclr_check(const struct process *process, unsigned *major_out);

/** @memory_fd is borrowed. Call live_coreclr_deinit() either way. */
MUST_CHECK struct error *live_coreclr_init(struct live_coreclr *live, const struct process *process,
					   int memory_fd);
void live_coreclr_deinit(struct live_coreclr *live);
