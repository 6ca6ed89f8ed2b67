#include "engine/jfr/delivery.h"

#include "base/fd.h"
#include "base/text.h"
#include "read/jfr/header.h"
#include "target/access.h"

#include <sys/stat.h>
#include <unistd.h>

#define PIECE_SIZE (256 * KIB)
#define MAX_ENTRIES 4096
#define MAX_SALVAGED 256

struct found {
	int fd;
	struct jfr_header header;
};

/* A chunk that is being written has the size and metadata of its last flush, if it has had one. */
static bool read_header(int fd, uint64_t offset, struct jfr_header *header)
{
	uint8_t bytes[JFR_HEADER_SIZE];
	struct stat status;

	return pread(fd, bytes, sizeof(bytes), (off_t)offset) == sizeof(bytes) &&
	       jfr_header_parse(bytes, header) && header->metadata_pos &&
	       header->size >= JFR_HEADER_SIZE && !fstat(fd, &status) &&
	       header->size <= (uint64_t)status.st_size - MIN(offset, (uint64_t)status.st_size);
}

static bool is_new(const struct jfr_delivery *delivery, const struct jfr_header *header)
{
	return !delivery->size || (int64_t)(header->start_ticks - delivery->last_start_ticks) > 0;
}

static struct error *deliver(struct jfr_delivery *delivery, int fd, uint64_t offset,
			     const struct jfr_header *header)
{
	const struct recording *recording = delivery->recording;
	SCOPED(mem_drop) char *piece = mem_alloc(PIECE_SIZE, 1);

	delivery->is_full |= recording->max_size &&
			     header->size > recording->max_size - delivery->size;
	if (delivery->is_full)
		return NULL;
	delivery->last_start_ticks = header->start_ticks;
	for (uint64_t done = 0; done < header->size;) {
		ssize_t size = pread(fd, piece, MIN(PIECE_SIZE, header->size - done),
				     (off_t)(offset + done));

		if (size <= 0)
			return error_create(ERROR_FAILED,
					    "the JVM's file was cut while it was read");
		TRY(recording->write(recording->context, piece, (size_t)size));
		done += (uint64_t)size;
		delivery->size += (uint64_t)size;
	}
	return NULL;
}

struct error *jfr_deliver_dump(struct jfr_delivery *delivery, int fd, bool is_written)
{
	struct jfr_header header;
	uint64_t offset = 0;

	for (; !delivery->is_full && read_header(fd, offset, &header); offset += header.size) {
		if (!is_new(delivery, &header))
			continue;
		delivery->has_gap |= !offset && delivery->size;
		TRY(deliver(delivery, fd, offset, &header));
	}
	delivery->has_gap |= is_written && !delivery->is_full &&
			     (!offset || (off_t)offset != lseek(fd, 0, SEEK_END));
	return NULL;
}

static int by_start(const void *left, const void *right)
{
	const struct found *a = left, *b = right;

	return COMPARE(a->header.start_ticks, b->header.start_ticks);
}

struct error *jfr_deliver_repository(struct jfr_delivery *delivery, int folder,
				     uint64_t since_unix_ns)
{
	int listed = target_open_in(delivery->target, folder, ".");
	SCOPED(fd_close_folder) DIR *entries = listed < 0 ? NULL : fdopendir(listed);
	VEC(struct found) chunks = { 0 };
	const struct dirent *entry;
	struct error *err = NULL;

	if (!entries)
		fd_close(&listed);
	for (size_t i = 0; entries && i < MAX_ENTRIES && chunks.count < MAX_SALVAGED &&
			   (entry = readdir(entries));
	     i++) {
		SCOPED(fd_close)
		int fd = text_ends_with(entry->d_name, ".jfr") ?
				 target_open_in(delivery->target, folder, entry->d_name) :
				 -1;
		struct jfr_header header;

		if (read_header(fd, 0, &header) && is_new(delivery, &header) &&
		    (delivery->size || header.start_unix_ns >= since_unix_ns))
			VEC_PUSH(&chunks, (struct found){ fd_take(&fd), header });
	}
	VEC_SORT(&chunks, by_start);
	VEC_EACH (chunk, &chunks) {
		err = err ?: deliver(delivery, chunk->fd, 0, &chunk->header);
		fd_close(&chunk->fd);
	}
	free(chunks.items);
	return err;
}
