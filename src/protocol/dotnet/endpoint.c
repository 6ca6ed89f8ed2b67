#include "protocol/dotnet/endpoint.h"

#include "base/fd.h"
#include "base/wait.h"
#include "protocol/dotnet/port_keeper.h"
#include "protocol/dotnet/socket.h"
#include "target/access.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define ADVERTISE_MAGIC "ADVR_V1" /* with its zero byte */
#define ADVERTISE_SIZE 34
#define ADVERTISE_TIMEOUT_NS NS_PER_S
#define RETRY_NS (20 * NS_PER_MS)
#define MAX_BYSTANDERS 256

void endpoint_deinit(struct endpoint *endpoint)
{
	if (endpoint->listener >= 0 &&
	    (endpoint->keeper < 0 || !port_keeper_find_heir(endpoint->path)))
		unlink(endpoint->path);
	if (endpoint->folder)
		rmdir(endpoint->folder);
	fd_close(&endpoint->keeper);
	fd_close(&endpoint->listener);
	fd_close(&endpoint->spare);
	VEC_EACH (bystander, &endpoint->bystanders)
		fd_close(&bystander->fd);
	free(endpoint->bystanders.items);
	free(endpoint->path);
	free(endpoint->folder);
	*endpoint = ENDPOINT_INIT;
}

static char *make_private_folder(void)
{
	const char *parents[] = { getenv("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm" };

	for (size_t i = 0; i < ARRAY_SIZE(parents); i++) {
		SCOPED(mem_drop) char *folder = mem_printf("%s/sideflame-XXXXXX", parents[i] ?: "");

		/* The runtime splits its list of ports at commas and semicolons. */
		if (parents[i] && parents[i][0] == '/' && strlen(folder) < 90 &&
		    !strpbrk(folder, ",;") && mkdtemp(folder))
			return MOVE(folder);
	}
	return NULL;
}

struct error *endpoint_listen(struct endpoint *endpoint, const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (!path && !(endpoint->folder = make_private_folder()))
		return error_os(errno, "cannot make a folder for the diagnostic port; set TMPDIR");
	endpoint->path = path ? mem_strdup(path) : mem_printf("%s/port", endpoint->folder);
	if (strlen(endpoint->path) >= sizeof(address.sun_path))
		return error_os(ENAMETOOLONG, "cannot listen at %s", endpoint->path);
	memcpy(address.sun_path, endpoint->path, strlen(endpoint->path));

	SCOPED(fd_close) int old = diagnostics_socket_connect_path(endpoint->path);
	if (old >= 0)
		return error_create(
			ERROR_FAILED,
			"something already listens at %s; if it is a runtime, add ',connect'",
			endpoint->path);
	if (errno == ECONNREFUSED)
		unlink(endpoint->path); /* a socket that was left behind */

	SCOPED(fd_close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) ||
	    listen(fd, SOMAXCONN))
		return error_os(errno, "cannot listen at %s", endpoint->path);
	endpoint->listener = fd_take(&fd);
	/* The command may change its user, as gosu does. Only its own processes are recorded. */
	if (endpoint->folder && (chmod(endpoint->path, 0666) || chmod(endpoint->folder, 0711)))
		return error_os(errno, "cannot listen at %s", endpoint->path);
	return NULL;
}

/* It waits at start-up for a word from us. When it calls again, it is put on hold. */
static void release_bystander(struct endpoint *endpoint, const uint8_t *cookie, int *fd)
{
	struct ipc_step step = ipc_step_begin("resuming another process", ADVERTISE_TIMEOUT_NS);
	SCOPED(buffer_deinit) struct buffer reply = { 0 };
	struct bystander new = { .fd = -1 };

	VEC_EACH (bystander, &endpoint->bystanders) {
		if (memcmp(bystander->cookie, cookie, RUNTIME_COOKIE_SIZE) != 0)
			continue;
		fd_close(&bystander->fd);
		bystander->fd = fd_take(fd);
		return;
	}
	error_ignore(ipc_send(*fd, IPC_RESUME_RUNTIME, NULL, &step) ?:
			     ipc_receive(*fd, &reply, &step));
	if (endpoint->bystanders.count == MAX_BYSTANDERS) {
		fd_close(&endpoint->bystanders.items[0].fd);
		VEC_SHIFT(&endpoint->bystanders, (size_t)1);
	}
	memcpy(new.cookie, cookie, RUNTIME_COOKIE_SIZE);
	VEC_PUSH(&endpoint->bystanders, new);
}

void endpoint_accept(struct endpoint *endpoint)
{
	SCOPED(fd_close)
	int fd = accept4(endpoint->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct ipc_step step = ipc_step_begin("reading a runtime's greeting", ADVERTISE_TIMEOUT_NS);
	uint8_t advertise[ADVERTISE_SIZE];
	const uint8_t *cookie = advertise + sizeof(ADVERTISE_MAGIC);

	if (fd < 0 || error_ignore(ipc_read(fd, advertise, sizeof(advertise), &step)) ||
	    memcmp(advertise, ADVERTISE_MAGIC, sizeof(ADVERTISE_MAGIC)) != 0)
		return;
	if (!endpoint->has_runtime &&
	    (!endpoint->folder || pid_descends_from(socket_peer(fd), getpid()))) {
		memcpy(endpoint->cookie, cookie, RUNTIME_COOKIE_SIZE);
		endpoint->has_runtime = true;
	}
	if (!endpoint->has_runtime || memcmp(endpoint->cookie, cookie, RUNTIME_COOKIE_SIZE) != 0) {
		release_bystander(endpoint, cookie, &fd);
		return;
	}
	fd_close(&endpoint->spare);
	endpoint->spare = fd_take(&fd);
}

static struct error *dial(struct endpoint *endpoint, const struct ipc_step *step)
{
	for (;;) {
		endpoint->spare = endpoint->target ?
					  diagnostics_socket_connect(endpoint->target) :
					  diagnostics_socket_connect_path(endpoint->path);
		if (endpoint->spare >= 0)
			return NULL;
		if (errno != EAGAIN && endpoint->target)
			return error_os(errno, "cannot reach its diagnostics socket");
		if (errno != EAGAIN)
			return error_os(errno, "cannot connect to %s", endpoint->path);
		/* Its queue of connections is full. */
		if (wait_for(-1, 0, wait_now_ns() + RETRY_NS) == WAIT_INTERRUPTED)
			return error_create(ERROR_INTERRUPTED, "interrupted while %s", step->what);
		if (wait_now_ns() >= step->deadline_ns)
			return ipc_stalled(step);
	}
}

struct error *endpoint_connect(struct endpoint *endpoint, const struct ipc_step *step, int *fd_out)
{
	if (endpoint->listener < 0 || endpoint->target)
		TRY(dial(endpoint, step));
	while (endpoint->spare < 0) {
		TRY(ipc_wait(endpoint->listener, POLLIN, step));
		endpoint_accept(endpoint);
	}
	endpoint->peer = socket_peer(endpoint->spare);
	*fd_out = fd_take(&endpoint->spare);
	return NULL;
}

struct error *endpoint_call(struct endpoint *endpoint, enum ipc_command command,
			    struct buffer *payload, const struct ipc_step *step)
{
	SCOPED(fd_close) int fd = -1;

	TRY(endpoint_connect(endpoint, step, &fd));
	TRY(ipc_send(fd, command, payload, step));
	return ipc_receive(fd, payload, step);
}

struct error *endpoint_greet(struct endpoint *endpoint, uint64_t timeout_ns,
			     struct runtime_greeting *greeting_out)
{
	struct ipc_step step =
		ipc_step_begin("asking for process information (ProcessInfo)", timeout_ns);
	SCOPED(buffer_deinit) struct buffer payload = { 0 };
	struct runtime_greeting greeting = { 0 };
	struct error *err = endpoint_call(endpoint, IPC_PROCESS_INFO_2, &payload, &step);

	if (err && err->kind == ERROR_UNSUPPORTED) {
		error_destroy(err);
		payload.size = 0;
		err = endpoint_call(endpoint, IPC_PROCESS_INFO, &payload, &step);
		greeting.major = err ? 0 : 5;
	}
	if (err && err->kind != ERROR_UNSUPPORTED)
		return err;

	struct cursor c = cursor_over(payload.data, error_ignore(err) ? 0 : payload.size);
	greeting.pid = cursor_u64(&c);
	cursor_bytes(&c, RUNTIME_COOKIE_SIZE);
	for (int i = 0; i < 4; i++) /* command line, system, architecture, entry assembly */
		free(ipc_take_string(&c));
	SCOPED(mem_drop) char *version = ipc_take_string(&c);
	snprintf(greeting.version, sizeof(greeting.version), "%.*s",
		 (int)MIN(strspn(version, "0123456789."), sizeof(greeting.version) - 1), version);
	greeting.major = (unsigned)strtoul(version, NULL, 10) ?: greeting.major;
	*greeting_out = greeting;
	return NULL;
}
