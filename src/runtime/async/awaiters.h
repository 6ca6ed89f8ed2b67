/*
 * awaiters.h: put the samples of a resumed async method under the methods that await it.
 *
 * Its thread has only the thread pool's frames beneath it. The agent copies the boxes that the
 * stack points to, and their continuations; the box whose state machine the frame points to, and
 * that has the frame's type, tells the callers.
 */
#pragma once

#include "base/error.h"
#include "runtime/discover.h"

/**
 * A walker that steps no frames, and replaces the root end of finished walks. @memory_fd and @code
 * must outlast the walks. If the runtime is still starting, this fails and can be tried again.
 */
MUST_CHECK struct error *clr_awaiters_create(const struct process *process, int memory_fd,
					     struct dotnet_code *code,
					     struct runtime_walker **walker_out);
