#include "source/eventpipe/attach.h"

#include "base/text.h"
#include "base/units.h"
#include "base/wait.h"
#include "protocol/dotnet/port_keeper.h"
#include "protocol/dotnet/socket.h"

#include <errno.h>

#define PORTS_VARIABLE "DOTNET_DiagnosticPorts"
#define POLL_NS (20 * NS_PER_MS)

void attachment_deinit(struct attachment *attachment)
{
	launch_end(&attachment->launch);
	endpoint_deinit(&attachment->endpoint);
	target_close(attachment->own_target);
}

struct error *attach_to_process(struct attachment *attachment, const struct target *target,
				const struct recording *recording)
{
	attachment->target = attachment->endpoint.target = target;
	for (;;) {
		struct error *err = endpoint_greet(&attachment->endpoint, recording->timeout_ns,
						   &attachment->greeting);

		if (!err || err->os_errno != ENOENT || !target_is_starting(target) ||
		    wait_for(-1, 0, wait_now_ns() + POLL_NS) == WAIT_INTERRUPTED)
			return err;
		error_destroy(err);
	}
}

/* The other end may be a proxy, or in another pid namespace: then we have only the socket. */
static struct error *greet_peer(struct attachment *a, const struct recording *recording)
{
	TRY(endpoint_greet(&a->endpoint, recording->timeout_ns, &a->greeting));
	if (a->endpoint.peer && !error_ignore(target_open(a->endpoint.peer, &a->own_target)) &&
	    (!a->greeting.pid || a->greeting.pid == (uint64_t)a->own_target->inner_pid))
		a->target = a->own_target;
	return NULL;
}

struct error *attach_to_port(struct attachment *attachment, const char *port,
			     const struct recording *recording)
{
	SCOPED(mem_drop) char *copy = mem_strdup(port);
	char *mode = copy, *path = strsep(&mode, ",");
	struct endpoint *endpoint = &attachment->endpoint;

	if (text_starts_with(path, "uds:"))
		path += strlen("uds:");
	if (!*path || (mode && strcasecmp(mode, "connect") != 0 && strcasecmp(mode, "listen") != 0))
		return error_create(
			ERROR_USAGE,
			"a diagnostic port is PATH, PATH,listen or PATH,connect; not '%s'", port);
	if (mode && !strcasecmp(mode, "connect")) {
		endpoint->path = mem_strdup(path);
		return greet_peer(attachment, recording);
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
	return greet_peer(attachment, recording);
}

/* .NET Core 3.1 knows no ports: it has only its own socket, and does not answer a greeting. */
static bool attach_to_portless(struct attachment *a, const struct recording *recording)
{
	SCOPED(target_drop) struct target *target = NULL;
	SCOPED(endpoint_deinit) struct endpoint direct = ENDPOINT_INIT;
	struct runtime_greeting greeting;

	if (error_ignore(target_open(a->launch.pid, &target)))
		return false;
	direct.target = target;
	if (error_ignore(endpoint_greet(&direct, recording->timeout_ns, &greeting)) ||
	    greeting.major)
		return false;
	recording_notice(
		recording, true,
		".NET Core 3.1 cannot be held at start-up, so its first moments are not traced");
	a->target = a->endpoint.target = a->own_target = MOVE(target);
	return true;
}

struct error *attach_by_launch(struct attachment *attachment, char **argv, enum launch_io io,
			       const struct recording *recording)
{
	struct endpoint *endpoint = &attachment->endpoint;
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
	TRY(launch_start(&attachment->launch, argv, io, PORTS_VARIABLE, ports));

	while (!endpoint->has_runtime) {
		enum wait_result result =
			wait_for(endpoint->listener, POLLIN, wait_now_ns() + POLL_NS);

		if (result == WAIT_READY)
			endpoint_accept(endpoint);
		else if (result == WAIT_INTERRUPTED)
			return error_create(ERROR_INTERRUPTED, "interrupted while waiting for %s",
					    argv[0]);
		else if (attach_to_portless(attachment, recording))
			return NULL;
		else if (launch_wait(&attachment->launch, 0))
			return error_create(
				ERROR_FAILED,
				"%s ended with status %d before a .NET runtime with diagnostics started%s",
				argv[0], attachment->launch.status,
				io == LAUNCH_IO_HIDDEN ? "; --show-child-io shows its output" : "");
		else if (wait_now_ns() >= deadline_ns)
			return error_create(
				ERROR_TIMEOUT,
				"timed out while waiting for %s: no .NET runtime with diagnostics "
				"started in %s; --timeout waits longer",
				argv[0], units_time(recording->timeout_ns).text);
	}
	attachment->is_fresh = true;
	return greet_peer(attachment, recording);
}

bool attachment_await_command(struct attachment *attachment, uint64_t deadline_ns)
{
	while (!launch_wait(&attachment->launch, 0) && wait_now_ns() < deadline_ns) {
		enum wait_result result =
			wait_for(attachment->endpoint.listener, POLLIN, wait_now_ns() + POLL_NS);

		if (result == WAIT_INTERRUPTED)
			break;
		if (result == WAIT_READY)
			endpoint_accept(&attachment->endpoint);
	}
	return attachment->launch.has_ended;
}
