/* discover.h: the managed processes that we can see, and choosing among them. */
#pragma once

#include "base/mem.h"
#include "runtime/runtime.h"
#include "target/container.h"
#include "target/diagnosis.h"

/** Strings are clean. */
struct process {
	struct target *target;
	struct runtime runtime;
	struct container container;
	char *name; /* the application's: its assembly, jar or program */
	char *user; /* as its own /etc/passwd has it, else the uid */
	char *pod, *pod_namespace; /* NULL where unknown */
};

typedef VEC(struct process) process_list;

/** Describe @target, taking ownership of it. */
void process_init(struct process *process, struct target *target);
void process_deinit(struct process *process);
void process_list_deinit(process_list *list);

/** As struct selector matches a name; or, if @name @is_pattern, as the shell would. */
bool process_has_name(const struct process *process, const char *name, bool is_pattern);

/** Each that is set must match. */
struct selector {
	const char *name; /* the application's or the program's, or a Java main class */
	const char *container; /* the start of an id, or a pod's name or uid */
	pid_t ancestor;
};

/** Append the managed processes that @selector matches, by pid. Fails if there is no /proc. */
MUST_CHECK struct error *discover(const struct selector *selector, process_list *list);

/** @process is not managed, and none that is can be seen: in a sidecar, pid 1 may be its own. */
bool diagnose_mistaken(struct diagnosis *diagnosis, const struct process *process);
