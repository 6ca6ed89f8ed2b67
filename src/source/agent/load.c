#include "source/agent/load.h"

#include "base/fd.h"
#include "base/text.h"
#include "base/wait.h"
#include "calls.h"
#include "protocol/dotnet/endpoint.h"
#include "protocol/jvm/attach.h"
#include "protocol/jvm/flags.h"
#include "source/agent/holder.h"
#include "source/agent/image.h"
#include "source/eventpipe/diagnose.h"
#include "target/access.h"
#include "target/cost.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>

#define RETRY_NS (50 * NS_PER_MS)
#define STARTUP_RETRY_NS (5 * NS_PER_MS)
#define CLSID_SIZE 16

/* Another's session may be about to end, or be only doctor's. */
#define BUSY_PATIENCE_NS NS_PER_S

/* A copy that could not start cannot be unloaded either. */
#define MAX_COPIES 3

/* The ring is charged to us. A JVM may have to start its attach listener too. */
static const struct cost loading_cost = { .memory = 2 * MIB, .descriptors = 7, .threads = 3 };
static const struct cost session_cost = { .memory = 2 * MIB, .descriptors = 3 };

static bool diagnose_runtime(struct diagnosis *d, const struct process *process)
{
	if (process->runtime.loads_agent || diagnose_mistaken(d, process))
		return d->cause;
	if (process->runtime.is_managed)
		return diagnosis_blame(d, "wrong-runtime", "%s cannot be asked to load a library",
				       process->runtime.name);
	return diagnosis_blame(d, "not-managed",
			       "the process (%s) has no runtime to load the agent", process->name);
}

static bool diagnose_dynamic_loading(struct diagnosis *d)
{
	return diagnosis_blame(d, "agents-disabled",
			       "the JVM was started with -XX:-EnableDynamicAgentLoading") &&
	       diagnosis_advise(d, mem_strdup("restart the application without that flag"), NULL,
				NULL);
}

static bool diagnose_settings(struct diagnosis *d, const struct process *process)
{
	static const char *const variables[] = { "DOTNET_EnableDiagnostics_Profiler",
						 "COMPlus_EnableDiagnostics_Profiler" };

	if (process->runtime.has_jvm_attach)
		return jvm_has_option(process->target, "-EnableDynamicAgentLoading") &&
		       diagnose_dynamic_loading(d);
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
		SCOPED(mem_drop) char *value = target_getenv(process->target, variables[i]);

		/* The first that is set counts. */
		if (value && *value)
			return !strcmp(value, "0") &&
			       diagnosis_blame(d, "agents-disabled",
					       "the process was started with %s=0", variables[i]) &&
			       diagnosis_advise(d, mem_strdup("restart the application without it"),
						NULL, NULL);
	}
	return false;
}

/* What the agent would refuse for, so that it is not loaded in vain. */
static bool diagnose_process(struct diagnosis *d, const struct target *target)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	struct stat status;

	if (fd_read_file(target->proc_fd, "status", &text) &&
	    text_find_number(text.data, "SigCgt:", 16, 0) >> (SIGURG - 1) & 1)
		return agent_diagnose_problem(d, AGENT_SIGNAL_TAKEN, 0);
	return !fstatat(target->proc_fd, "mem", &status, 0) &&
	       status.st_uid != target->credentials.uid &&
	       agent_diagnose_problem(d, AGENT_NO_MEMORY_FILE, EACCES);
}

static char *socket_folder(const struct process *process)
{
	char *path = agent_socket_path(process, "");

	*strrchr(path, '/') = '\0';
	return path;
}

static bool diagnose_socket(struct diagnosis *d, const struct process *process)
{
	SCOPED(mem_drop) char *folder = socket_folder(process), *name = agent_image_new_name();
	SCOPED(mem_drop) char *path = agent_socket_path(process, name);

	if (strlen(path) < AGENT_PATH_SIZE)
		return diagnose_tmpdir(d, process->target, folder);
	return diagnosis_blame(d, "no-writable-tmp",
			       "the process's TMPDIR has %zu bytes, too many for a socket",
			       strlen(folder));
}

/* A JVM quotes what the agent's entry returned in decimal, and .NET as an HRESULT. */
static bool has_answered(const struct error *answer, size_t code)
{
	SCOPED(mem_drop) char *decimal = mem_printf(" %zu", code);
	SCOPED(mem_drop) char *hresult = mem_printf("8007%04zx", code);

	return strstr(answer->message, decimal) || strcasestr(answer->message, hresult);
}

static bool diagnose_answer(struct diagnosis *d, const struct error *answer)
{
#define ONE(...) 1,
	for (size_t code = AGENT_CALLS_UNTRIED;
	     code < AGENT_FORBIDDEN_CALL + sizeof((char[]){ AGENT_CALLS(ONE) }); code++)
		if (has_answered(answer, code))
			return agent_diagnose_forbidden(d, code);
	return false;
}

static struct error *refusal(void)
{
	return error_create(ERROR_REFUSED, "the agent cannot be loaded");
}

/* Append the names of the copies that are there. */
static struct error *look(const struct process *process, text_list *copies, struct diagnosis *d)
{
	if (!agent_image_exists()) {
		diagnosis_blame(d, "architecture", "there is an agent only for x86-64 and arm64");
		return refusal();
	}
	if (agent_image_find(process->target, copies))
		return diagnose_halted(d, process->target) ||
				       (copies->count &&
					diagnose_cost(d, process->target, "the agent",
						      &session_cost)) ?
			       refusal() :
			       NULL;
	if (!diagnose_credentials(d, process->target))
		diagnosis_blame(d, "access-denied", "the process's mappings cannot be read");
	return refusal();
}

/* Fails with ->os_errno ENOENT if none of the @copies listens. */
static struct error *reconnect(struct agent_channel *channel, const struct process *process,
			       const text_list *copies, struct diagnosis *d)
{
	for (uint64_t start_ns = wait_now_ns(); copies->count;) {
		struct error *err = NULL;

		VEC_EACH (name, copies) {
			error_destroy(err);
			err = agent_channel_open(channel, process, *name, d);
			if (!err || err->os_errno != ENOENT)
				break;
		}
		bool is_busy = d->cause && !strcmp(d->cause, AGENT_BUSY_CAUSE);

		if (!err || (!is_busy && err->os_errno != ENOENT) ||
		    wait_now_ns() - start_ns >
			    BUSY_PATIENCE_NS + (is_busy ? 0 : AGENT_SOCKET_CHECK_NS) ||
		    !target_is_alive(process->target))
			return err;
		error_destroy(err);
		diagnosis_deinit(d);
		if (wait_for(-1, 0, wait_now_ns() + RETRY_NS) == WAIT_INTERRUPTED)
			return error_create(ERROR_INTERRUPTED,
					    "interrupted while waiting for the agent");
	}
	return error_os(ENOENT, "it has no agent");
}

static struct error *check_loading(const struct process *process, const text_list *copies,
				   struct diagnosis *d)
{
	if (copies->count >= MAX_COPIES)
		diagnosis_blame(
			d, "agent-failed",
			"the agent has been loaded %zu times, and could not start or listen%s",
			copies->count,
			process->target->credentials.seccomp_filters ?
				"; its seccomp filter may forbid that" :
				"");
	return d->cause || diagnose_runtime(d, process) || diagnose_settings(d, process) ||
			       diagnose_process(d, process->target) ||
			       diagnose_socket(d, process) ||
			       diagnose_cost(d, process->target, "the agent", &loading_cost) ?
		       refusal() :
		       NULL;
}

static struct error *offer(struct holder *holder, const struct process *process, const char *name,
			   struct diagnosis *d)
{
	const struct target *target = process->target;
	SCOPED(mem_drop) char *socket_path = agent_socket_path(process, name);
	struct error *err = holder_start(holder, target, name, socket_path);

	if (err && err->kind != ERROR_INTERRUPTED) {
		struct credentials self = credentials_of_self();

		diagnosis_blame(d, "no-holder", "%s", err->message);
		if (err->os_errno == EPERM && target->inner_pid != target->pid)
			diagnosis_advise(
				d,
				mem_printf("run sideflame in the process's pid namespace, or %s",
					   self.uid ?
						   "as root" :
						   "with SYS_ADMIN, SYS_CHROOT, SETUID and SETGID"),
				NULL, NULL);
		else if (self.uid != target->credentials.uid || self.gid != target->credentials.gid)
			diagnosis_advise(
				d,
				mem_printf("run sideflame as %u:%u, or with SETUID and SETGID",
					   target->credentials.uid, target->credentials.gid),
				NULL, NULL);
	}
	return err;
}

static struct error *ask_dotnet(const struct target *target, const char *path, uint64_t timeout_ns)
{
	SCOPED(endpoint_deinit) struct endpoint endpoint = ENDPOINT_INIT;
	SCOPED(buffer_deinit) struct buffer payload = { 0 };
	struct ipc_step step = ipc_step_begin("loading the agent (AttachProfiler)", timeout_ns);

	endpoint.target = target;
	buffer_add_le(&payload, MIN(timeout_ns / NS_PER_MS, INT32_MAX), 4);
	buffer_add(&payload, "sideflame agent", CLSID_SIZE);
	ipc_add_string(&payload, path);
	buffer_add_le(&payload, 0, 4); /* no data for the profiler */
	return endpoint_call(&endpoint, IPC_ATTACH_PROFILER, &payload, &step);
}

static struct error *ask_jvm(const struct target *target, const char *path, uint64_t timeout_ns,
			     struct diagnosis *d)
{
	SCOPED(buffer_deinit) struct buffer reply = { 0 };

	TRY(jvm_attach(target, timeout_ns, d));
	struct error *err = jvm_load_agent(target, timeout_ns, &reply, path);

	if (strstr(buffer_text(&reply), "EnableDynamicAgentLoading"))
		diagnose_dynamic_loading(d);
	return err ?: jvm_refusal("load", &reply);
}

/* Fails if the runtime cannot be talked to. */
static bool diagnose_talking(struct diagnosis *d, const struct process *process,
			     uint64_t timeout_ns)
{
	if (process->runtime.has_eventpipe) {
		eventpipe_diagnose(process, timeout_ns, d);
		return d->cause;
	}
	return jvm_diagnose_attach(d, process->target);
}

/* A runtime that has only just started does not listen yet, or has nothing to attach to. */
static struct error *ask_runtime(const struct process *process, const char *path,
				 uint64_t timeout_ns, struct diagnosis *d)
{
	const struct target *target = process->target;

	if (process->runtime.has_jvm_attach)
		return ask_jvm(target, path, timeout_ns, d);
	for (;;) {
		struct error *err = ask_dotnet(target, path, timeout_ns);

		if (!err || (err->os_errno != ENOENT && err->os_errno != EAGAIN) ||
		    !target_is_starting(target) || !target_is_alive(target) ||
		    wait_for(-1, 0, wait_now_ns() + STARTUP_RETRY_NS) == WAIT_INTERRUPTED)
			return err;
		error_destroy(err);
	}
}

/* Both runtimes answer a good load with what looks like a refusal, so the agent is asked. */
static struct error *load(struct agent_channel *channel, const struct process *process,
			  const struct recording *recording, struct diagnosis *d)
{
	SCOPED(holder_deinit) struct holder holder = HOLDER_INIT;
	SCOPED(mem_drop) char *name = agent_image_new_name();

	TRY(offer(&holder, process, name, d));
	struct error *answer = ask_runtime(process, holder.path, recording->timeout_ns, d);
	struct error *err = agent_channel_open(channel, process, name, d);

	if (!err || err->os_errno != ENOENT || !answer) {
		error_destroy(answer);
		if (!err)
			recording_notice(
				recording, false,
				"Loaded the agent, which stays in the process and idles between profiles; "
				"--no-agent forbids that.");
		return err;
	}
	error_destroy(err);
	if (answer->kind == ERROR_REFUSED && !d->cause && !diagnose_answer(d, answer))
		diagnosis_blame(
			d, "agent-not-loaded",
			"%s; the process needs /proc, room for one more thread, and leave from any "
			"security module to map a memfd",
			answer->message);
	return answer;
}

/*
 * Collectors in different containers share only the target's files, so they take turns by a lock on
 * its temporary folder. Anyone can hold that, so it is not waited for beyond @timeout_ns.
 */
static int await_turn(const struct process *process, uint64_t timeout_ns)
{
	SCOPED(mem_drop) char *path = socket_folder(process);
	SCOPED(fd_close) int folder = target_open_path(process->target, path);
	int lock = folder < 0 ? -1 : target_open_in(process->target, folder, ".");
	uint64_t deadline_ns = wait_now_ns() + timeout_ns;

	while (flock(lock, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK &&
	       wait_now_ns() < deadline_ns &&
	       wait_for(-1, 0, wait_now_ns() + RETRY_NS) != WAIT_INTERRUPTED)
		;
	return lock;
}

struct error *agent_reach(struct agent_channel *channel, const struct process *process,
			  const struct recording *recording, struct diagnosis *diagnosis)
{
	SCOPED(text_list_deinit) text_list copies = { 0 };

	channel->timeout_ns = recording->timeout_ns;
	TRY(look(process, &copies, diagnosis));
	struct error *err = reconnect(channel, process, &copies, diagnosis);

	if (!err || err->os_errno != ENOENT)
		return err;
	error_destroy(err);
	SCOPED(fd_close)
	__attribute__((unused)) int lock = await_turn(process, recording->timeout_ns);
	size_t known = copies.count;

	text_list_deinit(&copies);
	TRY(look(process, &copies, diagnosis));
	if (copies.count > known) {
		err = reconnect(channel, process, &copies, diagnosis);
		if (!err || err->os_errno != ENOENT)
			return err;
		error_destroy(err);
	}
	TRY(check_loading(process, &copies, diagnosis));
	return load(channel, process, recording, diagnosis);
}

void agent_diagnose(const struct process *process, uint64_t timeout_ns, struct diagnosis *d)
{
	SCOPED(text_list_deinit) text_list copies = { 0 };
	SCOPED(agent_channel_deinit) struct agent_channel channel = AGENT_CHANNEL_INIT;
	SCOPED(holder_deinit) struct holder holder = HOLDER_INIT;

	channel.timeout_ns = timeout_ns;
	if (error_ignore(look(process, &copies, d)))
		return;
	struct error *err = reconnect(&channel, process, &copies, d);

	if (err && err->os_errno == ENOENT)
		(void)(error_ignore(check_loading(process, &copies, d)) ||
		       diagnose_talking(d, process, timeout_ns) ||
		       error_ignore(offer(&holder, process, "sideflame", d)));
	else if (err && !d->cause && !diagnose_own_seccomp(d) &&
		 !diagnose_credentials(d, process->target))
		diagnosis_blame(d, err->kind == ERROR_TIMEOUT ? "not-responding" : "access-denied",
				"%s", err->message);
	error_destroy(err);
}
