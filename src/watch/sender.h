/* sender.h: the process that posts what is in the spool, with libcurl. */
#pragma once

#include "watch/push.h"

/** Fail if @options could never work. */
MUST_CHECK struct error *sender_check(const struct push_options *options);

/**
 * Send on @channel a string that says why it cannot start, or is empty. Then post whenever a
 * message comes, and once more when the channel ends.
 */
void sender_run(const struct push *push, int channel);
