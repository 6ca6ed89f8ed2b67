#include "format/jfr/store.h"

#include "base/fd.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

void jfr_store_deinit(struct jfr_store *store)
{
	if (store->mapping)
		munmap(store->mapping, store->lead + store->size);
	if (store->has_file)
		fd_close(&store->fd);
	*store = (struct jfr_store){ 0 };
}

struct error *jfr_store_add(struct jfr_store *store, const void *data, size_t size)
{
	if (!store->has_file)
		store->fd = fd_scratch();
	store->has_file = true;
	if (store->fd < 0 || !fd_write_all(store->fd, data, size))
		return error_os(errno, "cannot keep chunks in a temporary file; set TMPDIR");
	store->size += size;
	return NULL;
}

bool jfr_store_map_file(struct jfr_store *store, int fd, uint64_t offset, uint64_t size)
{
	size_t lead = offset % (size_t)getpagesize();
	struct stat status;

	if (fd < 0 || fstat(fd, &status) || offset > (uint64_t)status.st_size ||
	    size > (uint64_t)status.st_size - offset)
		return false;
	uint8_t *mapping =
		mmap(NULL, lead + size, PROT_READ, MAP_SHARED, fd, (off_t)(offset - lead));

	if (mapping == MAP_FAILED)
		return false;
	store->size = size;
	store->mapping = mapping;
	store->lead = lead;
	store->data = mapping + lead;
	return true;
}

struct error *jfr_store_map(struct jfr_store *store)
{
	if (!jfr_store_map_file(store, store->fd, 0, store->size))
		return error_os(errno, "cannot map the temporary file of a large chunk");
	return NULL;
}

void jfr_store_relax(const struct jfr_store *store)
{
	if (jfr_store_is_large(store))
		madvise(store->mapping, store->lead + store->size, MADV_DONTNEED);
}
