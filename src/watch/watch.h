/* watch.h: profile processes continuously. */
#pragma once

#include "watch/options.h"

/** Run until an interrupt, or the end of the duration. Only a failure to start is an error. */
MUST_CHECK struct error *watch_run(const struct watch_options *options);
