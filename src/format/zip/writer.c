/* Section numbers are those of PKWARE's APPNOTE.TXT. */
#include "format/zip/writer.h"

#include "base/fd.h"
#include "base/folder.h"
#include "base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <time.h>
#include <zlib.h>

#define CHUNK_SIZE (128 * KIB)
#define MAX_NARROW_SIZE 0xf0000000U /* leaves room for what deflate may add */
#define VERSION_PLAIN 20
#define VERSION_ZIP64 45
#define MADE_ON_UNIX 0x300
#define FLAGS 0x808 /* sizes follow the data; names are UTF-8 */
#define EXTRA_ZIP64 1

struct zip {
	struct output *output;
	const char *folder, *name;
	struct buffer directory;
	uint64_t count;
};

struct member {
	char *name;
	uint64_t offset, size, stored_size;
	uint32_t crc, time;
	bool is_wide; /* its numbers take 64 bits */
};

static uint32_t dos_time(time_t time)
{
	struct tm t;

	if (!localtime_r(&time, &t) || t.tm_year < 80)
		return 1 << 21 | 1 << 16;
	return (uint32_t)(t.tm_year - 80) << 25 |
	       (uint32_t)((t.tm_mon + 1) << 21 | t.tm_mday << 16 | t.tm_hour << 11 | t.tm_min << 5 |
			  t.tm_sec / 2);
}

/* What the local header (4.3.7) and the directory's (4.3.12) share. */
static void add_common(struct buffer *out, const struct member *m, size_t wide_numbers)
{
	buffer_add_le(out, m->is_wide ? VERSION_ZIP64 : VERSION_PLAIN, 2);
	buffer_add_le(out, FLAGS, 2);
	buffer_add_le(out, Z_DEFLATED, 2);
	buffer_add_le(out, m->time, 4);
	buffer_add_le(out, m->crc, 4);
	buffer_add_le(out, m->is_wide ? UINT32_MAX : m->stored_size, 4);
	buffer_add_le(out, m->is_wide ? UINT32_MAX : m->size, 4);
	buffer_add_le(out, strlen(m->name), 2);
	buffer_add_le(out, m->is_wide ? 4 + 8 * wide_numbers : 0, 2);
}

static void add_name_and_extra(struct buffer *out, const struct member *m, size_t wide_numbers)
{
	const uint64_t numbers[] = { m->size, m->stored_size, m->offset };

	buffer_add_text(out, m->name);
	if (!m->is_wide)
		return;
	buffer_add_le(out, EXTRA_ZIP64, 2);
	buffer_add_le(out, 8 * wide_numbers, 2);
	for (size_t i = 0; i < wide_numbers; i++)
		buffer_add_le(out, numbers[i], 8);
}

static void drop_stream(z_stream *stream)
{
	deflateEnd(stream);
}

static struct error *add_data(struct output *output, const char *path, struct member *m)
{
	SCOPED(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
	SCOPED(mem_drop) uint8_t *chunk = mem_alloc(CHUNK_SIZE, 1);
	SCOPED(drop_stream) z_stream stream = { 0 };
	ssize_t size;

	if (fd < 0)
		return error_os(errno, "cannot read %s", path);
	if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, -MAX_WBITS, MAX_MEM_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		return error_os(ENOMEM, "cannot compress %s", path);
	do {
		size = fd_read(fd, chunk, CHUNK_SIZE);
		if (size < 0)
			return error_os(errno, "cannot read %s", path);
		m->crc = (uint32_t)crc32(m->crc, chunk, (uInt)size);
		stream.next_in = chunk;
		stream.avail_in = (uInt)size;
		do {
			stream.next_out = (Bytef *)buffer_reserve(&output->buffer, CHUNK_SIZE);
			stream.avail_out = CHUNK_SIZE;
			deflate(&stream, size ? Z_NO_FLUSH : Z_FINISH);
			output->buffer.size += CHUNK_SIZE - stream.avail_out;
			TRY(output_flush(output));
		} while (!stream.avail_out);
	} while (size);
	m->size = stream.total_in;
	m->stored_size = stream.total_out;
	return NULL;
}

static struct error *add_file(void *context, const char *path, const struct stat *status)
{
	struct zip *zip = context;
	struct buffer *out = &zip->output->buffer;
	SCOPED(mem_drop) char *name = mem_printf("%s%s", zip->name, path + strlen(zip->folder));
	struct member m = { name, output_size(zip->output), .time = dos_time(status->st_mtime) };

	m.is_wide = MAX(m.offset, (uint64_t)status->st_size) > MAX_NARROW_SIZE;
	buffer_add_text(out, "PK\3\4");
	add_common(out, &m, 2);
	add_name_and_extra(out, &m, 2);
	TRY(add_data(zip->output, path, &m));
	buffer_add_text(out, "PK\7\10");
	buffer_add_le(out, m.crc, 4);
	buffer_add_le(out, m.stored_size, m.is_wide ? 8 : 4);
	buffer_add_le(out, m.size, m.is_wide ? 8 : 4);

	out = &zip->directory;
	buffer_add_text(out, "PK\1\2");
	buffer_add_le(out, MADE_ON_UNIX | VERSION_ZIP64, 2);
	add_common(out, &m, 3);
	buffer_add_le(out, 0, 6); /* no comment, the first disk, no attributes */
	buffer_add_le(out, (uint64_t)(S_IFREG | 0600) << 16, 4);
	buffer_add_le(out, m.is_wide ? UINT32_MAX : m.offset, 4);
	add_name_and_extra(out, &m, 3);
	zip->count++;
	return NULL;
}

/* 4.3.14 and 4.3.15 */
static void add_wide_end(struct buffer *out, const struct zip *zip, uint64_t start)
{
	buffer_add_text(out, "PK\6\6");
	buffer_add_le(out, 44, 8); /* the size of the rest */
	buffer_add_le(out, MADE_ON_UNIX | VERSION_ZIP64, 2);
	buffer_add_le(out, VERSION_ZIP64, 2);
	buffer_add_le(out, 0, 8);
	buffer_add_le(out, zip->count, 8);
	buffer_add_le(out, zip->count, 8);
	buffer_add_le(out, zip->directory.size, 8);
	buffer_add_le(out, start, 8);
	buffer_add_text(out, "PK\6\7");
	buffer_add_le(out, 0, 4);
	buffer_add_le(out, start + zip->directory.size, 8);
	buffer_add_le(out, 1, 4);
}

struct error *zip_write_folder(struct output *output, const char *folder, const char *name)
{
	struct zip zip = { output, folder, name };
	struct error *err = folder_each_file(folder, add_file, &zip);
	struct buffer *out = &output->buffer;
	uint64_t start = output_size(output);

	buffer_add(out, zip.directory.data, zip.directory.size);
	if (start >= UINT32_MAX || zip.count >= UINT16_MAX)
		add_wide_end(out, &zip, start);
	buffer_add_text(out, "PK\5\6");
	buffer_add_le(out, 0, 4);
	buffer_add_le(out, MIN(zip.count, UINT16_MAX), 2);
	buffer_add_le(out, MIN(zip.count, UINT16_MAX), 2);
	buffer_add_le(out, zip.directory.size, 4);
	buffer_add_le(out, MIN(start, UINT32_MAX), 4);
	buffer_add_le(out, 0, 2);
	buffer_deinit(&zip.directory);
	return err;
}
