/* reader.h: what other code shares with the reader of thread dumps. */
#pragma once

#include "model/profile.h"

/*
 * The jcmd engine ends a dump with one of these lines. The first is followed by groups of virtual
 * threads: each a line with its count, and then its frames. The second goes on with the reason.
 */
#define THREAD_DUMP_VIRTUAL "Unmounted virtual threads, counted by sideflame:"
#define THREAD_DUMP_VIRTUAL_GAP "Virtual threads are not listed by sideflame: "

/** Add to ->holdings of @profile what the owners of wanted locks do in the dump @text. */
void thread_dump_add_holdings(struct profile *profile, const char *text);
