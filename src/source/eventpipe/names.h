/*
 * names.h: keep a recording's methods named even if its closing rundown never comes.
 *
 * A second session that is stopped at once gives a rundown of all that is there at the start. The
 * runtime's load events tell of what comes later.
 */
#pragma once

#include "source/eventpipe/client.h"
#include "source/eventpipe/splice.h"

/** Add the runtime provider with the load events that name methods. */
void names_add_provider(struct providers *providers);

/** Whether a session with @providers gets all those events. */
bool names_are_covered(const struct providers *providers);

/** Merge in the names from a block of the early rundown. */
void names_merge_rundown(struct splice *splice, const struct eventpipe_session *session,
			 const struct nettrace_block *block);

/** Merge in the names from a block of load events, unless a session with @main has them too. */
void names_merge_loads(struct splice *splice, const struct eventpipe_session *session,
		       const struct nettrace_block *block, const struct providers *main);
