#include "source/jfr/delivery.h"

#include "format/jfr/metrics_chunk.h"
#include "source/jfr/scrub.h"

#include <sys/stat.h>
#include <unistd.h>

#define PIECE_SIZE (256 * KIB)
#define MAX_CHUNK_SIZE (512 * MIB) /* the JVM's usual limit is 12 MiB */

/* A chunk that is being written has the size and metadata of its last flush, if it has had one. */
bool jfr_read_header(int fd, uint64_t offset, struct jfr_header *header)
{
	uint8_t bytes[JFR_HEADER_SIZE];
	struct stat status;

	return pread(fd, bytes, sizeof(bytes), (off_t)offset) == sizeof(bytes) &&
	       jfr_header_parse(bytes, header) && header->metadata_pos &&
	       header->size >= JFR_HEADER_SIZE && !fstat(fd, &status) &&
	       header->size <= (uint64_t)status.st_size - MIN(offset, (uint64_t)status.st_size);
}

bool jfr_chunk_is_new(const struct jfr_delivery *delivery, const struct jfr_header *header)
{
	return !delivery->size || (int64_t)(header->start_ticks - delivery->last_start_ticks) > 0;
}

struct error *jfr_deliver_chunk(struct jfr_delivery *delivery, int fd, uint64_t offset,
				const struct jfr_header *header)
{
	const struct recording *recording = delivery->recording;
	size_t size = header->size <= MAX_CHUNK_SIZE ? header->size : 0;

	if (delivery->is_full || !jfr_chunk_is_new(delivery, header))
		return NULL;
	SCOPED(mem_drop) uint8_t *data = mem_alloc(size + 1, 1);

	if (pread(fd, data, size, (off_t)offset) != (ssize_t)size)
		return error_create(ERROR_FAILED, "the JVM's file was cut while it was read");
	if (!recording->with_arguments)
		size = jfr_scrub(data, size);
	delivery->has_gap |= !size;
	delivery->is_full = recording->max_size && size > recording->max_size - delivery->size;
	if (delivery->is_full)
		return NULL;
	delivery->last_start_ticks = header->start_ticks;
	delivery->starts_afresh = false;
	for (size_t done = 0; done < size; done += PIECE_SIZE)
		TRY(recording->write(recording->context, data + done,
				     MIN(PIECE_SIZE, size - done)));
	delivery->size += size;
	return NULL;
}

struct error *jfr_deliver_metrics(struct jfr_delivery *delivery,
				  const struct metric_reading *readings, size_t count)
{
	const struct recording *recording = delivery->recording;
	SCOPED(buffer_deinit) struct buffer chunk = { 0 };

	/* A file begins with one of the JVM's. */
	if (!count || !delivery->size)
		return NULL;
	jfr_metrics_chunk_write(&chunk, readings, count);
	if (recording->max_size && chunk.size > recording->max_size - delivery->size)
		return NULL;
	delivery->size += chunk.size;
	return recording->write(recording->context, chunk.data, chunk.size);
}

struct error *jfr_deliver_dump(struct jfr_delivery *delivery, int fd, bool *is_whole_out)
{
	struct jfr_header header;
	uint64_t offset = 0;

	for (; jfr_read_header(fd, offset, &header); offset += header.size) {
		delivery->has_gap |= !offset && delivery->size && !delivery->starts_afresh &&
				     !delivery->is_full && jfr_chunk_is_new(delivery, &header);
		TRY(jfr_deliver_chunk(delivery, fd, offset, &header));
	}
	*is_whole_out = offset && (off_t)offset == lseek(fd, 0, SEEK_END);
	return NULL;
}
