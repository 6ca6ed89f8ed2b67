/* pod.h: what Kubernetes calls a process's pod and container, found without the API server. */
#pragma once

#include "runtime/discover.h"

/** Strings are owned, not clean, and NULL where unknown. */
struct pod {
	char *name, *space, *container;
};

/** @logs is the kubelet's folder of pods' logs, which need not exist. */
void pod_init(struct pod *pod, const struct process *process, const char *logs);
void pod_deinit(struct pod *pod);
