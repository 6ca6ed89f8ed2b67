#include "source/eventpipe/diagnose.h"

#include "base/fd.h"
#include "protocol/dotnet/socket.h"
#include "source/eventpipe/client.h"
#include "target/access.h"

#include <errno.h>
#include <sys/un.h>

#define ADD_EVENT_SOURCE_SUPPORT \
	"use the perf engine, or publish it with <EventSourceSupport>true</EventSourceSupport>"

static bool diagnose_runtime(struct diagnosis *d, const struct process *process)
{
	const struct runtime *runtime = &process->runtime;

	if (runtime->has_jvm_attach)
		return diagnosis_blame(d, "wrong-runtime",
				       "the process runs a JVM, which has no EventPipe");
	if (runtime->takes_mono_module)
		return diagnosis_blame(d, "wrong-runtime",
				       "the process runs Mono, which has no EventPipe") &&
		       diagnosis_suggest(
			       d,
			       "use the perf engine to profile it, and 'sideflame collect' for its events");
	if (runtime->is_managed || runtime->is_guess)
		return false;
	if (diagnose_mistaken(d, process))
		return true;
	return diagnosis_blame(d, "not-managed", "the process (%s) has no .NET runtime in it",
			       process->name) &&
	       diagnosis_suggest(d, "choose one that 'sideflame ps' lists");
}

static bool diagnose_disabled(struct diagnosis *d, const struct process *process)
{
	const char *variable = diagnostics_switched_off(
		process->target, runtime_knows_dotnet_prefix(&process->runtime));

	if (!variable)
		return false;
	diagnosis_blame(d, "diagnostics-disabled",
			"diagnostics are disabled: the process was started with %s=0", variable);
	return diagnosis_advise(
		d, mem_printf("restart the application with %s=1, or without it", variable),
		mem_printf("-e %s=1", variable),
		mem_printf("env: [{name: %s, value: \"1\"}]", variable));
}

static bool diagnose_long_tmpdir(struct diagnosis *d, const char *folder)
{
	/* The runtime cuts the path to fit. It makes no socket unless its format string fits. */
	if (strlen(folder) + sizeof("/%s-%d-%llu-%s") <=
	    sizeof(((struct sockaddr_un *)NULL)->sun_path))
		return false;
	diagnosis_blame(
		d, "tmpdir-too-long",
		"the process's TMPDIR is %zu bytes long, and a socket's whole path must fit in 107",
		strlen(folder));
	return diagnosis_advise(d, mem_strdup("restart the application with a shorter TMPDIR"),
				mem_strdup("-e TMPDIR=/tmp"),
				mem_strdup("env: [{name: TMPDIR, value: /tmp}]"));
}

static bool diagnose_deleted(struct diagnosis *d, const struct target *target)
{
	SCOPED(mem_drop) char *bound = diagnostics_socket_bound_path(target);

	if (!bound)
		return false;
	diagnosis_blame(d, "socket-deleted",
			"the process listens at %s, but that file has been deleted or replaced",
			bound);
	return diagnosis_suggest(
		d, "restart the application, and keep whatever cleans that folder away "
		   "from dotnet-diagnostic-*");
}

bool eventpipe_diagnose_sampler(const struct runtime *runtime, unsigned major, struct diagnosis *d)
{
	if (!major || major >= runtime->first_with_sampler)
		return false;
	diagnosis_blame(d, "no-sampler",
			"NativeAOT of .NET %u has no sampler, and gives only events", major);
	return diagnosis_suggest(d, "use the perf engine, or publish it with .NET 10 or later");
}

bool eventpipe_diagnose_build(const struct process *process, struct diagnosis *d)
{
	if (!process->runtime.may_omit_eventpipe)
		return false;
	SCOPED(mem_drop) char *socket = diagnostics_socket_bound_path(process->target);

	if (!socket)
		return diagnosis_blame(d, "no-socket",
				       "this NativeAOT program has no diagnostics socket") &&
		       diagnosis_suggest(d, ADD_EVENT_SOURCE_SUPPORT);
	return eventpipe_diagnose_sampler(&process->runtime,
					  (unsigned)strtoul(process->runtime.version, NULL, 10), d);
}

static void diagnose_missing_socket(struct diagnosis *d, const struct process *process)
{
	const struct target *target = process->target;
	SCOPED(mem_drop) char *folder = target_tmpdir(target);

	if (diagnose_disabled(d, process) || diagnose_long_tmpdir(d, folder) ||
	    diagnose_deleted(d, target) || diagnose_tmpdir(d, target, folder))
		return;
	if (process->runtime.may_omit_eventpipe) {
		diagnosis_blame(
			d, "no-event-source-support",
			"this NativeAOT program was built without EventPipe, so it has no diagnostics socket");
		diagnosis_suggest(d, ADD_EVENT_SOURCE_SUPPORT);
	} else if (target->credentials.seccomp_filters && diagnostics_has_debugger_pipes(target)) {
		diagnosis_blame(
			d, "seccomp",
			"the process made no diagnostics socket although its %s is writable; the likely "
			"cause is that its seccomp profile refuses Unix sockets",
			folder);
		diagnosis_advise(
			d, mem_strdup("restart the application with the default profile"),
			mem_strdup("--security-opt seccomp=builtin"),
			mem_strdup("securityContext: {seccompProfile: {type: RuntimeDefault}}"));
	} else {
		diagnosis_blame(
			d, "no-socket",
			"the process made no diagnostics socket in %s: that folder was not there when it "
			"started, or its runtimeconfig.json turns diagnostics off",
			folder);
		diagnosis_suggest(d, "see to both, and restart the application");
	}
}

/* A session with no events and no rundown, stopped at once. */
static struct error *try_session(struct eventpipe_client *client)
{
	const struct eventpipe_session *session = &client->sessions[SESSION_MAIN];
	SCOPED(providers_deinit) struct providers none = { 0 };

	providers_push(&none, "Sideflame-Doctor", 0, LEVEL_INFORMATIONAL);
	TRY(client_connect(client, 1, false));
	TRY(client_start(client, SESSION_MAIN, &none, 0));
	/* A runtime that waits at start-up ends the stream only when it is resumed. */
	if (!error_ignore(client_stop_next(client)))
		while (session->is_open &&
		       !error_ignore(ipc_wait(session->stream, POLLIN, &session->stop_step) ?:
					     client_receive(client)))
			continue;
	return NULL;
}

static void diagnose_by_asking(struct diagnosis *d, const struct process *process,
			       uint64_t timeout_ns)
{
	SCOPED(endpoint_deinit) struct endpoint endpoint = ENDPOINT_INIT;
	SCOPED(client_deinit) struct eventpipe_client client = { &endpoint, timeout_ns };

	endpoint.target = process->target;
	struct error *err = try_session(&client);

	if (err && err->kind == ERROR_REFUSED) {
		diagnosis_blame(d, "sessions-refused",
				"the runtime refuses a new session; it allows 64 at a time");
		diagnosis_suggest(d, "end the other tools that are tracing it");
	} else if (err) {
		diagnosis_blame(d, "not-responding", "the runtime does not answer on its socket");
		diagnosis_suggest(
			d,
			"it serves one tool at a time: end any that is stuck, or try a longer --timeout");
	} else {
		eventpipe_diagnose_sampler(&process->runtime, client.greeting.major, d);
	}
	error_destroy(err);
}

void eventpipe_diagnose(const struct process *process, uint64_t timeout_ns, struct diagnosis *d)
{
	const struct target *target = process->target;

	if (!process->runtime.has_jvm_attach && client_diagnose_cost(d, target))
		return;
	SCOPED(fd_close) int fd = diagnostics_socket_connect(target);
	int os_errno = fd < 0 ? errno : 0;

	if ((os_errno && diagnose_runtime(d, process)) || diagnose_halted(d, target))
		return;
	fd_close(&fd);
	if (!os_errno || os_errno == EAGAIN) {
		diagnose_by_asking(d, process, timeout_ns);
	} else if (os_errno == ENOENT || os_errno == ENOTDIR || os_errno == ELOOP) {
		diagnose_missing_socket(d, process);
	} else if (!diagnose_own_seccomp(d) && !diagnose_credentials(d, target)) {
		diagnosis_blame(
			d, "access-denied",
			"the ids and capabilities are right, yet the socket cannot be opened (%s): "
			"its permissions were changed, or AppArmor or SELinux forbids it",
			strerror(os_errno));
		diagnosis_advise(
			d,
			mem_strdup(
				"look at the socket's mode, and give both containers the same security label"),
			mem_strdup(
				"--security-opt apparmor=unconfined --security-opt label=disable"),
			mem_strdup("securityContext: {appArmorProfile: {type: Unconfined}}"));
	}
}
