#include "runtime/pod.h"

#include "base/fd.h"
#include "base/text.h"
#include "target/access.h"

#include <fcntl.h>
#include <sys/stat.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define PODS "/pods/"
#define CONTAINERS "/containers/"

/* Keep the first value that is found. Takes @value. */
static void keep_first(char **slot, char *value)
{
	if (!*slot && value && *value)
		*slot = value;
	else
		free(value);
}

static char *copy(const char *text)
{
	return text ? mem_strdup(text) : NULL;
}

/*
 * The termination log is a mount of ".../pods/UID/containers/NAME/HASH". Its uid serves where a
 * cgroup namespace hides the pod's cgroup. Returns the pod's uid, or NULL.
 */
static char *find_uid(const struct container *container, const char *mounts, char **name_out)
{
	char *known = *container->pod_uid ? mem_strdup(container->pod_uid) : NULL;

	for (const char *at = mounts; (at = strstr(at, PODS)); at++) {
		const char *uid = at + strlen(PODS), *end = uid + strspn(uid, NAME_LETTERS);

		if (end == uid || !text_starts_with(end, CONTAINERS))
			continue;
		const char *name = end + strlen(CONTAINERS);

		if (name_out)
			keep_first(name_out, mem_strndup(name, strspn(name, NAME_LETTERS)));
		return known ?: mem_strndup(uid, (size_t)(end - uid));
	}
	return known;
}

/* Entries are "NAMESPACE_POD_UID", and none of the three may hold an underscore. */
static void read_logs(struct pod *pod, const char *logs, const char *uid)
{
	SCOPED(fd_close_folder) DIR *folder = opendir(logs);

	for (struct dirent *entry; folder && (entry = readdir(folder));) {
		char *rest = entry->d_name;
		const char *space = strsep(&rest, "_"), *name = strsep(&rest, "_");

		if (!rest || strcmp(rest, uid) != 0)
			continue;
		keep_first(&pod->space, copy(space));
		keep_first(&pod->name, copy(name));
	}
}

/*
 * A pod's containers share a network namespace. So do all pods with hostNetwork, so the namespace
 * is compared only if neither uid is known.
 */
static bool is_in_our_pod(const struct process *process, const char *uid)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	struct stat ours, theirs;

	fd_read_file(AT_FDCWD, "/proc/self/cgroup", &text);
	struct container own = container_from_cgroups(text.data);

	fd_read_file(AT_FDCWD, "/proc/self/mountinfo", &text);
	SCOPED(mem_drop) char *own_uid = find_uid(&own, text.data, NULL);

	if (own_uid || *process->container.pod_uid)
		return !strcmp(own_uid ?: "", uid ?: "");
	return !stat("/proc/self/ns/net", &ours) &&
	       !fstatat(process->target->proc_fd, "ns/net", &theirs, 0) &&
	       ours.st_ino == theirs.st_ino;
}

/* "search NAMESPACE.svc.cluster.local svc.cluster.local cluster.local" */
static char *searched_space(const struct target *target)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	target_read_file(target, "/etc/resolv.conf", 4 * KIB, &text);
	const char *first = text_find_key(text.data, "search") ?: "";
	size_t length = strspn(first, NAME_LETTERS);

	return text_starts_with(first + length, ".svc.") ? mem_strndup(first, length) : NULL;
}

void pod_init(struct pod *pod, const struct process *process, const char *logs)
{
	const struct target *target = process->target;
	SCOPED(buffer_deinit) struct buffer mounts = { 0 };

	*pod = (struct pod){ 0 };
	target_read_proc(target, "mountinfo", &mounts);
	SCOPED(mem_drop) char *uid = find_uid(&process->container, mounts.data, &pod->container);

	if (uid)
		read_logs(pod, logs, uid);
	keep_first(&pod->name, target_getenv(target, "POD_NAME"));
	keep_first(&pod->space, target_getenv(target, "POD_NAMESPACE"));
	if (is_in_our_pod(process, uid)) {
		keep_first(&pod->name, copy(getenv("POD_NAME")));
		keep_first(&pod->space, copy(getenv("POD_NAMESPACE")));
	}
	keep_first(&pod->name, copy(process->pod));
	keep_first(&pod->space, copy(process->pod_namespace));
	if (pod->name && !pod->space)
		keep_first(&pod->space, searched_space(target));
}

void pod_deinit(struct pod *pod)
{
	free(pod->name);
	free(pod->space);
	free(pod->container);
}
