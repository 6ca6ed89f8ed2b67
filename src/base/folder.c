#include "base/folder.h"

#include "base/fd.h"
#include "base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

static bool is_dots(const struct dirent *entry)
{
	return !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..");
}

static void remove_at(int parent, const char *name)
{
	int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	SCOPED(fd_close_folder) DIR *folder = fd < 0 ? NULL : fdopendir(fd);

	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		if (!is_dots(entry))
			remove_at(fd, entry->d_name);
	unlinkat(parent, name, folder ? AT_REMOVEDIR : 0);
}

void folder_remove(const char *path)
{
	remove_at(AT_FDCWD, path);
}

/* The process may need the same disk, so we take no more than half of what is left. */
static bool has_room(const char *path, uint64_t size)
{
	struct statvfs status;

	return !size || (!statvfs(path, &status) &&
			 (!status.f_blocks ||
			  (uint64_t)status.f_bavail * status.f_frsize / 2 >= size + MIB));
}

char *folder_make_temporary(uint64_t size)
{
	const char *parents[] = { getenv("TMPDIR"), "/tmp", "/var/tmp", ".", "/dev/shm" };

	for (size_t i = 0; i < ARRAY_SIZE(parents); i++) {
		SCOPED(mem_drop) char *parent = parents[i] ? realpath(parents[i], NULL) : NULL;
		SCOPED(mem_drop)
		char *path = parent ? mem_printf("%s/sideflame-XXXXXX", parent) : NULL;

		if (path && has_room(parent, size) && mkdtemp(path))
			return MOVE(path);
	}
	return NULL;
}

/* A folder changes hands last, so that its new owner cannot swap what is in it. */
static void make_private_at(int parent, const char *name)
{
	SCOPED(fd_close)
	int fd = openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	SCOPED(fd_close_folder) DIR *folder = fd < 0 ? NULL : fd_open_folder(fd, ".");

	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		if (!is_dots(entry))
			make_private_at(fd, entry->d_name);
	if (fd >= 0 && !fchmod(fd, folder ? 0700 : 0600))
		fd_give_to_invoker(fd);
}

void folder_make_private(const char *path)
{
	make_private_at(AT_FDCWD, path);
}

bool folder_is_empty(const char *path)
{
	SCOPED(fd_close_folder) DIR *folder = opendir(path);

	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		if (!is_dots(entry))
			return false;
	return folder;
}

struct error *folder_each_file(const char *path, folder_visitor *visit, void *context)
{
	struct dirent **entries;
	struct error *err = NULL;
	int count = scandir(path, &entries, NULL, alphasort);

	if (count < 0)
		return error_os(errno, "cannot read %s", path);
	for (int i = 0; i < count; i++) {
		SCOPED(mem_drop) char *inner = mem_printf("%s/%s", path, entries[i]->d_name);
		struct stat status;

		if (!err && !is_dots(entries[i]) && !lstat(inner, &status))
			err = S_ISDIR(status.st_mode) ? folder_each_file(inner, visit, context) :
			      S_ISREG(status.st_mode) ? visit(context, inner, &status) :
							NULL;
		free(entries[i]);
	}
	free(entries);
	return err;
}

char *folder_find_program(const char *name)
{
	SCOPED(mem_drop) char *folders = mem_strdup(getenv("PATH") ?: "/bin:/usr/bin");

	if (strchr(name, '/'))
		return mem_strdup(name);
	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
		SCOPED(mem_drop) char *path = mem_printf("%s/%s", *folder ? folder : ".", name);
		struct stat status;

		if (!access(path, X_OK) && !stat(path, &status) && S_ISREG(status.st_mode))
			return MOVE(path);
	}
	return NULL;
}

bool folder_is_full(const char *path)
{
	const off_t least = 64 * KIB;
	struct statvfs status;

	if (statvfs(path, &status) || !status.f_blocks ||
	    (uint64_t)status.f_bavail * status.f_frsize >= (uint64_t)least)
		return false;
	/* There may be blocks that are reserved for us. */
	SCOPED(fd_close) int fd = open(path, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);

	return fd < 0 || posix_fallocate(fd, 0, least);
}

int folder_make_all(const char *path, bool is_for_user)
{
	SCOPED(mem_drop) char *copy = mem_printf("%s/", path);
	int os_errno = 0;

	for (char *slash = copy; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		if (mkdir(copy, S_IRWXU)) {
			os_errno = os_errno ?: errno == EEXIST ? 0 : errno;
		} else if (is_for_user) {
			SCOPED(fd_close) int fd = open(copy, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

			fd_give_to_invoker(fd);
		}
	}
	return os_errno;
}
