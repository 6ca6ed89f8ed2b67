#include "source/jfr/repository.h"

#include "base/fd.h"
#include "base/text.h"
#include "source/jfr/reserve.h"
#include "target/access.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_ENTRIES 65536
#define MAX_HELD 256
#define TIMESTAMP_SLACK_S 2 /* a file system's clock is coarse */

struct found {
	int fd;
	struct jfr_header header;
};

void jfr_repository_deinit(struct jfr_repository *r)
{
	VEC_EACH (fd, &r->chunks)
		fd_close(fd);
	free(r->chunks.items);
	strtab_deinit(&r->seen);
	fd_close_folder(&r->folder);
}

static int make_private(const struct target *target, const void *argument)
{
	int fd = *(const int *)argument;
	struct stat status;

	if (!fstat(fd, &status) && status.st_uid == target->credentials.uid)
		fchmod(fd, 0700);
	return dup(fd);
}

void jfr_repository_open(struct jfr_repository *r, const struct target *target, const char *path,
			 uint64_t since_unix_ns, bool is_new)
{
	SCOPED(fd_close) int place = target_open_path(target, path);
	SCOPED(fd_close) int fd = place < 0 ? -1 : target_open_in(target, place, ".");
	int same = fd >= 0 && is_new ? target_acquire_as_user(target, make_private, &fd, fd) : -1;

	fd_close(&same);
	r->target = target;
	r->since_unix_ns = since_unix_ns;
	r->folder = fd < 0 ? NULL : fdopendir(fd);
	if (r->folder)
		fd_take(&fd);
}

/* Before JDK 14 a chunk is NAME.part until it is finished. */
static bool is_unseen(struct jfr_repository *r, const struct dirent *entry)
{
	if (!text_ends_with(entry->d_name, ".jfr") && !text_ends_with(entry->d_name, ".part"))
		return false;
	SCOPED(mem_drop)
	char *key = mem_printf("%" PRIu64 " %.*s", (uint64_t)entry->d_ino,
			       (int)strcspn(entry->d_name, "."), entry->d_name);
	size_t count = strtab_count(&r->seen);

	return strtab_intern(&r->seen, key, strlen(key)) >= count;
}

static bool is_older(const struct jfr_repository *r, const char *name)
{
	struct stat status;

	return !fstatat(dirfd(r->folder), name, &status, AT_SYMLINK_NOFOLLOW) &&
	       (uint64_t)status.st_mtime + TIMESTAMP_SLACK_S < r->since_unix_ns / NS_PER_S;
}

static void find_chunks(struct jfr_repository *r)
{
	const struct dirent *entry;

	rewinddir(r->folder);
	for (size_t i = 0;
	     i < MAX_ENTRIES && r->chunks.count < MAX_HELD && (entry = readdir(r->folder)); i++) {
		if (!is_unseen(r, entry) || is_older(r, entry->d_name))
			continue;
		int fd = reserve_open(r->target, dirfd(r->folder), entry->d_name);

		if (fd >= 0)
			VEC_PUSH(&r->chunks, fd);
	}
}

void jfr_repository_tend(struct jfr_repository *r, uint64_t headroom)
{
	if (!r->folder)
		return;
	find_chunks(r);
	r->size = 0;
	VEC_EACH (fd, &r->chunks) {
		struct jfr_header header;
		bool is_finished = jfr_read_header(*fd, 0, &header) && header.is_finished;
		struct stat status;

		if (fstat(*fd, &status))
			continue;
		uint64_t size = (uint64_t)status.st_size;

		r->size += size;
		if (!is_finished && headroom)
			reserve_ahead(*fd, size / MIB * MIB + headroom);
		/* Another recording may keep the chunk for days. */
		if (is_finished && header.size == size &&
		    (uint64_t)status.st_blocks * 512 > size + MIB / 2)
			ftruncate(*fd, status.st_size);
	}
}

static int by_start(const void *left, const void *right)
{
	const struct found *a = left, *b = right;

	return COMPARE(a->header.start_ticks, b->header.start_ticks);
}

struct error *jfr_repository_deliver(struct jfr_repository *r, struct jfr_delivery *delivery,
				     bool is_gone)
{
	VEC(struct found) chunks = { 0 };
	struct error *err = NULL;

	jfr_repository_tend(r, 0);
	VEC_EACH (fd, &r->chunks) {
		struct jfr_header header;

		if (jfr_read_header(*fd, 0, &header) && (is_gone || header.is_finished) &&
		    (delivery->size || header.start_unix_ns >= r->since_unix_ns))
			VEC_PUSH(&chunks, (struct found){ *fd, header });
	}
	VEC_SORT(&chunks, by_start);
	VEC_EACH (chunk, &chunks)
		err = err ?: jfr_deliver_chunk(delivery, chunk->fd, 0, &chunk->header);
	free(chunks.items);
	return err;
}

void jfr_repository_forget(struct jfr_repository *r, const struct jfr_delivery *delivery)
{
	size_t kept = 0;

	VEC_EACH (fd, &r->chunks) {
		struct jfr_header header;

		if (jfr_read_header(*fd, 0, &header) && header.is_finished &&
		    !jfr_chunk_is_new(delivery, &header))
			fd_close(fd);
		else
			r->chunks.items[kept++] = *fd;
	}
	r->chunks.count = kept;
}
