/* seccomp.h: whether a JVM's seccomp filter would kill it for the calls of its attach listener. */
#pragma once

#include "target/diagnosis.h"

/**
 * Return whether it would or might, and then fill @diagnosis. Reading the filter takes
 * CAP_SYS_ADMIN and no filter on ourselves, and stops the JVM's main thread for a moment.
 */
bool jvm_diagnose_filter(struct diagnosis *diagnosis, const struct target *target);
