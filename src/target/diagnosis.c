#include "target/diagnosis.h"

#include "base/fd.h"
#include "base/text.h"
#include "target/access.h"
#include "target/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define CAP(name) ((uint64_t)1 << CAP_##name)

void diagnosis_deinit(struct diagnosis *diagnosis)
{
	free(diagnosis->detail);
	free(diagnosis->fix);
	free(diagnosis->docker);
	free(diagnosis->kubernetes);
	*diagnosis = (struct diagnosis){ 0 };
}

bool diagnosis_blame(struct diagnosis *diagnosis, const char *cause, const char *format, ...)
{
	diagnosis_deinit(diagnosis);
	diagnosis->cause = cause;
	diagnosis->detail = MEM_PRINTF_ARGUMENTS(format);
	return true;
}

bool diagnosis_advise(struct diagnosis *diagnosis, char *fix, char *docker, char *kubernetes)
{
	diagnosis->fix = fix;
	diagnosis->docker = docker;
	diagnosis->kubernetes = kubernetes;
	return true;
}

bool diagnosis_suggest(struct diagnosis *diagnosis, const char *format, ...)
{
	return diagnosis_advise(diagnosis, MEM_PRINTF_ARGUMENTS(format), NULL, NULL);
}

bool diagnose_visibility(struct diagnosis *d)
{
	if (access("/proc/self", F_OK))
		return diagnosis_blame(d, "no-proc",
				       "/proc is not mounted, so no process can be seen") &&
		       diagnosis_suggest(d, "mount it: mount -t proc proc /proc");
	if (pids_are_the_hosts())
		return false;

	SCOPED(buffer_deinit) struct buffer ours = { 0 };
	SCOPED(buffer_deinit) struct buffer first = { 0 };

	/* If the namespace's first process is another container's, it is shared already. */
	fd_read_file(AT_FDCWD, "/proc/self/cgroup", &ours);
	if (fd_read_file(AT_FDCWD, "/proc/1/cgroup", &first) && strcmp(ours.data, first.data) != 0)
		return false;
	diagnosis_blame(
		d, "pid-namespace",
		"sideflame is in a pid namespace that the application does not share, so it "
		"cannot see the processes of other containers");
	return diagnosis_advise(
		d, mem_strdup("share the application's pid namespace with sideflame's container"),
		mem_strdup("--pid=container:APP"),
		mem_strdup("shareProcessNamespace: true   (or: kubectl debug --target=APP)"));
}

static bool blame_ids(struct diagnosis *d, const struct credentials *self,
		      const struct credentials *other)
{
	if (self->uid != other->uid)
		diagnosis_blame(d, "uid-mismatch",
				"the process runs as uid %u and sideflame as uid %u, without the "
				"capabilities to cross over",
				other->uid, self->uid);
	else
		diagnosis_blame(
			d, "gid-mismatch",
			"the process runs as gid %u and sideflame as gid %u; the kernel wants "
			"the uid and the gid to match",
			other->gid, self->gid);
	return diagnosis_advise(
		d,
		mem_printf("run sideflame as uid %u and gid %u (or as root with SETUID and SETGID)",
			   other->uid, other->gid),
		mem_printf("--user %u:%u", other->uid, other->gid),
		mem_printf("securityContext: {runAsUser: %u, runAsGroup: %u}", other->uid,
			   other->gid));
}

/* @names are one or two capabilities. They take effect only in a process that is root. */
static bool advise_capabilities(struct diagnosis *d, const char *first, const char *second)
{
	bool is_root = !geteuid();

	return diagnosis_advise(d,
				mem_printf("run sideflame as root with %s%s%s", first,
					   second ? " and " : "", second ?: ""),
				mem_printf("%s--cap-add %s%s%s", is_root ? "" : "--user 0 ", first,
					   second ? " --cap-add " : "", second ?: ""),
				mem_printf("securityContext: {%scapabilities: {add: [%s%s%s]}}",
					   is_root ? "" : "runAsUser: 0, ", first,
					   second ? ", " : "", second ?: ""));
}

bool diagnosis_advise_capability(struct diagnosis *diagnosis, const char *name,
				 const char *alternative)
{
	advise_capabilities(diagnosis, name, NULL);
	if (alternative)
		mem_replace(&diagnosis->fix, mem_printf("%s, or %s", diagnosis->fix, alternative));
	return true;
}

/* Why even the same uid and gid are refused; see ptrace(2), "Ptrace access mode checking". */
static const char *ptrace_obstacle(const struct target *target, const struct credentials *self)
{
	struct stat status;
	uid_t uid;
	gid_t gid;

	/* Taking another uid drops all our capabilities. */
	if (target->credentials.permitted &
	    ~(self->uid == target->credentials.uid ? self->effective : 0))
		return "holds capabilities that sideflame lacks";
	target_inner_ids(target, &uid, &gid);
	if (uid != target->credentials.uid)
		return "is in another user namespace";
	if (!fstatat(target->proc_fd, "environ", &status, 0) &&
	    status.st_uid != target->credentials.uid)
		return "is not dumpable (it changed its ids, or its program has capabilities)";
	return NULL;
}

bool diagnose_credentials(struct diagnosis *d, const struct target *target)
{
	struct credentials self = credentials_of_self();
	const struct credentials *other = &target->credentials;
	const char *obstacle = self.effective & CAP(SYS_PTRACE) ? NULL :
								  ptrace_obstacle(target, &self);
	uint64_t to_become = CAP(SETUID) | CAP(SETGID);

	if (obstacle)
		return diagnosis_blame(d, "missing-capability",
				       "the process %s, so the kernel asks for CAP_SYS_PTRACE",
				       obstacle) &&
		       advise_capabilities(d, "SYS_PTRACE", other->uid ? "DAC_OVERRIDE" : NULL);
	if ((self.uid == other->uid && self.gid == other->gid) ||
	    (self.effective & to_become) == to_become)
		return false;
	if (self.uid || !other->uid)
		return blame_ids(d, &self, other);
	diagnosis_blame(
		d, "missing-capability",
		"sideflame is root, but has neither SETUID and SETGID to become uid %u, nor "
		"SYS_PTRACE and DAC_OVERRIDE to do without",
		other->uid);
	return advise_capabilities(d, "SETUID", "SETGID");
}

bool diagnose_own_seccomp(struct diagnosis *d)
{
	if (!credentials_of_self().seccomp_filters)
		return false;
	/* "/" is no socket, so without seccomp this fails with ECONNREFUSED or ENOTSOCK. */
	SCOPED(fd_close) int root = open("/", O_PATH | O_CLOEXEC);
	int fd = socket_connect(root);

	fd_close(&fd);

	if (errno != EPERM && errno != ENOSYS && errno != EAFNOSUPPORT)
		return false;
	diagnosis_blame(d, "seccomp", "sideflame's seccomp profile refuses Unix sockets (%s)",
			strerror(errno));
	return diagnosis_advise(
		d, mem_strdup("give sideflame's container the default profile"),
		mem_strdup("--security-opt seccomp=builtin"),
		mem_strdup("securityContext: {seccompProfile: {type: RuntimeDefault}}"));
}

bool diagnose_halted(struct diagnosis *d, const struct target *target)
{
	char state = target_state(target);

	if (cgroup_state_of(target).is_frozen)
		return diagnosis_blame(d, "frozen",
				       "the process is frozen: its cgroup is paused") &&
		       diagnosis_advise(
			       d, mem_strdup("resume its container"),
			       mem_strdup("docker unpause APP"),
			       mem_strdup(
				       "no pod setting; on the node: ctr -n k8s.io task resume ID"));
	if (state != 'T' && state != 't')
		return false;
	diagnosis_blame(d, "stopped", "the process is frozen: %s has stopped it",
			state == 'T' ? "a signal" : "a debugger");
	return diagnosis_advise(d,
				state == 'T' ?
					mem_printf("continue it: kill -CONT %d", target->pid) :
					mem_strdup("continue it in the debugger"),
				NULL, NULL);
}

static bool may_write(const struct target *target, const struct stat *folder)
{
	const struct credentials *user = &target->credentials;

	if (user->effective & CAP(DAC_OVERRIDE))
		return true;
	if (folder->st_uid == user->uid)
		return folder->st_mode & S_IWUSR;
	/* It may be in the folder's group by way of its other groups, as with fsGroup. */
	return folder->st_mode &
	       (S_IWOTH | (folder->st_gid == user->gid || folder->st_gid ? S_IWGRP : 0));
}

static const char *tmpdir_fault(const struct target *target, const char *folder)
{
	SCOPED(fd_close) int fd = target_open_path(target, folder);
	struct statvfs system;
	struct stat status;

	if (fd < 0)
		return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? "does not exist" :
									       NULL;
	if (fstat(fd, &status) || fstatvfs(fd, &system))
		return NULL;
	if (!S_ISDIR(status.st_mode))
		return "is not a folder";
	if (system.f_flag & ST_RDONLY)
		return "is on a read-only file system";
	if (system.f_files && !system.f_ffree)
		return "is full";
	return may_write(target, &status) ? NULL : "may not be written by the process's user";
}

bool diagnose_tmpdir(struct diagnosis *d, const struct target *target, const char *folder)
{
	const char *fault = tmpdir_fault(target, folder);

	if (!fault)
		return false;
	diagnosis_blame(d, "no-writable-tmp",
			"the process has no writable temporary folder: its %s %s", folder, fault);
	return diagnosis_advise(
		d, mem_printf("give the application a writable %s, and restart it", folder),
		mem_printf("--tmpfs %s", folder),
		mem_printf("volumeMounts: [{name: tmp, mountPath: %s}]   and   "
			   "volumes: [{name: tmp, emptyDir: {}}]",
			   folder));
}
