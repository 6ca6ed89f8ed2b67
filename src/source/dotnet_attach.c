#include "source/dotnet_attach.h"

#include "base/text.h"
#include "base/units.h"
#include "base/wait.h"
#include "protocol/dotnet/port_keeper.h"
#include "protocol/dotnet/socket.h"

#include <errno.h>

#define PORTS_VARIABLE "DOTNET_DiagnosticPorts"
#define POLL_NS (20 * NS_PER_MS)

static struct error *attach_to_process(struct subject *subject, const struct recording *recording,
				       struct runtime_greeting *greeting)
{
	const struct target *target = subject->endpoint.target = subject->process->target;

	for (;;) {
		struct error *err =
			endpoint_greet(&subject->endpoint, recording->timeout_ns, greeting);

		if (!err || err->os_errno != ENOENT || !target_is_starting(target) ||
		    wait_for(-1, 0, wait_now_ns() + POLL_NS) == WAIT_INTERRUPTED)
			return err;
		error_destroy(err);
	}
}

/* The other end may be a proxy, or in another pid namespace: then we have only the socket. */
static struct error *greet_peer(struct subject *subject, const struct recording *recording,
				struct runtime_greeting *greeting)
{
	SCOPED(target_drop) struct target *peer = NULL;

	TRY(endpoint_greet(&subject->endpoint, recording->timeout_ns, greeting));
	if (subject->endpoint.peer && !error_ignore(target_open(subject->endpoint.peer, &peer)) &&
	    (!greeting->pid || greeting->pid == (uint64_t)peer->inner_pid))
		subject->found = MOVE(peer);
	return NULL;
}

static struct error *attach_to_port(struct subject *subject, const struct recording *recording,
				    struct runtime_greeting *greeting)
{
	SCOPED(mem_drop) char *copy = mem_strdup(subject->port);
	char *mode = copy, *path = strsep(&mode, ",");
	struct endpoint *endpoint = &subject->endpoint;

	if (text_starts_with(path, "uds:"))
		path += strlen("uds:");
	if (!*path || (mode && strcasecmp(mode, "connect") != 0 && strcasecmp(mode, "listen") != 0))
		return error_create(
			ERROR_USAGE,
			"a diagnostic port is PATH, PATH,listen or PATH,connect; not '%s'",
			subject->port);
	if (mode && !strcasecmp(mode, "connect")) {
		endpoint->path = mem_strdup(path);
		return greet_peer(subject, recording, greeting);
	}
	TRY(endpoint_listen(endpoint, path));
	SCOPED(mem_drop) char *full = realpath(path, NULL);
	recording_notice(recording, false,
			 "Waiting for a process that is started with " PORTS_VARIABLE "=%s",
			 full ?: path);
	while (!endpoint->has_runtime) {
		if (wait_for(endpoint->listener, POLLIN, WAIT_FOREVER) == WAIT_INTERRUPTED)
			return error_create(ERROR_INTERRUPTED, "interrupted while waiting at %s",
					    path);
		endpoint_accept(endpoint);
	}
	return greet_peer(subject, recording, greeting);
}

/* .NET Core 3.1 knows no ports: it has only its own socket, and does not answer a greeting. */
static bool attach_to_portless(struct subject *subject, const struct recording *recording)
{
	SCOPED(target_drop) struct target *target = NULL;
	SCOPED(endpoint_deinit) struct endpoint direct = ENDPOINT_INIT;
	struct runtime_greeting greeting;

	if (error_ignore(target_open(subject->launch.pid, &target)))
		return false;
	direct.target = target;
	if (error_ignore(endpoint_greet(&direct, recording->timeout_ns, &greeting)) ||
	    greeting.major)
		return false;
	recording_notice(
		recording, true,
		".NET Core 3.1 cannot be held at start-up, so its first moments are not traced");
	subject->endpoint.target = subject->found = MOVE(target);
	return true;
}

static struct error *attach_by_launch(struct subject *subject, const struct recording *recording,
				      struct runtime_greeting *greeting)
{
	struct endpoint *endpoint = &subject->endpoint;
	const char *others = getenv(PORTS_VARIABLE);
	uint64_t deadline_ns = wait_now_ns() + recording->timeout_ns;
	const char *off = diagnostics_switched_off(NULL, true);

	if (off)
		return error_create(
			ERROR_FAILED,
			"diagnostics are disabled: the command would inherit %s=0; unset it", off);
	TRY(endpoint_listen(endpoint, NULL));
	TRY(port_keeper_start(endpoint));
	SCOPED(mem_drop)
	char *ports = mem_printf("%s%s%s,suspend", others ?: "", others ? ";" : "", endpoint->path);
	TRY(launch_start(&subject->launch, subject->command, PORTS_VARIABLE, ports));

	while (!endpoint->has_runtime) {
		if (wait_for(endpoint->listener, POLLIN, wait_now_ns() + POLL_NS) == WAIT_READY)
			endpoint_accept(endpoint);
		else if (!wait_interrupts() && attach_to_portless(subject, recording))
			return NULL;
		else
			TRY(launch_expect(&subject->launch,
					  "a .NET runtime with diagnostics started"));
		if (!endpoint->has_runtime && wait_now_ns() >= deadline_ns)
			return error_create(
				ERROR_TIMEOUT,
				"timed out while waiting for %s: no .NET runtime with diagnostics "
				"started in %s; --timeout waits longer",
				subject->command[0], units_time(recording->timeout_ns).text);
	}
	return greet_peer(subject, recording, greeting);
}

struct error *dotnet_attach(struct subject *subject, const struct recording *recording,
			    struct runtime_greeting *greeting_out)
{
	*greeting_out = (struct runtime_greeting){ 0 };
	if (subject->process)
		return attach_to_process(subject, recording, greeting_out);
	return (subject->port ? attach_to_port : attach_by_launch)(subject, recording,
								   greeting_out);
}

struct error *dotnet_resume(struct subject *subject, const struct recording *recording)
{
	struct ipc_step step =
		ipc_step_begin("resuming the runtime (ResumeRuntime)", recording->timeout_ns);
	SCOPED(buffer_deinit) struct buffer payload = { 0 };

	return endpoint_call(&subject->endpoint, IPC_RESUME_RUNTIME, &payload, &step);
}
