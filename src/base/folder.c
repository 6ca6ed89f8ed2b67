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
