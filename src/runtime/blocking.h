/* blocking.h: what the blocking methods of .NET's and Java's libraries wait for. */
#pragma once

#include <stdbool.h>

enum blocker {
	BLOCKER_NONE, /* the method does not block, or is not known */
	BLOCKER_WORK, /* a queue's next item or a server's next connection: an idle thread */
	BLOCKER_POOL, /* a connection from a pool */
	BLOCKER_SEMAPHORE,
	BLOCKER_CALL, /* the answer of a database or an HTTP server */
	BLOCKER_READ,
	BLOCKER_WRITE,
	BLOCKER_SLEEP,
	BLOCKERS,
};

enum blocker runtime_blocker_of(const char *method);

/** Whether @method asks for a collection. */
bool runtime_asks_for_gc(const char *method);
