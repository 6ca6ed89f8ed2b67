/* capture.h: a worker's saving of a recording, of stacks or of a heap snapshot in the folder. */
#pragma once

#include "watch/worker.h"

/** Do the job, and tell @channel how it went. */
void capture_run(const struct assignment *assignment, int channel);
