#include "protocol/jvm/attach_check.h"

#include "base/fd.h"
#include "base/text.h"
#include "protocol/jvm/flags.h"
#include "target/access.h"
#include "target/cost.h"
#include "target/threads.h"

#include <errno.h>
#include <signal.h>

/* No JVM takes longer than this to get to the application's first line. */
#define STARTING_NS (20 * NS_PER_S)
#define LOADING_NS NS_PER_S

/* A JVM that cannot start the thread exits. */
static const struct cost listener_cost = { .memory = MIB / 2, .descriptors = 2, .threads = 1 };

struct roll_call {
	struct buffer name;
	bool has_vm_thread, has_dispatcher, has_service, is_up;
};

static void call_thread(void *context, const struct target *target, pid_t tid)
{
	struct roll_call *roll = context;

	if (!thread_read_file(target, tid, "comm", &roll->name))
		return;
	const char *name = roll->name.data;

	roll->has_vm_thread |= !strcmp(name, "VM Thread\n");
	roll->has_dispatcher |= !strcmp(name, "Signal Dispatch\n");
	roll->has_service |= !strcmp(name, "Service Thread\n");
	/* The last threads that a JVM starts for itself, from JDK 14 on and before. */
	roll->is_up |= !strcmp(name, "Notification Th\n") ||
		       (roll->has_service && !strcmp(name, "VM Periodic Tas\n"));
}

static bool catches_sigquit(const struct target *target)
{
	SCOPED(buffer_deinit) struct buffer status = { 0 };

	return fd_read_file(target->proc_fd, "status", &status) &&
	       text_find_number(status.data, "SigCgt:", 16, 0) >> (SIGQUIT - 1) & 1;
}

static bool blame_starting(struct diagnosis *d)
{
	return diagnosis_blame(d, JVM_STARTING_CAUSE, "the JVM has not finished starting") &&
	       diagnosis_suggest(d, "try again in a moment");
}

static bool diagnose_runtime(struct diagnosis *d, const struct target *target,
			     const struct mappings *mappings)
{
	if (mappings_find(mappings, "libj9vm"))
		return diagnosis_blame(d, "wrong-runtime", "the process runs OpenJ9, not HotSpot");
	if (mappings_find(mappings, "libjvm.so"))
		return false;
	if (mappings_find(mappings, "libjli.so") && target_age_ns(target) < LOADING_NS)
		return blame_starting(d);
	return diagnosis_blame(d, "wrong-runtime", "the process (%s) has no JVM in it",
			       target->name);
}

static bool diagnose_handler(struct diagnosis *d, const struct target *target)
{
	struct roll_call roll = { 0 };

	threads_each(target, call_thread, &roll);
	buffer_deinit(&roll.name);
	if (!roll.is_up && target_age_ns(target) < STARTING_NS &&
	    (roll.has_vm_thread || target_age_ns(target) < LOADING_NS))
		return blame_starting(d);
	if (roll.has_vm_thread && roll.has_dispatcher && catches_sigquit(target))
		return false;
	diagnosis_blame(
		d, "no-sigquit-handler",
		"the process has no attach socket, and no JVM in it is seen to handle SIGQUIT, "
		"which would ask for one (-Xrs turns that off)");
	return diagnosis_suggest(d, "restart the application with -XX:+StartAttachListener");
}

static bool diagnose_flag(struct diagnosis *d, const struct target *target,
			  const struct mappings *mappings)
{
	enum jvm_attach setting = jvm_attach_setting(target, mappings);

	if (setting == JVM_ATTACH_DISABLED)
		return diagnosis_blame(d, "attach-disabled",
				       "the JVM was started with -XX:+DisableAttachMechanism") &&
		       diagnosis_suggest(d, "restart the application without that flag");
	if (setting == JVM_ATTACH_ENABLED)
		return false;
	diagnosis_blame(
		d, "attach-unknown",
		"the JVM's options cannot all be read, so it may have attach disabled, and would "
		"then answer SIGQUIT with a thread dump");
	return diagnosis_suggest(d, "start its listener yourself, as with 'jcmd %d VM.version'",
				 target->inner_pid);
}

bool jvm_diagnose_signal(struct diagnosis *d, const struct target *target)
{
	SCOPED(mappings_deinit) struct mappings mappings;

	if (!mappings_read(&mappings, target)) {
		int os_errno = errno;

		return diagnose_credentials(d, target) ||
		       diagnosis_blame(d, "access-denied",
				       "the process's mappings cannot be read (%s)",
				       strerror(os_errno));
	}
	return diagnose_runtime(d, target, &mappings) || diagnose_halted(d, target) ||
	       diagnose_handler(d, target) || diagnose_flag(d, target, &mappings) ||
	       diagnose_tmpdir(d, target, JVM_TMPDIR) ||
	       diagnose_cost(d, target, "attaching", &listener_cost);
}

/* libjvm.so is in HOME/lib/server, or before JDK 9 in HOME/lib/ARCHITECTURE/server. */
bool jvm_diagnose_installation(struct diagnosis *d, const struct target *target)
{
	SCOPED(mappings_deinit) struct mappings mappings;
	SCOPED(buffer_deinit) struct buffer release = { 0 };
	const struct mapping *library =
		mappings_read(&mappings, target) ? mappings_find(&mappings, "libjvm.so") : NULL;

	if (!library)
		return false;
	int length = (int)(text_basename(library->path) - library->path);
	SCOPED(mem_drop)
	char *release_path = mem_printf("%.*s../../release", length, library->path);
	SCOPED(mem_drop) char *classes_path = mem_printf("%.*s../../rt.jar", length, library->path);
	SCOPED(mem_drop) char *jar_path = mem_printf("%.*s../../jfr.jar", length, library->path);
	SCOPED(fd_close) int classes = target_open_path(target, classes_path);
	SCOPED(fd_close) int jar = target_open_path(target, jar_path);

	if (classes >= 0 && jar < 0)
		return diagnosis_blame(d, "no-flight-recorder",
				       "this build of Java 8 has no Flight Recorder") &&
		       diagnosis_suggest(d, "use OpenJDK 8u272 or later");
	target_read_file(target, release_path, 64 * KIB, &release);
	const char *modules = text_find_key(release.data, "MODULES=");

	if (!modules || strstr(modules, "jdk.jfr"))
		return false;
	diagnosis_blame(d, "no-flight-recorder",
			"the application's Java runtime was made without the module jdk.jfr");
	return diagnosis_suggest(d, "add jdk.jfr to jlink's --add-modules");
}
