/* sleeper.h: the stack of a thread that is asleep, taken without waking it. */
#pragma once

#include "source/sampling/process.h"

/** Whether the thread is neither running nor ready to. */
bool sleeper_is_asleep(const struct sampled_process *process, pid_t tid);

/**
 * Fill the registers and the stack of @capture, which then points into @stack: whole pages, until
 * there are @limit bytes. Fails if the thread wakes meanwhile, and without the right to trace the
 * process.
 */
bool sleeper_capture(struct sampled_process *process, pid_t tid, size_t limit, struct buffer *stack,
		     struct capture *capture);
