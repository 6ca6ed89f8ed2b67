/* The debug directory's entries are those of PE-COFF.md in dotnet/runtime. */
#include "symbols/pe_file.h"

#include "base/cursor.h"

#include <limits.h>
#include <unistd.h>
#include <zlib.h>

#define HEADERS_SIZE 4096
#define SIGNATURE_POINTER 0x3c
#define SIGNATURE 0x4550
#define MAGIC_64_BIT 0x20b

/* Where the directories start in the optional header. */
#define DIRECTORIES_32_BIT 96
#define DIRECTORIES_64_BIT 112

#define MAX_DEBUG_ENTRIES 16
#define DEBUG_CODE_VIEW 2
#define DEBUG_EMBEDDED_PDB 17
#define PORTABLE_MINOR_VERSION 0x504d
#define CODE_VIEW_SIGNATURE 0x53445352 /* "RSDS" */
#define EMBEDDED_SIGNATURE 0x4244504d /* "MPDB" */
#define PIECE_SIZE (64 * KIB)

struct debug_entry {
	uint32_t flags, time;
	uint16_t major_version, minor_version;
	uint32_t type, size, address, file_offset;
};

void pe_file_init(struct pe_file *file, int fd)
{
	uint8_t headers[HEADERS_SIZE];
	ssize_t size = pread(fd, headers, sizeof(headers), 0);
	struct cursor c = cursor_over(headers, (size_t)MAX(size, 0));

	*file = (struct pe_file){ 0 };
	cursor_bytes(&c, SIGNATURE_POINTER);
	size_t start = cursor_u32(&c);

	c.pos = MIN(start, c.size);
	if (cursor_u32(&c) != SIGNATURE)
		return;
	file->machine = cursor_u16(&c);
	size_t section_count = cursor_u16(&c);
	cursor_bytes(&c, 12); /* time, symbols */
	size_t optional_size = cursor_u16(&c);
	cursor_u16(&c); /* flags */
	struct cursor optional = cursor_sub(&c, optional_size);
	bool is_64_bit = cursor_u16(&optional) == MAGIC_64_BIT;

	cursor_bytes(&optional,
		     (is_64_bit ? DIRECTORIES_64_BIT : DIRECTORIES_32_BIT) - sizeof(uint16_t));
	for (size_t i = 0; i < PE_DIRECTORIES; i++) {
		file->directories[i].address = cursor_u32(&optional);
		file->directories[i].size = cursor_u32(&optional);
	}
	for (const uint8_t *row; section_count-- && (row = cursor_bytes(&c, 40));) {
		struct pe_section section;

		memcpy(&section, row + 8, sizeof(section));
		VEC_PUSH(&file->sections, section);
	}
}

void pe_file_deinit(struct pe_file *file)
{
	free(file->sections.items);
}

bool pe_file_address(const struct pe_file *file, uint64_t file_offset, uint32_t *address_out)
{
	VEC_EACH (section, &file->sections) {
		if (file_offset - section->file_offset >= section->file_size)
			continue;
		*address_out = (uint32_t)(file_offset - section->file_offset) + section->address;
		return true;
	}
	return false;
}

size_t pe_file_read(const struct pe_file *file, int fd, uint32_t address, void *data, size_t size)
{
	VEC_EACH (section, &file->sections) {
		if (address - section->address >= section->file_size)
			continue;
		ssize_t got = pread(fd, data, size,
				    (off_t)section->file_offset + (address - section->address));

		return (size_t)MAX(got, 0);
	}
	return 0;
}

static bool read_code_view(const struct pe_file *file, int fd, const struct debug_entry *entry,
			   struct pe_pdb *pdb)
{
	uint8_t bytes[PATH_MAX];
	struct cursor c = cursor_over(
		bytes, pe_file_read(file, fd, entry->address, bytes, MIN(entry->size, PATH_MAX)));
	uint32_t signature = cursor_u32(&c);
	const uint8_t *guid = cursor_bytes(&c, PE_GUID_SIZE);

	cursor_u32(&c); /* age */
	if (c.problem || signature != CODE_VIEW_SIGNATURE)
		return false;
	memcpy(pdb->guid, guid, PE_GUID_SIZE);
	buffer_add(&pdb->path, bytes + c.pos, cursor_left(&c));
	return true;
}

bool pe_file_pdb(const struct pe_file *file, int fd, struct pe_pdb *pdb_out)
{
	struct debug_entry entries[MAX_DEBUG_ENTRIES];
	struct pe_range directory = file->directories[PE_DEBUG];
	size_t size = pe_file_read(file, fd, directory.address, entries,
				   MIN(directory.size, sizeof(entries)));
	bool has_pdb = false;

	*pdb_out = (struct pe_pdb){ 0 };
	for (const struct debug_entry *entry = entries; entry < entries + size / sizeof(*entry);
	     entry++) {
		if (entry->type == DEBUG_EMBEDDED_PDB)
			pdb_out->embedded = (struct pe_range){ entry->address, entry->size };
		else if (entry->type == DEBUG_CODE_VIEW && !has_pdb &&
			 entry->minor_version == PORTABLE_MINOR_VERSION)
			has_pdb = read_code_view(file, fd, entry, pdb_out);
	}
	return has_pdb;
}

bool pe_file_unpack_pdb(const struct pe_file *file, int fd, const struct pe_pdb *pdb, size_t limit,
			struct buffer *out)
{
	struct {
		uint32_t signature, size;
	} header = { 0 };
	SCOPED(inflateEnd) z_stream z = { 0 };
	SCOPED(mem_drop) uint8_t *piece = mem_alloc(PIECE_SIZE, 1);
	int status = inflateInit2(&z, -MAX_WBITS);

	pe_file_read(file, fd, pdb->embedded.address, &header, sizeof(header));
	if (header.signature != EMBEDDED_SIGNATURE || header.size > limit)
		return false;
	out->size = 0;
	z.next_out = (uint8_t *)buffer_reserve(out, header.size);
	z.avail_out = header.size;
	while (status == Z_OK && sizeof(header) + z.total_in < MIN(pdb->embedded.size, limit)) {
		z.next_in = piece;
		z.avail_in = (uInt)pe_file_read(
			file, fd, (uint32_t)(pdb->embedded.address + sizeof(header) + z.total_in),
			piece, PIECE_SIZE);
		status = inflate(&z, Z_NO_FLUSH);
	}
	out->size = z.total_out;
	return status == Z_STREAM_END;
}
