#include "target/memory_view.h"

#include "base/fd.h"
#include "target/access.h"
#include "target/memory.h"

#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

#define NULL_PAGE_SIZE 4096

static bool read_live(void *context, uint64_t address, void *data, size_t size)
{
	struct memory_view *memory = context;

	if (address < NULL_PAGE_SIZE || address > INT64_MAX)
		return false;
	if (memory->is_direct) {
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): it is an address in the target. */
		struct iovec ours = { data, size }, theirs = { (void *)address, size };
		ssize_t done = process_vm_readv(memory->target->pid, &ours, 1, &theirs, 1, 0);

		if (done >= 0 || errno == EFAULT)
			return done == (ssize_t)size;
		memory->is_direct = false;
	}
	return target_memory_read(memory->fd, address, data, size) == size;
}

static bool read_constant(void *context, uint64_t address, void *data, size_t size)
{
	struct memory_view *memory = context;
	size_t end = VEC_COUNT_UP_TO(&memory->mappings.list, start, address);
	const struct mapping *mapping = end ? &memory->mappings.list.items[end - 1] : NULL;

	if (!mapping || address >= mapping->end || size > mapping->end - address)
		return read_live(context, address, data, size);
	if (mapping->inode != memory->open_inode) {
		fd_close(&memory->open_fd);
		memory->open_fd = mapping_open(memory->target, mapping);
		memory->open_inode = mapping->inode;
	}
	return pread(memory->open_fd, data, size,
		     (off_t)(mapping->offset + address - mapping->start)) == (ssize_t)size ||
	       read_live(context, address, data, size);
}

static int open_file(void *context, const char *path)
{
	return target_open_file(((struct memory_view *)context)->target, path);
}

void memory_view_init(struct memory_view *memory, const struct target *target, int fd)
{
	*memory = (struct memory_view){
		.live = { .read = read_live, .open = open_file, .context = memory },
		.constants = { .read = read_constant, .context = memory },
		.target = target,
		.fd = fd,
		.is_direct = true,
		.open_fd = -1,
	};
	mappings_read(&memory->mappings, target);
}

void memory_view_deinit(struct memory_view *memory)
{
	mappings_deinit(&memory->mappings);
	if (memory->target)
		fd_close(&memory->open_fd);
}
