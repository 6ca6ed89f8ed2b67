/* walk_check.h: find out before sampling whether a runtime's frames could be walked. */
#pragma once

#include "runtime/discover.h"

/** Whether the memory of @process can be read, but its runtime's walker cannot make sense of it. */
bool diagnose_unwalkable(struct diagnosis *diagnosis, const struct process *process);
