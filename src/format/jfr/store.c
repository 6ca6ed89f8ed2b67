#include "format/jfr/store.h"

#include "base/fd.h"

#include <errno.h>
#include <sys/mman.h>

void jfr_store_deinit(struct jfr_store *store)
{
	if (store->mapping)
		munmap(store->mapping, store->size);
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

struct error *jfr_store_map(struct jfr_store *store)
{
	void *mapping = mmap(NULL, store->size, PROT_READ, MAP_SHARED, store->fd, 0);

	if (mapping == MAP_FAILED)
		return error_os(errno, "cannot map the temporary file of a large chunk");
	store->mapping = mapping;
	return NULL;
}

void jfr_store_relax(const struct jfr_store *store)
{
	if (store->mapping)
		madvise(store->mapping, store->size, MADV_DONTNEED);
}
