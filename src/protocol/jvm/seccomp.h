/* seccomp.h: whether a JVM's seccomp filter would kill it for the calls of its attach listener. */
#pragma once

#include "target/target.h"

/**
 * The name of such a call; or NULL if there is none, or the filter cannot be read. Reading takes
 * CAP_SYS_ADMIN and no filter on ourselves, and stops the JVM's main thread for a moment.
 */
const char *jvm_lethal_attach_call(const struct target *target);
