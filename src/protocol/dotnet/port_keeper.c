#include "protocol/dotnet/port_keeper.h"

#include "base/child.h"
#include "base/fd.h"
#include "base/wait.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define CHECK_NS NS_PER_S

/* A process shows no environment while it calls exec, so one empty search proves nothing. */
#define EMPTY_SEARCHES 2

static bool names_port(pid_t pid, const char *path, struct buffer *environment)
{
	char name[32];

	snprintf(name, sizeof(name), "/proc/%d/environ", pid);
	return fd_read_file(AT_FDCWD, name, environment) &&
	       memmem(environment->data, environment->size, path, strlen(path));
}

pid_t port_keeper_find_heir(const char *path)
{
	SCOPED(buffer_deinit) struct buffer environment = { 0 };
	SCOPED(fd_close_folder) DIR *processes = opendir("/proc");

	for (const struct dirent *entry; processes && (entry = readdir(processes));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid && names_port(pid, path, &environment))
			return pid;
	}
	return 0;
}

static _Noreturn void keep(struct endpoint *endpoint, int owners)
{
	SCOPED(buffer_deinit) struct buffer environment = { 0 };
	pid_t heir = 0;
	char byte;

	if (chdir("/") || fd_read(owners, &byte, 1))
		_exit(EXIT_FAILURE);
	endpoint->has_runtime = true; /* so that every runtime that calls is a bystander */
	for (int empty = 0; empty < EMPTY_SEARCHES && !access(endpoint->path, F_OK);) {
		while (wait_for(endpoint->listener, POLLIN, wait_now_ns() + CHECK_NS) == WAIT_READY)
			endpoint_accept(endpoint);
		if (!heir || !names_port(heir, endpoint->path, &environment))
			heir = port_keeper_find_heir(endpoint->path);
		empty = heir ? 0 : empty + 1;
	}
	endpoint_deinit(endpoint);
	_exit(0);
}

struct error *port_keeper_start(struct endpoint *endpoint)
{
	struct child keeper;

	TRY(child_start(&(struct child_policy){ "sf-port", CHILD_OWN_SESSION, 0, CHILD_READS,
						CHILD_KEEPS(endpoint->listener) },
			&keeper));
	if (!keeper.pid)
		keep(endpoint, keeper.channel);
	endpoint->keeper = keeper.channel;
	return NULL;
}
