#include "symbols/debug_section.h"

#include "base/fd.h"

#include <zlib.h>
#include <zstd.h>

#define COMPRESS_ZSTD 2 /* older <elf.h> lacks ELFCOMPRESS_ZSTD */
#define PIECE_SIZE (64 * KIB)
#define MAX_ZSTD_WINDOW_LOG 24

struct unpacker {
	z_stream zlib;
	ZSTD_DStream *zstd; /* or NULL, for zlib */
	ZSTD_inBuffer in;
	ZSTD_outBuffer out;
};

static void unpacker_deinit(struct unpacker *u)
{
	inflateEnd(&u->zlib);
	ZSTD_freeDStream(u->zstd);
}

static bool unpack_some(struct unpacker *u)
{
	u->out.pos = 0;
	if (u->zstd)
		return !ZSTD_isError(ZSTD_decompressStream(u->zstd, &u->out, &u->in));
	u->zlib.next_in = (Bytef *)u->in.src + u->in.pos;
	u->zlib.avail_in = (uInt)(u->in.size - u->in.pos);
	u->zlib.next_out = u->out.dst;
	u->zlib.avail_out = (uInt)u->out.size;
	int status = inflate(&u->zlib, Z_NO_FLUSH);

	u->in.pos = u->in.size - u->zlib.avail_in;
	u->out.pos = u->out.size - u->zlib.avail_out;
	return status == Z_OK || (status == Z_STREAM_END && u->out.pos);
}

static bool unpack(const struct elf_file *file, const Elf64_Shdr *packed, const Elf64_Chdr *header,
		   int fd)
{
	SCOPED(buffer_deinit) struct buffer in = { 0 }, out = { 0 };
	SCOPED(unpacker_deinit)
	struct unpacker u = { .out = { buffer_reserve(&out, PIECE_SIZE), PIECE_SIZE } };
	uint64_t taken = sizeof(*header), made = 0;

	if (header->ch_type == COMPRESS_ZSTD && (u.zstd = ZSTD_createDStream()))
		ZSTD_DCtx_setParameter(u.zstd, ZSTD_d_windowLogMax, MAX_ZSTD_WINDOW_LOG);
	else if (header->ch_type != ELFCOMPRESS_ZLIB || inflateInit(&u.zlib) != Z_OK)
		return false;
	for (; made < header->ch_size; made += u.out.pos) {
		if (u.in.pos == u.in.size && taken < packed->sh_size) {
			if (!elf_file_load(file, packed->sh_offset + taken,
					   MIN(packed->sh_size - taken, PIECE_SIZE), PIECE_SIZE,
					   &in))
				return false;
			u.in = (ZSTD_inBuffer){ in.data, in.size };
			taken += in.size;
		}
		size_t before = u.in.pos;

		if (!unpack_some(&u) || (!u.out.pos && u.in.pos == before) ||
		    !fd_write_all(fd, out.data, u.out.pos))
			return false;
	}
	return true;
}

void debug_section_init(struct debug_section *section, const struct elf_file *file,
			const char *name)
{
	const Elf64_Shdr *found = elf_file_section(file, name);
	Elf64_Chdr header;

	*section = (struct debug_section){ file };
	if (!found || found->sh_size > DEBUG_SECTION_MAX_SIZE)
		return;
	if (!(found->sh_flags & SHF_COMPRESSED)) {
		section->place = *found;
		return;
	}
	if (found->sh_size <= sizeof(header) ||
	    !elf_file_read(file, found->sh_offset, &header, sizeof(header)) ||
	    header.ch_size > DEBUG_SECTION_MAX_SIZE)
		return;
	section->file = section->scratch = NEW(struct elf_file);
	section->scratch->fd = fd_scratch();
	if (unpack(file, found, &header, section->scratch->fd))
		section->place.sh_size = header.ch_size;
}

void debug_section_deinit(struct debug_section *section)
{
	elf_file_close(section->scratch);
}
