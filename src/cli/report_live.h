/* report_live.h: what report records of a live process: all that is cheap and can be had. */
#pragma once

#include "cli/live.h"
#include "report/topics.h"

/**
 * Record the chosen target for @topic; or, if that is NULL, for the events that -e names, or else
 * for the verdict. Where no engine can do it all, less is recorded.
 */
MUST_CHECK struct error *report_live_record(struct live *live, const struct topic *topic);
