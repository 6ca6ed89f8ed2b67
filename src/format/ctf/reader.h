/* reader.h: the events of CTF traces, as LTTng writes them. */
#pragma once

#include "model/profile.h"

/** Whether this build has libbabeltrace2. */
extern const bool ctf_is_readable;

/**
 * Read the @count traces in @folders, each of which holds a metadata file, as one. It fills the
 * info of @profile and feeds its ->events, but does not finish those.
 */
MUST_CHECK struct error *ctf_read(char *const *folders, size_t count, struct profile *profile);
