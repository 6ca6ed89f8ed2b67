#include "runtime/discover.h"

#include "base/command.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"
#include "target/access.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#define NAMESPACE_FILE "/var/run/secrets/kubernetes.io/serviceaccount/namespace"
#define MAX_NAME 256

static char *application_name(const struct target *target)
{
	static const char *const extensions[] = { ".dll", ".exe", ".jar", ".war", ".java" };
	SCOPED(mem_drop) char *program = target_program(target);
	const char *application = command_application(program, &target->arguments);
	char *name = text_clean_copy(application ? text_basename(application) : program);

	for (size_t i = 0; i < ARRAY_SIZE(extensions); i++)
		if (text_ends_with(name, extensions[i]) && strlen(name) > strlen(extensions[i]))
			*strrchr(name, '.') = '\0';
	return name;
}

static char *user_name(const struct target *target)
{
	SCOPED(buffer_deinit) struct buffer users = { 0 };
	uid_t uid;
	gid_t gid;

	target_inner_ids(target, &uid, &gid);
	target_read_file(target, "/etc/passwd", MIB, &users);
	for (char *rest = users.data, *line; (line = strsep(&rest, "\n"));) {
		const char *name = strsep(&line, ":");
		uint64_t id;

		strsep(&line, ":");
		if (units_parse_number(strsep(&line, ":") ?: "", uid, uid, &id) &&
		    strlen(name) < MAX_NAME)
			return text_clean_copy(name);
	}
	return mem_printf("%u", target->credentials.uid);
}

/* The cgroup has only the pod's uid. Kubernetes puts its name and namespace in the container. */
static void find_pod(struct process *process)
{
	SCOPED(mem_drop) char *api = target_getenv(process->target, "KUBERNETES_SERVICE_HOST");
	SCOPED(mem_drop) char *host = target_getenv(process->target, "HOSTNAME");
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	if (!api && !process->container.pod_uid[0])
		return;
	if (host && *host && strlen(host) < MAX_NAME)
		process->pod = text_clean_copy(host);
	if (target_read_file(process->target, NAMESPACE_FILE, MAX_NAME, &text) && text.size)
		process->pod_namespace = text_clean_copy(text_trim(text.data));
}

void process_init(struct process *process, struct target *target)
{
	SCOPED(buffer_deinit) struct buffer membership = { 0 };

	fd_read_file(target->proc_fd, "cgroup", &membership);
	*process = (struct process){
		.target = target,
		.runtime = runtime_identify(target, true),
		.container = container_from_cgroups(membership.data),
		.user = user_name(target),
	};
	process->name = application_name(target);
	find_pod(process);
}

void process_deinit(struct process *process)
{
	target_close(process->target);
	free(process->name);
	free(process->user);
	free(process->pod);
	free(process->pod_namespace);
	*process = (struct process){ 0 };
}

void process_list_deinit(process_list *list)
{
	VEC_EACH (process, list)
		process_deinit(process);
	free(list->items);
}

static bool is_named(const char *wanted, const char *name, bool is_pattern, bool ignores_case)
{
	if (!name)
		return false;
	if (is_pattern)
		return !fnmatch(wanted, name, ignores_case ? FNM_CASEFOLD : 0);
	return !(ignores_case ? strcasecmp : strcmp)(wanted, name);
}

bool process_has_name(const struct process *process, const char *name, bool is_pattern)
{
	SCOPED(mem_drop) char *program = target_program(process->target);
	const char *dot = process->runtime.has_jvm_attach ? strrchr(process->name, '.') : NULL;

	return is_named(name, process->name, is_pattern, true) ||
	       is_named(name, program, is_pattern, false) ||
	       is_named(name, process->target->name, is_pattern, false) ||
	       is_named(name,
			text_basename(command_application(program, &process->target->arguments) ?:
					      program),
			is_pattern, false) ||
	       is_named(name, dot ? dot + 1 : NULL, is_pattern, false);
}

static bool matches_container(const struct process *process, const char *wanted)
{
	/* Kubernetes reports ids as "containerd://ID". */
	const char *id = text_basename(wanted);

	return *id && (text_starts_with(process->container.id, id) ||
		       !strcmp(id, process->container.pod_uid) || !strcmp(id, process->pod ?: ""));
}

static int by_pid(const void *left, const void *right)
{
	const struct process *a = left, *b = right;

	return COMPARE(a->target->pid, b->target->pid);
}

struct error *discover(const struct selector *selector, process_list *list)
{
	SCOPED(fd_close_folder) DIR *proc = fd_open_folder(AT_FDCWD, "/proc");

	if (!proc || access("/proc/self", F_OK))
		return error_os(errno, "cannot list processes in /proc");
	for (const struct dirent *entry; (entry = readdir(proc));) {
		SCOPED(target_drop) struct target *target = NULL;
		struct process process;
		uint64_t pid;

		if (!units_parse_number(entry->d_name, 1, INT32_MAX, &pid) ||
		    (selector->ancestor && !pid_descends_from((pid_t)pid, selector->ancestor)) ||
		    error_ignore(target_open((pid_t)pid, &target)) ||
		    !runtime_identify(target, false).is_managed)
			continue;
		process_init(&process, MOVE(target));
		if (process.runtime.is_managed &&
		    (!selector->name || process_has_name(&process, selector->name, false)) &&
		    (!selector->container || matches_container(&process, selector->container)))
			VEC_PUSH(list, process);
		else
			process_deinit(&process);
	}
	VEC_SORT(list, by_pid);
	return NULL;
}

bool diagnose_mistaken(struct diagnosis *d, const struct process *process)
{
	SCOPED(process_list_deinit) process_list others = { 0 };

	if (process->runtime.is_managed || process->runtime.is_guess)
		return false;
	error_ignore(discover(&(struct selector){ 0 }, &others));
	return !others.count && diagnose_visibility(d);
}
