#include "source/lttng/held_files.h"

#include "base/fd.h"
#include "base/folder.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

struct search {
	struct held_files *files;
	const char *folder;
};

void held_files_deinit(struct held_files *files)
{
	VEC_EACH (file, &files->list) {
		fd_close(&file->fd);
		free(file->name);
	}
	free(files->list.items);
	idmap_deinit(&files->inodes);
}

static struct error *hold(void *context, const char *path, const struct stat *status)
{
	const struct search *search = context;
	struct held_files *files = search->files;

	/* Readers need no index. */
	if (text_ends_with(path, ".idx") ||
	    idmap_find(&files->inodes, status->st_ino) != IDMAP_NONE)
		return NULL;
	int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0)
		return NULL;
	idmap_intern(&files->inodes, status->st_ino);
	VEC_PUSH(&files->list,
		 (struct held_file){ mem_strdup(path + strlen(search->folder) + 1), fd });
	return NULL;
}

void held_files_add(struct held_files *files, const char *folder)
{
	error_ignore(folder_each_file(folder, hold, &(struct search){ files, folder }));
}

bool held_files_are_deleted(const struct held_files *files)
{
	struct stat status;

	VEC_EACH (file, &files->list)
		if (!fstat(file->fd, &status) && !status.st_nlink)
			return true;
	return false;
}

static uint64_t size_of(const struct held_file *file)
{
	return (uint64_t)MAX(lseek(file->fd, 0, SEEK_END), 0);
}

static struct error *restore(const struct held_file *file, const char *folder)
{
	SCOPED(mem_drop) char *path = mem_printf("%s/%s", folder, file->name);

	for (char *slash = path + strlen(folder); (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(path, 0700);
	}
	SCOPED(fd_close) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (fd < 0 || !fd_copy(file->fd, fd, size_of(file)))
		return error_os(errno, "cannot write %s", path);
	return NULL;
}

struct error *held_files_restore(const struct held_files *files, char **folder_out)
{
	uint64_t size = 0;

	VEC_EACH (file, &files->list)
		size += size_of(file);
	SCOPED(mem_drop) char *folder = folder_make_temporary(size);

	if (!folder)
		return error_create(ERROR_FAILED, "no temporary folder has room for the trace");
	VEC_EACH (file, &files->list)
		TRY(restore(file, folder));
	*folder_out = MOVE(folder);
	return NULL;
}
