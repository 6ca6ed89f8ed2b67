#include "base/spool.h"

#include "base/fd.h"
#include "base/folder.h"
#include "base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define MEMORY_SIZE (512 * KIB)

void spool_deinit(struct spool *spool)
{
	if (spool->has_file)
		fd_close(&spool->fd);
	buffer_deinit(&spool->memory);
	*spool = (struct spool){ 0 };
}

uint64_t spool_reserve(struct spool *spool, size_t size)
{
	spool->size += size;
	if (spool->size > MEMORY_SIZE && !spool->has_file) {
		spool->has_file = true;
		spool->fd = fd_scratch();
		if (spool->fd < 0)
			spool->os_errno = errno;
	}
	/* All at once: pages cost nothing until they are touched, and are never copied. */
	buffer_reserve(&spool->memory, MEMORY_SIZE);
	return spool->size - size;
}

static size_t part_in_memory(uint64_t offset, size_t size)
{
	return offset < MEMORY_SIZE ? MIN(size, MEMORY_SIZE - offset) : 0;
}

/* A live recording cannot be made again, so a full disk must not be its end. */
static bool move_file(struct spool *spool)
{
	SCOPED(mem_drop) char *folder = folder_make_temporary(spool->size);

	if (!folder)
		return false;
	SCOPED(fd_close) int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	off_t size = lseek(spool->fd, 0, SEEK_END);

	rmdir(folder);
	if (fd < 0 || size < 0 || !fd_copy(spool->fd, fd, (uint64_t)size))
		return false;
	SWAP(spool->fd, fd);
	return true;
}

void spool_write(struct spool *spool, uint64_t offset, const void *data, size_t size)
{
	size_t done = part_in_memory(offset, size);
	bool has_moved = false;

	if (done)
		memcpy(spool->memory.data + offset, data, done);
	while (done < size && !spool->os_errno) {
		ssize_t more = pwrite(spool->fd, (const char *)data + done, size - done,
				      (off_t)(offset + done - MEMORY_SIZE));
		int os_errno = more < 0 ? errno : 0;

		if (os_errno == ENOSPC && !has_moved && move_file(spool))
			has_moved = true;
		else
			spool->os_errno = os_errno;
		done += (size_t)MAX(more, 0);
	}
}

void spool_read(struct spool *spool, uint64_t offset, void *data, size_t size)
{
	size_t done = part_in_memory(offset, size);

	if (done)
		memcpy(data, spool->memory.data + offset, done);
	while (done < size && !spool->os_errno) {
		ssize_t more = pread(spool->fd, (char *)data + done, size - done,
				     (off_t)(offset + done - MEMORY_SIZE));
		if (more <= 0)
			spool->os_errno = more ? errno : EIO;
		done += (size_t)MAX(more, 0);
	}
	if (spool->os_errno)
		memset(data, 0, size);
}

struct error *spool_error(const struct spool *spool)
{
	if (!spool->os_errno)
		return NULL;
	return error_os(spool->os_errno, "cannot use a temporary file (TMPDIR chooses its folder)");
}
