#include "symbols/elf_file.h"

#include "base/cursor.h"
#include "base/fd.h"

#include <stdio.h>
#include <unistd.h>

#define MAX_HEADERS 4096
#define MAX_SECTION_NAMES (256 * KIB)
#define MAX_NOTES_SIZE (4 * KIB)
#define MAX_STRING_SIZE (4 * KIB)
#define STRING_PIECE 256
#define MAX_ARRAY_SIZE (256 * MIB) /* a sparse file can claim any size for free */

bool elf_file_read(const struct elf_file *file, uint64_t offset, void *data, size_t size)
{
	return offset <= INT64_MAX && pread(file->fd, data, size, (off_t)offset) == (ssize_t)size;
}

bool elf_file_load(const struct elf_file *file, uint64_t offset, uint64_t size, size_t limit,
		   struct buffer *out)
{
	out->size = 0;
	if (size > limit || !elf_file_read(file, offset, buffer_reserve(out, size), size))
		return false;
	out->size = size;
	return true;
}

void elf_file_string(const struct elf_file *file, const Elf64_Shdr *strings, uint64_t index,
		     struct buffer *out)
{
	for (size_t done = 0; done < MAX_STRING_SIZE && index + done < strings->sh_size;
	     done += STRING_PIECE) {
		size_t size = MIN(STRING_PIECE, strings->sh_size - index - done);
		char *piece = buffer_reserve(out, size);

		if (!elf_file_read(file, strings->sh_offset + index + done, piece, size))
			return;
		size = strnlen(piece, size);
		out->size += size;
		if (size < STRING_PIECE)
			return;
	}
}

static void find_build_id(struct elf_file *file, uint64_t offset, uint64_t size, uint64_t align)
{
	SCOPED(buffer_deinit) struct buffer notes = { 0 };

	if (file->build_id[0] || !elf_file_load(file, offset, size, MAX_NOTES_SIZE, &notes))
		return;
	align = align == 8 ? 8 : 4;
	for (struct cursor c = cursor_over(notes.data, notes.size); cursor_left(&c);) {
		uint32_t name_size = cursor_u32(&c), id_size = cursor_u32(&c),
			 type = cursor_u32(&c);
		const uint8_t *name = cursor_bytes(&c, name_size);

		cursor_bytes(&c, -c.pos % align);
		const uint8_t *id = cursor_bytes(&c, id_size);

		if (name && id && type == NT_GNU_BUILD_ID && name_size == sizeof("GNU") &&
		    !memcmp(name, "GNU", name_size) && id_size <= BUILD_ID_MAX_SIZE) {
			for (size_t i = 0; i < id_size; i++)
				snprintf(file->build_id + 2 * i, 3, "%02x", id[i]);
			return;
		}
		cursor_bytes(&c, -c.pos % align);
	}
}

/* A file that was cut short has lost its section headers, and is still of use. */
#define READ_HEADERS(file, vec, offset, number, size) \
	do { \
		if ((number) > MAX_HEADERS || (size) != sizeof(*(vec)->items)) \
			break; \
		VEC_RESERVE(vec, number); \
		if (elf_file_read(file, offset, (vec)->items, (size_t)(number) * (size))) \
			(vec)->count = (number); \
	} while (0)

struct elf_file *elf_file_open(int fd)
{
	static const uint8_t magic[] = {
		ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB
	};
	SCOPED(elf_file_drop) struct elf_file *file = NEW(struct elf_file);
	const Elf64_Ehdr *h = &file->header;

	file->fd = fd;
	if (!elf_file_read(file, 0, &file->header, sizeof(*h)) ||
	    memcmp(h->e_ident, magic, sizeof(magic)) != 0)
		return NULL;
	READ_HEADERS(file, &file->segments, h->e_phoff, h->e_phnum, h->e_phentsize);
	READ_HEADERS(file, &file->sections, h->e_shoff, h->e_shnum, h->e_shentsize);
	if (h->e_shstrndx < file->sections.count) {
		const Elf64_Shdr *names = &file->sections.items[h->e_shstrndx];

		elf_file_load(file, names->sh_offset, names->sh_size, MAX_SECTION_NAMES,
			      &file->section_names);
		buffer_text(&file->section_names);
	}
	const Elf64_Phdr *first = elf_file_segment(file, PT_LOAD);

	file->base = first ? first->p_vaddr - MIN(first->p_offset, first->p_vaddr) : 0;
	/* Sections first: a debug file's segments describe the file that it was split from. */
	VEC_EACH (section, &file->sections)
		if (section->sh_type == SHT_NOTE)
			find_build_id(file, section->sh_offset, section->sh_size,
				      section->sh_addralign);
	VEC_EACH (segment, &file->segments)
		if (segment->p_type == PT_NOTE)
			find_build_id(file, segment->p_offset, segment->p_filesz, segment->p_align);
	return MOVE(file);
}

void elf_file_close(struct elf_file *file)
{
	if (!file)
		return;
	fd_close(&file->fd);
	free(file->segments.items);
	free(file->sections.items);
	buffer_deinit(&file->section_names);
	free(file);
}

const Elf64_Shdr *elf_file_section_header(const struct elf_file *file, const char *name)
{
	VEC_EACH (section, &file->sections)
		if (section->sh_name < file->section_names.size &&
		    !strcmp(file->section_names.data + section->sh_name, name))
			return section;
	return NULL;
}

const Elf64_Shdr *elf_file_section(const struct elf_file *file, const char *name)
{
	const Elf64_Shdr *section = elf_file_section_header(file, name);

	return section && section->sh_type != SHT_NOBITS ? section : NULL;
}

const Elf64_Shdr *elf_file_section_of_type(const struct elf_file *file, uint32_t type)
{
	VEC_EACH (section, &file->sections)
		if (section->sh_type == type)
			return section;
	return NULL;
}

const Elf64_Shdr *elf_file_link(const struct elf_file *file, const Elf64_Shdr *section)
{
	return section && section->sh_link && section->sh_link < file->sections.count ?
		       &file->sections.items[section->sh_link] :
		       NULL;
}

const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type)
{
	VEC_EACH (segment, &file->segments)
		if (segment->p_type == type)
			return segment;
	return NULL;
}

bool elf_file_offset(const struct elf_file *file, uint64_t address, uint64_t *offset_out)
{
	VEC_EACH (segment, &file->segments) {
		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz) {
			*offset_out = address - segment->p_vaddr + segment->p_offset;
			return true;
		}
	}
	return false;
}

bool elf_file_read_at(const struct elf_file *file, uint64_t address, void *data, size_t size)
{
	uint64_t offset;

	return elf_file_offset(file, address, &offset) && elf_file_read(file, offset, data, size);
}

bool elf_items_next(struct elf_items *items, void *item_out)
{
	if (items->used == items->filled) {
		items->size = MIN(items->size, MAX_ARRAY_SIZE);
		size_t size = MIN(items->size, sizeof(items->piece));

		size -= size % items->item_size;
		if (!size || !elf_file_read(items->file, items->offset, items->piece, size))
			return false;
		items->offset += size;
		items->size -= size;
		items->used = 0;
		items->filled = size;
	}
	memcpy(item_out, items->piece + items->used, items->item_size);
	items->used += items->item_size;
	return true;
}
