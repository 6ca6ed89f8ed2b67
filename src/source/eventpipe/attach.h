/* attach.h: get in touch with a runtime: a running one, one that we launch, or one at a port. */
#pragma once

#include "protocol/dotnet/endpoint.h"
#include "source/engine.h"
#include "target/launch.h"

/** Start from ATTACHMENT_INIT. */
struct attachment {
	struct endpoint endpoint;
	const struct target *target; /* NULL if we cannot see the process */
	struct target *own_target;
	struct runtime_greeting greeting;
	struct launch launch;
	bool is_fresh; /* it is held at start-up, and has loaded nothing yet */
};

#define ATTACHMENT_INIT ((struct attachment){ .endpoint = ENDPOINT_INIT })

/** Kills a launched command that still runs. */
void attachment_deinit(struct attachment *attachment);

/** @target must outlive the attachment. */
MUST_CHECK struct error *attach_to_process(struct attachment *attachment,
					   const struct target *target,
					   const struct recording *recording);

/** @port is "PATH", "PATH,listen" or "PATH,connect". Listening waits as long as it takes. */
MUST_CHECK struct error *attach_to_port(struct attachment *attachment, const char *port,
					const struct recording *recording);

/** Run @argv, and take the first runtime that starts in it or its children. */
MUST_CHECK struct error *attach_by_launch(struct attachment *attachment, char **argv,
					  enum launch_io io, const struct recording *recording);

/**
 * Wait for the launched command to end, until @deadline_ns or an interrupt, and say whether it has.
 * Runtimes that it starts meanwhile are told to carry on.
 */
bool attachment_await_command(struct attachment *attachment, uint64_t deadline_ns);
