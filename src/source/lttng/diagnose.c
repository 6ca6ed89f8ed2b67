#include "source/lttng/diagnose.h"

#include "base/fd.h"
#include "base/folder.h"
#include "base/text.h"
#include "source/mono/module.h"
#include "symbols/cpu.h"
#include "symbols/elf_file.h"
#include "target/access.h"
#include "target/mappings.h"

#include <unistd.h>

#define LIBRARY "liblttng-ust.so."
#define SHM "/dev/shm"

bool diagnose_lttng_tools(struct diagnosis *d, const struct lttng_daemon *daemon)
{
	SCOPED(mem_drop) char *client = folder_find_program("lttng");
	SCOPED(mem_drop) char *server = folder_find_program("lttng-sessiond");

	if (client && (server || daemon->is_running))
		return false;
	return diagnosis_blame(d, "no-lttng-tools", "there is no %s on sideflame's PATH",
			       client ? "lttng-sessiond" : "lttng") &&
	       diagnosis_suggest(d, "install lttng-tools where sideflame runs");
}

/* A setting of the runtime: hexadecimal, and DOTNET_ wins over COMPlus_ where it is known. */
static unsigned long read_setting(const struct process *process, const char *name,
				  unsigned long absent)
{
	SCOPED(mem_drop) char *newer = mem_printf("DOTNET_%s", name);
	SCOPED(mem_drop) char *older = mem_printf("COMPlus_%s", name);
	SCOPED(mem_drop)
	char *value =
		(runtime_knows_dotnet_prefix(&process->runtime) ? target_getenv(process->target, newer) : NULL) ?:
			target_getenv(process->target, older);

	return value && *value ? strtoul(value, NULL, 16) : absent;
}

static bool has_newer_library(const struct target *target)
{
	static const char *const paths[] = { "/usr/lib/" CPU_TRIPLET "/" LIBRARY "1",
					     "/usr/lib64/" LIBRARY "1", "/usr/lib/" LIBRARY "1" };

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		SCOPED(fd_close) int fd = target_open_path(target, paths[i]);

		if (fd >= 0)
			return true;
	}
	return false;
}

/* The linker of .NET 11.0.0 dropped the list by which the runtime registers its tracepoints. */
static bool has_lost_tracepoints(const struct target *target, const struct mappings *mappings)
{
	const struct mapping *runtime = mappings_find(mappings, "libcoreclr.so");
	SCOPED(elf_file_drop)
	struct elf_file *file =
		elf_file_open(runtime ? target_open_file(target, runtime->path) : -1);

	return file && elf_file_section(file, "__tracepoints") &&
	       !elf_file_section(file, "__tracepoints_ptrs");
}

/* Both cures take a restart, so the first tells of the second. */
static bool diagnose_coreclr(struct diagnosis *d, const struct process *process,
			     const struct mappings *mappings)
{
	const char *name = runtime_knows_dotnet_prefix(&process->runtime) ?
				   "DOTNET_EnableEventLog" :
				   "COMPlus_EnableEventLog";
	bool is_enabled = read_setting(process, "EnableEventLog", 0);

	if (has_lost_tracepoints(process->target, mappings))
		return diagnosis_blame(d, "no-tracepoints",
				       "this build of .NET never registers its tracepoints") &&
		       diagnosis_suggest(d, "use 'collect --format ctf' without LTTng");
	if (!read_setting(process, "LTTng", 1))
		return diagnosis_blame(d, "lttng-disabled",
				       "the process was started with its LTTng "
				       "setting at 0") &&
		       diagnosis_suggest(d, "restart it without DOTNET_LTTng and COMPlus_LTTng");
	if (!mappings_find(mappings, "libcoreclrtraceptprovider.so") ||
	    !mappings_find(mappings, LIBRARY)) {
		if (has_newer_library(process->target))
			diagnosis_blame(d, "lttng-ust-mismatch",
					".NET's tracepoints need " LIBRARY
					"0, and the process has only "
					"" LIBRARY "1; a link from one to the other does not help");
		else
			diagnosis_blame(d, "no-lttng-ust",
					".NET's tracepoints need " LIBRARY
					"0, which the process could not load");
		return diagnosis_suggest(
			d,
			"use 'collect --format ctf' without LTTng; or restart the "
			"application with LTTng-UST 2.12 (Debian 11's liblttng-ust0) on LD_LIBRARY_PATH%s%s%s",
			is_enabled ? "" : " and with ", is_enabled ? "" : name,
			is_enabled ? "" : "=1");
	}
	if (is_enabled)
		return false;
	diagnosis_blame(
		d, "event-log-disabled",
		runtime_knows_dotnet_prefix(&process->runtime) ?
			"the runtime fires no tracepoints: the process was started with neither "
			"DOTNET_EnableEventLog=1 nor COMPlus_EnableEventLog=1" :
			"the runtime fires no tracepoints: the process was started without "
			"COMPlus_EnableEventLog=1, and before .NET 6 DOTNET_ does not count");
	return diagnosis_advise(
		d,
		mem_printf(
			"use 'collect --format ctf' without LTTng; or restart the application with %s=1",
			name),
		mem_printf("-e %s=1", name), mem_printf("env: [{name: %s, value: \"1\"}]", name));
}

static bool diagnose_mono(struct diagnosis *d, const struct target *target,
			  const struct mappings *mappings)
{
	if (diagnose_mono_module(d, target))
		return true;
	if (mappings_find(mappings, LIBRARY "1"))
		return false;
	return diagnosis_blame(d, "no-lttng-ust",
			       "the Mono module's tracepoints need " LIBRARY
			       "1, which the process could not load") &&
	       diagnosis_suggest(d, "install LTTng-UST 2.13 or later (liblttng-ust1) beside "
				    "the application, and restart it");
}

static bool advise_volume(struct diagnosis *d, const char *path, char *fix)
{
	return diagnosis_advise(
		d, fix, mem_printf("-v lttng:%s   (both containers)", path),
		mem_printf("volumeMounts: [{name: lttng, mountPath: %s}]   (an emptyDir, in both)",
			   path));
}

/* The folder may be made only when the daemon starts; then it is the one above that counts. */
static bool shares(const struct target *target, const char *their_parent, const char *rundir)
{
	const char *name = text_basename(rundir);
	SCOPED(mem_drop) char *theirs = mem_printf("%s/%s", their_parent, name);
	SCOPED(mem_drop) char *parent = mem_strndup(rundir, (size_t)(name - rundir));

	return access(rundir, F_OK) ? lttng_is_same_file(target, their_parent, parent) :
				      lttng_is_same_file(target, theirs, rundir);
}

static bool diagnose_rundir(struct diagnosis *d, const struct target *target,
			    const struct lttng_daemon *daemon)
{
	SCOPED(mem_drop) char *home = lttng_home_of(target);

	if (daemon->is_global ? shares(target, "/var/run", daemon->rundir) :
				home && shares(target, home, daemon->rundir))
		return false;
	if (daemon->is_global)
		return diagnosis_blame(
			       d, "rundir-not-shared",
			       "the process's " LTTNG_GLOBAL_RUNDIR
			       " is not sideflame's, so it cannot reach the session daemon") &&
		       advise_volume(d, LTTNG_GLOBAL_RUNDIR,
				     mem_strdup("mount one volume there in both containers"));
	return diagnosis_blame(
		       d, "rundir-not-shared",
		       "a session daemon that is not root's listens in %s, and the process does not look there",
		       daemon->rundir) &&
	       advise_volume(d, "/lttng",
			     mem_strdup("give both the same folder as LTTNG_HOME, such as /lttng; "
					"or run sideflame as root and share " LTTNG_GLOBAL_RUNDIR));
}

/* A process that found no daemon when it started sleeps until one writes to a page in there. */
static bool diagnose_shm(struct diagnosis *d, const struct target *target)
{
	if (lttng_is_same_file(target, SHM, SHM))
		return false;
	diagnosis_blame(d, "shm-not-shared",
			"the process's " SHM " is not sideflame's, so a session daemon that starts "
			"after it cannot wake it");
	return diagnosis_advise(
		d, mem_strdup("share " SHM ", or start lttng-sessiond before the application"),
		mem_strdup("--ipc=container:APP   (APP needs --ipc=shareable)"), NULL);
}

static bool diagnose_namespace(struct diagnosis *d, const struct target *target,
			       const struct lttng_daemon *daemon)
{
	if (lttng_daemon_pid_of(daemon, target) >= 0)
		return false;
	diagnosis_blame(
		d, "daemon-namespace",
		"the session daemon (pid %d) refuses the process, which is outside its pid namespace",
		daemon->pid);
	return diagnosis_advise(d, mem_strdup("run the daemon in the application's pid namespace"),
				mem_strdup("--pid=container:APP"),
				mem_strdup("shareProcessNamespace: true"));
}

/* The page that a process waits on is named after the protocol that it speaks. 8 came with 2.11. */
static bool diagnose_protocol(struct diagnosis *d, const struct mappings *mappings,
			      const struct lttng_daemon *daemon)
{
	SCOPED(mem_drop) char *older = mem_printf("%s/lttng-ust-sock-7", daemon->rundir);

	if (!daemon->is_running || !mappings_find_data(mappings, "lttng-ust-wait-7") ||
	    !access(older, F_OK))
		return false;
	return diagnosis_blame(
		       d, "lttng-ust-too-old",
		       "the process has LTTng-UST 2.10 or older, which this session daemon does not serve") &&
	       diagnosis_suggest(d, "restart it with LTTng-UST 2.12 (Debian 11's liblttng-ust0)");
}

bool diagnose_lttng_process(struct diagnosis *d, const struct process *process,
			    const struct lttng_daemon *daemon)
{
	const struct target *target = process->target;
	SCOPED(mappings_deinit) struct mappings mappings;

	if (!mappings_read(&mappings, target))
		return diagnose_credentials(d, target) ||
		       diagnosis_blame(d, "access-denied", "the process's mappings cannot be read");
	if (process->runtime.takes_mono_module ? diagnose_mono(d, target, &mappings) :
						 diagnose_coreclr(d, process, &mappings))
		return true;
	return diagnose_halted(d, target) || diagnose_rundir(d, target, daemon) ||
	       diagnose_namespace(d, target, daemon) || diagnose_protocol(d, &mappings, daemon) ||
	       (!daemon->is_running && diagnose_shm(d, target));
}

void diagnose_lttng_absence(struct diagnosis *d, const struct target *target,
			    const struct lttng_daemon *daemon)
{
	if (diagnose_halted(d, target) || diagnose_shm(d, target))
		return;
	diagnosis_blame(d, "not-registered",
			"the process has not registered with the session daemon%s",
			daemon->pid ? "" :
				      "; that is in a pid namespace that sideflame cannot see, and "
				      "must see both the process and the output folder");
	diagnosis_suggest(d, "see that the process had a writable " SHM " when it started; "
			     "LTTNG_UST_DEBUG=1 makes it say more");
}

void lttng_diagnose(const struct process *process, uint64_t timeout_ns, struct diagnosis *d)
{
	SCOPED(lttng_daemon_deinit) struct lttng_daemon daemon = LTTNG_DAEMON_INIT;
	SCOPED(buffer_deinit) struct buffer list = { 0 };

	lttng_daemon_find(&daemon, process->target, timeout_ns);
	if (diagnose_lttng_process(d, process, &daemon) || diagnose_lttng_tools(d, &daemon) ||
	    !daemon.is_running)
		return;
	pid_t pid = lttng_daemon_pid_of(&daemon, process->target);
	SCOPED(mem_drop) char *entry = mem_printf("<pid><id>%d</id>", pid);
	struct error *err = lttng_daemon_prepare(&daemon) ?:
				    LTTNG_RUN(&daemon, &list, "--mi", "xml", "list", "--userspace");

	if (err)
		diagnosis_blame(d, "daemon-unusable", "%s", err->message);
	else if (pid && !strstr(list.data, entry))
		diagnose_lttng_absence(d, process->target, &daemon);
	error_destroy(err);
}
