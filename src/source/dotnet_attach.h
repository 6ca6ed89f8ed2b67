/* dotnet_attach.h: connect to a .NET runtime: a running one, a launched one, or one at a port. */
#pragma once

#include "source/engine.h"

/**
 * Connect @subject->endpoint to the runtime, and set ->found if its process can be seen.
 *
 * Of a command, the first runtime that starts in it or its children is taken, and held at start-up.
 * A port is "PATH", "PATH,listen" or "PATH,connect"; listening has no deadline.
 */
MUST_CHECK struct error *dotnet_attach(struct subject *subject, const struct recording *recording,
				       struct runtime_greeting *greeting_out);

/** Let a runtime that waits at start-up go on. */
MUST_CHECK struct error *dotnet_resume(struct subject *subject, const struct recording *recording);
