#include "format/jfr/order.h"

#include "model/filter.h"

#include <unistd.h>
#include <xxhash.h>

/* A chunk only grows at its end, so its first records stay the same in every copy. */
#define IDENTIFYING_SIZE (4 * KIB)

uint64_t jfr_earliest_start(int fd)
{
	uint8_t bytes[JFR_HEADER_SIZE];
	struct jfr_header header;
	uint64_t earliest_ns = 0;

	for (uint64_t pos = 0; pread(fd, bytes, sizeof(bytes), (off_t)pos) == sizeof(bytes) &&
			       jfr_header_parse(bytes, &header);
	     pos += header.size) {
		earliest_ns = pos ? MIN(earliest_ns, header.start_unix_ns) : header.start_unix_ns;
		if (header.size < JFR_HEADER_SIZE || header.size > INT64_MAX - pos)
			break;
	}
	return earliest_ns;
}

struct part_read *jfr_part_of(struct overlap *overlap, const struct jfr_chunk *chunk)
{
	uint64_t key = XXH3_64bits_withSeed(
		chunk->data + JFR_HEADER_SIZE, MIN(chunk->size, IDENTIFYING_SIZE) - JFR_HEADER_SIZE,
		chunk->header.start_unix_ns ^ chunk->header.start_ticks * FIBONACCI_FACTOR);

	return IDMAP_ITEM(&overlap->index, &overlap->parts, key);
}

void jfr_note_overlap(const struct profile *profile, const struct jfr_chunk *chunk,
		      const struct part_read *before)
{
	struct overlap *overlap = profile->overlap;
	uint64_t begin_ns = 0, end_ns = MIN(before->duration_ns, chunk->header.duration_ns);

	if (!overlap)
		return;
	if (filter_has_range(profile))
		time_range_clip(&profile->filter->range, (uint64_t)MAX(chunk->start_ns, 0), end_ns,
				&begin_ns, &end_ns);
	overlap->repeated_ns += end_ns - begin_ns;
	if (!overlap->has_new_parts)
		overlap->leading_ns = overlap->repeated_ns;
	overlap->has_new_parts |= before->size < chunk->events_end;
}
