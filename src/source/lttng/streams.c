#include "source/lttng/streams.h"

#include "base/fd.h"
#include "base/folder.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define CTF_MAGIC 0xc1fc1fc1

/* struct packet_header of LTTng-UST's ring buffer client, since 2.8. Sizes are in bits. */
struct packet_header {
	uint32_t magic;
	uint8_t uuid[16];
	uint32_t stream_id;
	uint64_t stream_instance_id, begin, end, content_size, packet_size, sequence;
	uint64_t events_discarded; /* so far in this stream */
	uint32_t cpu;
} __attribute__((packed));

struct scan {
	struct stream_totals totals;
	bool reads_packets;
};

static bool is_stream(const char *path)
{
	return text_starts_with(text_basename(path), LTTNG_CHANNEL) &&
	       !text_ends_with(path, ".idx");
}

/* Add the whole packets of a file of @size bytes to @totals. Returns where they end. */
static uint64_t read_packets(int fd, uint64_t size, struct stream_totals *totals)
{
	struct packet_header header;
	uint64_t at = 0, lost = 0;

	for (; pread(fd, &header, sizeof(header), (off_t)at) == sizeof(header) &&
	       header.magic == CTF_MAGIC && header.content_size / 8 >= sizeof(header) &&
	       header.packet_size >= header.content_size && header.packet_size / 8 <= size - at;
	     at += header.packet_size / 8) {
		totals->event_bytes += header.content_size / 8 - sizeof(header);
		lost = header.events_discarded;
	}
	totals->lost_events += lost;
	return at;
}

static struct error *measure(void *context, const char *path, const struct stat *status)
{
	struct scan *scan = context;

	scan->totals.size += (uint64_t)status->st_size;
	if (!is_stream(path))
		return NULL;
	scan->totals.streams++;
	if (!scan->reads_packets)
		return NULL;
	SCOPED(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return error_os(errno, "cannot read %s", path);
	read_packets(fd, (uint64_t)status->st_size, &scan->totals);
	return NULL;
}

struct error *streams_measure(const char *folder, bool reads_packets,
			      struct stream_totals *totals_out)
{
	struct scan scan = { .reads_packets = reads_packets };

	TRY(folder_each_file(folder, measure, &scan));
	*totals_out = scan.totals;
	return NULL;
}

static struct error *trim(void *context, const char *path, const struct stat *status)
{
	if (!is_stream(path))
		return NULL;
	SCOPED(fd_close) int fd = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0 || ftruncate(fd, (off_t)read_packets(fd, (uint64_t)status->st_size, context)))
		return error_os(errno, "cannot mend the end of %s", path);
	return NULL;
}

struct error *streams_trim(const char *folder)
{
	return folder_each_file(folder, trim, &(struct stream_totals){ 0 });
}
