/* attach.h: HotSpot's attach mechanism, through which jcmd's commands are run. */
#pragma once

#include "target/diagnosis.h"

/**
 * A connection to the listener of @target itself; or -1 with errno set, to ENOENT if it has none.
 */
int jvm_connect(const struct target *target);

/**
 * See to it that the JVM listens, by SIGQUIT if it is proven to expect that. If it is not, the
 * reason is in @diagnosis.
 */
MUST_CHECK struct error *jvm_attach(const struct target *target, uint64_t timeout_ns,
				    struct diagnosis *diagnosis);

/**
 * Run a command of jcmd, and replace @reply with what it prints. Many commands tell of failure only
 * there. The first interrupt does not end the wait, since a recording must still be stopped.
 */
MUST_CHECK PRINTF_LIKE(4, 5) struct error *jvm_command(const struct target *target,
						       uint64_t timeout_ns, struct buffer *reply,
						       const char *format, ...);

/** The same for loading the JVMTI agent at @path. */
MUST_CHECK struct error *jvm_load_agent(const struct target *target, uint64_t timeout_ns,
					struct buffer *reply, const char *path);

/** Whether it neither listens to us nor can be made to, and why. It sends no signal. */
bool jvm_diagnose_attach(struct diagnosis *diagnosis, const struct target *target);

/** How many threads it has, its own among them. */
uint64_t jvm_thread_count(const struct target *target);

/** An error that quotes @reply, which was to @command. */
MUST_CHECK struct error *jvm_refusal(const char *command, const struct buffer *reply);
