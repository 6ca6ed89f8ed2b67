/* deadlocks.h: the deadlocks of a profile's snapshots, as records. */
#pragma once

#include "model/sites.h"

/** Add a RECORD_DEADLOCK for each thread that is in one in the last snapshot of locks, if any. */
void waits_record_deadlocks(struct profile *profile, purpose_finder purpose_of);
