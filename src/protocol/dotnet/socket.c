#include "protocol/dotnet/socket.h"

#include "base/fd.h"
#include "base/text.h"
#include "target/access.h"
#include "target/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX "dotnet-diagnostic-"
#define UNIX_LIST_PATH_FIELD 7

/* Every restart of a container that keeps its /tmp leaves a socket with the same pid. */
#define MAX_ENTRIES 1000000

static const char *own_tmpdir(void)
{
	const char *folder = getenv("TMPDIR");

	return folder && *folder ? folder : "/tmp";
}

/* Takes @path_fd. */
static int connect_to(int path_fd)
{
	SCOPED(fd_close) int owned = path_fd;
	struct stat status;

	if (owned < 0 || fstat(owned, &status))
		return -1;
	errno = ENOTSOCK;
	return S_ISSOCK(status.st_mode) ? socket_connect(owned) : -1;
}

int diagnostics_socket_connect_path(const char *path)
{
	return connect_to(open(path, O_PATH | O_CLOEXEC));
}

/* Takes @path_fd. Not a byte is sent to anyone else who listens there. */
static int connect_to_target(const struct target *target, int path_fd)
{
	SCOPED(fd_close) int fd = connect_to(path_fd);

	if (fd >= 0 && socket_peer(fd) == target->pid && target_is_alive(target))
		return fd_take(&fd);
	if (fd >= 0 || errno == ECONNREFUSED || errno == ENOTSOCK)
		errno = ENOENT;
	return -1;
}

/*
 * Takes @folder_fd. The start time in the name is the target's own idea of it, so try others too.
 */
static int search_folder(const struct target *target, int folder_fd)
{
	SCOPED(fd_close) int folder = folder_fd;
	SCOPED(mem_drop) char *prefix = mem_printf(PREFIX "%d-", target->inner_pid);
	SCOPED(mem_drop)
	char *name = mem_printf("%s%" PRIu64 "-socket", prefix, target->start_ticks);
	const int flags = O_PATH | O_NOFOLLOW | O_CLOEXEC;

	if (folder < 0)
		return -1;
	int fd = connect_to_target(target, openat(folder, name, flags));
	if (fd >= 0 || errno != ENOENT)
		return fd;

	SCOPED(fd_close_folder) DIR *entries = fd_open_folder(folder, ".");
	int os_errno = ENOENT;
	const struct dirent *entry;

	for (int i = 0; entries && fd < 0 && i < MAX_ENTRIES && (entry = readdir(entries)); i++) {
		if (!text_starts_with(entry->d_name, prefix))
			continue;
		fd = connect_to_target(target, openat(folder, entry->d_name, flags));
		os_errno = errno == ENOENT ? os_errno : errno;
	}
	errno = os_errno;
	return fd;
}

static int folder_opener(const struct target *target, const void *folder)
{
	return search_folder(target, target_resolve(target, folder));
}

static int path_opener(const struct target *target, const void *path)
{
	return connect_to_target(target, target_resolve(target, path));
}

int diagnostics_socket_connect(const struct target *target)
{
	SCOPED(mem_drop) char *folder = target_tmpdir(target);
	int fd = target_acquire(target, folder_opener, folder), os_errno = errno;

	if (fd >= 0)
		return fd;
	/* A host may have set TMPDIR after it started, or a long path may have been cut. */
	SCOPED(mem_drop) char *bound = diagnostics_socket_bound_path(target);
	if (bound)
		fd = target_acquire(target, path_opener, bound);
	/* Where its root is closed to us, a shared /tmp may still be open. */
	if (fd < 0)
		fd = search_folder(target, open(own_tmpdir(), O_PATH | O_DIRECTORY | O_CLOEXEC));
	errno = os_errno;
	return fd;
}

/* In a pod's network namespace, the sockets of all its containers are listed together. */
static bool may_own_socket(const struct target *target, const char *inode)
{
	SCOPED(fd_close_folder) DIR *entries = descriptors_open(target);
	SCOPED(mem_drop) char *wanted = mem_printf("socket:[%s]", inode);
	bool could_look = false;

	for (const struct dirent *entry; entries && (entry = readdir(entries));) {
		char link[64] = "";

		could_look |= readlinkat(dirfd(entries), entry->d_name, link, sizeof(link) - 1) > 0;
		if (!strcmp(link, wanted))
			return true;
	}
	return !could_look;
}

char *diagnostics_socket_bound_path(const struct target *target)
{
	SCOPED(buffer_deinit) struct buffer list = { 0 };
	SCOPED(mem_drop) char *prefix = mem_printf(PREFIX "%d-", target->inner_pid);

	/* "Num: RefCount Protocol Flags Type St Inode Path" */
	fd_read_file(target->proc_fd, "net/unix", &list);
	for (char *rest = list.data, *line; (line = strsep(&rest, "\n"));) {
		const char *inode = NULL;

		for (int field = 0; line && field < UNIX_LIST_PATH_FIELD; field++) {
			line += strspn(line, " ");
			inode = strsep(&line, " ");
		}
		if (!line)
			continue;
		const char *name = text_basename(line);
		if (*name && !strncmp(name, prefix, MIN(strlen(name), strlen(prefix))) &&
		    may_own_socket(target, inode))
			return mem_strdup(line);
	}
	return NULL;
}

char *diagnostics_socket_of_unseen(pid_t inner_pid)
{
	SCOPED(fd_close_folder) DIR *entries = fd_open_folder(AT_FDCWD, own_tmpdir());
	SCOPED(mem_drop)
	char *prefix = inner_pid ? mem_printf(PREFIX "%d-", inner_pid) : mem_strdup(PREFIX);
	SCOPED(mem_drop) char *found = NULL;

	for (const struct dirent *entry; entries && (entry = readdir(entries));) {
		if (!text_starts_with(entry->d_name, prefix))
			continue;
		SCOPED(fd_close)
		int fd = connect_to(
			openat(dirfd(entries), entry->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC));

		if (fd < 0 || socket_peer(fd))
			continue;
		if (found)
			return NULL;
		found = mem_printf("%s/%s", own_tmpdir(), entry->d_name);
	}
	return MOVE(found);
}

const char *diagnostics_switched_off(const struct target *target, bool knows_prefix)
{
	static const char *const switches[][2] = {
		{ "DOTNET_EnableDiagnostics", "COMPlus_EnableDiagnostics" },
		{ "DOTNET_EnableDiagnostics_IPC", "COMPlus_EnableDiagnostics_IPC" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(switches); i++) {
		for (size_t spelling = knows_prefix ? 0 : 1; spelling < 2; spelling++) {
			const char *name = switches[i][spelling];
			SCOPED(mem_drop) char *theirs = target ? target_getenv(target, name) : NULL;
			const char *value = target ? theirs : getenv(name);

			if (!value || !*value)
				continue;
			if (*value == '0' && !strtoul(value, NULL, 16))
				return name;
			break;
		}
	}
	return NULL;
}

bool diagnostics_has_debugger_pipes(const struct target *target)
{
	SCOPED(mem_drop) char *folder = target_tmpdir(target);
	SCOPED(mem_drop)
	char *path = mem_printf("%s/clr-debug-pipe-%d-%" PRIu64 "-in", folder, target->inner_pid,
				target->start_ticks);
	SCOPED(fd_close) int fd = target_open_path(target, path);

	return fd >= 0;
}
