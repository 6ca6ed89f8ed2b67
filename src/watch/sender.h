/* sender.h: the process that posts what is in the spool. */
#pragma once

#include "watch/push.h"

/**
 * Send on @channel a string that says why it cannot start, or is empty. Then post whenever a
 * message comes, and once more when the channel ends.
 */
void sender_run(const struct push *push, int channel);
