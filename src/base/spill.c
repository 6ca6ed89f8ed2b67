#include "base/spill.h"

#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define GRAIN (64 * KIB)

/* Blocks are set aside first: a full disk under a mapping would be a SIGBUS. */
static bool set_file_size(int fd, size_t size)
{
	return !ftruncate(fd, (off_t)size) && !(errno = posix_fallocate(fd, 0, (off_t)size));
}

static void *map_file(const struct spill *spill, size_t size, int *fd_out)
{
	SCOPED(fd_close) int fd = fd_scratch();

	if (fd < 0 || !fd_write_all(fd, spill->data, spill->size) || !set_file_size(fd, size))
		return MAP_FAILED;
	void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (data != MAP_FAILED)
		*fd_out = fd_take(&fd);
	return data;
}

static void *map_again(const struct spill *spill, size_t size)
{
	if (spill->has_file && !set_file_size(spill->fd, size))
		return MAP_FAILED;
	if (spill->data)
		return mremap(spill->data, spill->size, size, MREMAP_MAYMOVE);
	return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

bool spill_resize(struct spill_pool *pool, struct spill *spill, size_t size)
{
	size = (size / GRAIN + 1) * GRAIN;
	bool moves = !spill->has_file && size > spill->size && pool->budget &&
		     pool->in_memory + (size - spill->size) > pool->budget;
	int fd = spill->fd;
	void *data = moves ? map_file(spill, size, &fd) : map_again(spill, size);

	if (data == MAP_FAILED) {
		pool->os_errno = pool->os_errno ?: errno;
		return false;
	}
	if (moves) {
		spill_release(pool, spill);
		spill->has_file = true;
	}
	*(spill->has_file ? &pool->on_disk : &pool->in_memory) += size - spill->size;
	/* Page faults would otherwise take longer than filling the pages does. */
	if (!spill->has_file && size >= 8 * MIB)
		madvise(data, size, MADV_HUGEPAGE);
	*spill = (struct spill){ data, size, fd, spill->has_file };
	return true;
}

void spill_release(struct spill_pool *pool, struct spill *spill)
{
	if (spill->data)
		munmap(spill->data, spill->size);
	if (spill->has_file)
		close(spill->fd);
	*(spill->has_file ? &pool->on_disk : &pool->in_memory) -= spill->size;
	*spill = (struct spill){ 0 };
}

struct error *spill_error(const struct spill_pool *pool)
{
	if (!pool->os_errno)
		return NULL;
	return error_os(pool->os_errno,
			"there is no room in memory or in a temporary file (TMPDIR chooses where)");
}
