/*
 * module.c: the entry of libmono-profiler-sideflame.so, which "mono --profile=sideflame" loads.
 *
 * It is linked against no library, so that one build loads with any C library that Mono runs on,
 * and with or without LTTng-UST.
 */
#include "module.h"

#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define HOLD_OPTION "sideflame:hold="

/* A sideflame that launched us closes the connection once it records, or when it dies. */
static void hold(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	char byte;

	if (fd < 0)
		return;
	strncpy(address.sun_path, path, sizeof(address.sun_path) - 1);
	if (!connect(fd, (struct sockaddr *)&address, sizeof(address)))
		while (read(fd, &byte, 1) < 0 && errno == EINTR)
			;
	close(fd);
}

__attribute__((visibility("default"))) void mono_profiler_init_sideflame(const char *description);

void mono_profiler_init_sideflame(const char *description)
{
	static bool has_started; /* the option may be both in the environment and the arguments */
	KEEP_ERRNO();

	if (!has_started) {
		code_start(mono_profiler_create(NULL));
		events_start(mono_profiler_create(NULL));
		has_started = true;
	}
	if (!strncmp(description, HOLD_OPTION, strlen(HOLD_OPTION)))
		hold(description + strlen(HOLD_OPTION));
}
