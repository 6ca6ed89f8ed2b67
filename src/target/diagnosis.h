/* diagnosis.h: why a process cannot be reached, and what to change. */
#pragma once

#include "base/mem.h"
#include "target/target.h"

/** Strings are owned, and NULL where there is nothing to say. */
struct diagnosis {
	const char *cause; /* a stable word for scripts; NULL if all is well */
	char *detail; /* without a cause, a note for the user */
	char *fix;
	char *docker; /* flags of "docker run" */
	char *kubernetes; /* lines of a pod spec, as one-line YAML */
};

void diagnosis_deinit(struct diagnosis *diagnosis);

/** Set the cause and its detail. Returns true, for the checks below. */
PRINTF_LIKE(3, 4)
bool diagnosis_blame(struct diagnosis *diagnosis, const char *cause, const char *format, ...);

/** Set the remedies, taking ownership of each. Returns true. */
bool diagnosis_advise(struct diagnosis *diagnosis, char *fix, char *docker, char *kubernetes);

/** diagnosis_advise() of a fix that needs no setting of Docker or Kubernetes. */
PRINTF_LIKE(2, 3) bool diagnosis_suggest(struct diagnosis *diagnosis, const char *format, ...);

/** Advise one capability, @name without "CAP_"; or what @alternative says, unless it is NULL. */
bool diagnosis_advise_capability(struct diagnosis *diagnosis, const char *name,
				 const char *alternative);

/* Checks that hold for any engine. Each returns whether it found a cause. */

/** We see no managed process, or not the one asked for. */
bool diagnose_visibility(struct diagnosis *diagnosis);

/** The kernel does not let us into the target's /proc folder, or to a file of its user. */
bool diagnose_credentials(struct diagnosis *diagnosis, const struct target *target);

/** Our own seccomp profile refuses Unix sockets. */
bool diagnose_own_seccomp(struct diagnosis *diagnosis);

/** The target is frozen or stopped. */
bool diagnose_halted(struct diagnosis *diagnosis, const struct target *target);

/** The target cannot make files in its temporary @folder. */
bool diagnose_tmpdir(struct diagnosis *diagnosis, const struct target *target, const char *folder);
