/* container.h: the container and pod that a process's cgroup paths name. */
#pragma once

#include "base/util.h"

/** Each is "" if the paths do not have it. */
struct container {
	char id[65];
	char pod_uid[37];
	const char *manager; /* "docker", "containerd", "cri-o" or "podman" */
};

/** Read the text of /proc/PID/cgroup, of either version and with either cgroup driver. */
struct container container_from_cgroups(const char *membership);
