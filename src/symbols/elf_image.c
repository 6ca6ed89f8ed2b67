#include "symbols/elf_image.h"

#include "base/buffer.h"
#include "base/fd.h"
#include "base/mem.h"

#include <elf.h>
#include <unistd.h>

#define PAGE (4 * KIB)

/* The most that a linker leaves between segments in memory, but not in the file. */
#define MAX_GAP (4 * MIB)

#define MAX_SEGMENTS 64
#define MAX_DYNAMIC 512
#define MAX_IMAGE_SIZE (128 * MIB)
#define MAX_TABLE_SIZE (16 * MIB)

/* Section headers are not loaded, so these are made up. */
enum { TEXT = 1, SYMBOLS, STRINGS, SECTION_NAMES, SECTIONS };

struct image {
	const struct process_access *process;
	Elf64_Ehdr header;
	Elf64_Phdr segments[MAX_SEGMENTS];
	const Elf64_Phdr *code;
	uint64_t bias;
	int fd;
	uint64_t size;
};

#define EACH_SEGMENT(segment, image) \
	for (const Elf64_Phdr *segment = (image)->segments; \
	     segment < (image)->segments + (image)->header.e_phnum; segment++)

/* Whether the header at @address is that of the file with @offset mapped at @start. */
static bool read_headers(struct image *image, uint64_t address, uint64_t start, uint64_t offset)
{
	Elf64_Ehdr *header = &image->header;

	if (!process_read(image->process, address, header, sizeof(*header)) ||
	    memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_phnum > MAX_SEGMENTS ||
	    !process_read(image->process, address + header->e_phoff, image->segments,
			  header->e_phnum * sizeof(Elf64_Phdr)))
		return false;
	image->code = NULL;
	EACH_SEGMENT(segment, image)
	{
		if (segment->p_type != PT_LOAD)
			continue;
		if (!segment->p_offset)
			image->bias = address - segment->p_vaddr;
		if (segment->p_flags & PF_X && offset < segment->p_offset + segment->p_filesz &&
		    image->bias + segment->p_vaddr - segment->p_offset == start - offset)
			image->code = segment;
	}
	return image->code;
}

static bool put(struct image *image, uint64_t offset, const void *data, size_t size)
{
	image->size = MAX(image->size, offset + size);
	return offset <= MAX_IMAGE_SIZE &&
	       pwrite(image->fd, data, size, (off_t)offset) == (ssize_t)size;
}

static bool copy_segment(struct image *image, const Elf64_Phdr *segment)
{
	uint8_t piece[16 * PAGE];

	if (segment->p_filesz > MAX_IMAGE_SIZE)
		return false;
	for (uint64_t done = 0; done < segment->p_filesz; done += sizeof(piece)) {
		size_t size = MIN(sizeof(piece), segment->p_filesz - done);

		if (!process_read(image->process, image->bias + segment->p_vaddr + done, piece,
				  size) ||
		    !put(image, segment->p_offset + done, piece, size))
			return false;
	}
	return true;
}

/* 0 if there is no such entry. */
static uint64_t dynamic_value(const struct image *image, int64_t tag)
{
	Elf64_Dyn entry;

	EACH_SEGMENT(segment, image)
	{
		uint64_t at = image->bias + segment->p_vaddr;

		for (size_t i = 0; segment->p_type == PT_DYNAMIC && i < MAX_DYNAMIC; i++) {
			if (!process_read(image->process, at + i * sizeof(entry), &entry,
					  sizeof(entry)) ||
			    entry.d_tag == DT_NULL)
				break;
			if (entry.d_tag == tag)
				return entry.d_un.d_val;
		}
	}
	return 0;
}

/* glibc relocates these in place, and musl does not. */
static uint64_t dynamic_address(const struct image *image, int64_t tag)
{
	uint64_t value = dynamic_value(image, tag);

	return value && value < image->bias ? value + image->bias : value;
}

static bool load(const struct image *image, uint64_t address, uint64_t size, struct buffer *out)
{
	if (!size || size > MAX_TABLE_SIZE ||
	    !process_read(image->process, address, buffer_reserve(out, size), size))
		return false;
	out->size = size;
	return true;
}

/* Only the hash tables tell. In GNU's, the last symbol ends the chain of the highest bucket. */
static uint64_t count_symbols(const struct image *image)
{
	SCOPED(buffer_deinit) struct buffer buckets = { 0 };
	uint64_t table = dynamic_address(image, DT_HASH);
	struct {
		uint32_t buckets, first, filter_words, shift;
	} gnu;
	uint32_t count = 0, word;

	if (table)
		return process_read(image->process, table + 4, &count, 4) ? count : 0;
	table = dynamic_address(image, DT_GNU_HASH);
	if (!process_read(image->process, table, &gnu, sizeof(gnu)))
		return 0;
	table += sizeof(gnu) + 8 * (uint64_t)gnu.filter_words;
	if (!load(image, table, 4 * (uint64_t)gnu.buckets, &buckets))
		return 0;
	for (size_t at = 0; at < buckets.size; at += 4) {
		memcpy(&word, buckets.data + at, 4);
		count = MAX(count, word);
	}
	for (table += buckets.size;
	     count >= gnu.first && count < MAX_TABLE_SIZE / sizeof(Elf64_Sym);)
		if (!process_read(image->process, table + 4 * (uint64_t)(count++ - gnu.first),
				  &word, 4) ||
		    word & 1)
			return count;
	return 0;
}

static bool append(struct image *image, const void *data, size_t size, Elf64_Shdr *section)
{
	section->sh_offset = (image->size + 7) & ~(uint64_t)7;
	section->sh_size = size;
	return put(image, section->sh_offset, data, size);
}

/* A file that exports nothing still has its call frame information. */
static void add_symbols(struct image *image, Elf64_Shdr *sections)
{
	SCOPED(buffer_deinit) struct buffer symbols = { 0 };
	SCOPED(buffer_deinit) struct buffer strings = { 0 };
	Elf64_Sym symbol;

	if (!load(image, dynamic_address(image, DT_SYMTAB), count_symbols(image) * sizeof(symbol),
		  &symbols) ||
	    !load(image, dynamic_address(image, DT_STRTAB), dynamic_value(image, DT_STRSZ),
		  &strings))
		return;
	for (size_t at = 0; at < symbols.size; at += sizeof(symbol)) {
		memcpy(&symbol, symbols.data + at, sizeof(symbol));
		if (symbol.st_shndx != SHN_UNDEF)
			symbol.st_shndx = symbol.st_value - image->code->p_vaddr <
							  image->code->p_filesz ?
						  TEXT :
						  SHN_ABS;
		memcpy(symbols.data + at, &symbol, sizeof(symbol));
	}
	if (append(image, symbols.data, symbols.size, &sections[SYMBOLS]))
		append(image, strings.data, strings.size, &sections[STRINGS]);
}

static bool add_sections(struct image *image)
{
	const Elf64_Phdr *code = image->code;
	Elf64_Shdr list, sections[SECTIONS] = {
		[TEXT] = { 0, SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, code->p_vaddr,
			   code->p_offset, code->p_filesz },
		[SYMBOLS] = { 0, SHT_DYNSYM, .sh_link = STRINGS, .sh_entsize = sizeof(Elf64_Sym) },
		[STRINGS] = { 0, SHT_STRTAB },
		[SECTION_NAMES] = { 0, SHT_STRTAB },
	};

	add_symbols(image, sections);
	if (!append(image, "", 1, &sections[SECTION_NAMES]) ||
	    !append(image, sections, sizeof(sections), &list))
		return false;
	image->header.e_shoff = list.sh_offset;
	image->header.e_shentsize = sizeof(Elf64_Shdr);
	image->header.e_shnum = SECTIONS;
	image->header.e_shstrndx = SECTION_NAMES;
	return put(image, 0, &image->header, sizeof(image->header)) &&
	       put(image, image->header.e_phoff, image->segments,
		   image->header.e_phnum * sizeof(Elf64_Phdr));
}

int elf_image_copy(const struct process_access *process, uint64_t start, uint64_t offset)
{
	struct image image = { process };

	for (uint64_t gap = 0; !read_headers(&image, start - offset - gap, start, offset);
	     gap += PAGE)
		if (gap == MAX_GAP)
			return -1;

	SCOPED(fd_close) int fd = fd_scratch();

	image.fd = fd;
	EACH_SEGMENT(segment, &image)
	{
		bool is_constant = segment->p_type == PT_LOAD && !(segment->p_flags & PF_W);

		if ((is_constant || segment->p_type == PT_NOTE) && !copy_segment(&image, segment))
			return -1;
	}
	return add_sections(&image) ? fd_take(&fd) : -1;
}
