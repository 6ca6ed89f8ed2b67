#include "symbols/binary.h"

#include "base/fd.h"
#include "base/text.h"
#include "symbols/code_scan.h"
#include "symbols/debug_file.h"
#include "symbols/demangle.h"
#include "symbols/extents.h"
#include "symbols/line_table.h"
#include "symbols/symbol_table.h"

#include <inttypes.h>
#include <libelf.h>

#define MAX_FRAME_INFORMATION (32 * MIB)

#define RECENT_FUNCTIONS 1024

/* musl's _start on x86-64, up to the end of its call. Every other is longer. */
#define MUSL_START_SIZE 22

struct binary {
	struct elf_file *file, *debug;
	char *path, *reason;
	const struct process_access *process;
	const struct symbol_options *options;
	Elf *elf;

	bool is_loaded;
	struct symbol_table full, exported;
	struct line_table *lines;
	struct code_scan *scan;
	bool has_tried_scan;
	struct extent *recent; /* functions with no name, by a part of an address in each */
	struct buffer symbol, name; /* of the last frame */
};

struct binary *binary_open(int fd, const char *path, const struct process_access *process,
			   const struct symbol_options *options)
{
	struct elf_file *file = elf_file_open(fd);

	if (!file)
		return NULL;
	struct binary *binary = NEW(struct binary);

	*binary = (struct binary){ file, .path = mem_strdup(path), .process = process,
				   .options = options };
	return binary;
}

struct binary *binary_from_memory(const void *image, size_t size, const char *name)
{
	static const struct process_access no_files;
	SCOPED(fd_close) int fd = fd_scratch();

	return fd_write_all(fd, image, size) ? binary_open(fd_take(&fd), name, &no_files, NULL) :
					       NULL;
}

void binary_close(struct binary *binary)
{
	if (!binary)
		return;
	elf_end(binary->elf);
	line_table_close(binary->lines);
	code_scan_close(binary->scan);
	symbol_table_deinit(&binary->full);
	symbol_table_deinit(&binary->exported);
	elf_file_close(binary->file);
	elf_file_close(binary->debug);
	buffer_deinit(&binary->symbol);
	buffer_deinit(&binary->name);
	free(binary->path);
	free(binary->reason);
	free(binary->recent);
	free(binary);
}

/* libelf and libdw allocate whatever the headers ask for. */
static bool suits_libelf(const struct elf_file *file)
{
	const Elf64_Ehdr *header = &file->header;

	if (header->e_shnum != file->sections.count || (!header->e_shnum && header->e_shoff) ||
	    header->e_phnum != file->segments.count ||
	    (header->e_shnum && !file->section_names.size))
		return false;
	VEC_EACH (section, &file->sections)
		if (section->sh_size > MAX_FRAME_INFORMATION &&
		    section->sh_name < file->section_names.size &&
		    text_starts_with(file->section_names.data + section->sh_name, ".eh_frame"))
			return false;
	return true;
}

struct Elf *binary_elf(struct binary *binary)
{
	if (!binary->elf && suits_libelf(binary->file)) {
		bool maps = binary->options && binary->options->maps_files;

		elf_version(EV_CURRENT);
		binary->elf =
			elf_begin(binary->file->fd, maps ? ELF_C_READ_MMAP : ELF_C_READ, NULL);
		/*
		 * libelf leaks the sections' names if it reads them as strings first, then as data.
		 */
		size_t names;

		if (binary->elf && !elf_getshdrstrndx(binary->elf, &names))
			elf_getdata(elf_getscn(binary->elf, names), NULL);
	}
	return binary->elf;
}

const struct elf_file *binary_file(const struct binary *binary)
{
	return binary->file;
}

const char *binary_path(const struct binary *binary)
{
	return binary->path;
}

bool binary_address(const struct binary *binary, uint64_t file_offset, uint64_t *address_out)
{
	VEC_EACH (segment, &binary->file->segments) {
		if (segment->p_type == PT_LOAD &&
		    file_offset - segment->p_offset < segment->p_filesz) {
			*address_out = file_offset - segment->p_offset + segment->p_vaddr;
			return true;
		}
	}
	return false;
}

struct loaded_binary binary_loaded_at(struct binary *binary, uint64_t start, uint64_t end,
				      uint64_t file_offset)
{
	/* The first page may also hold the end of another segment. */
	uint64_t inside = end - start > 8 * KIB ? 4 * KIB : 0, address;

	if (!binary || !binary_address(binary, file_offset + inside, &address))
		return (struct loaded_binary){ 0 };
	return (struct loaded_binary){ binary, start + inside - address };
}

uint64_t loaded_binary_symbol(const struct loaded_binary *loaded, const char *name)
{
	const struct elf_file *file = loaded->binary->file;
	uint64_t address;

	return symbol_find_named(file, SHT_DYNSYM, name, &address) ||
			       symbol_find_named(file, SHT_SYMTAB, name, &address) ?
		       loaded->bias + address :
		       0;
}

const char *binary_build_id(const struct binary *binary)
{
	return binary->file->build_id;
}

static char *explain(const struct binary *binary, const char *mismatch)
{
	const char *module = text_basename(binary->path), *id = binary->file->build_id;

	if (binary->full.is_partial)
		return mem_printf("%s has over %d functions, and the rest were not loaded", module,
				  SYMBOL_TABLE_MAX);
	if (binary->full.symbols.count)
		return mem_printf("no symbol of %s covers them", module);
	if (mismatch)
		return mem_printf("%s is stripped, and %s is of another build; give the right "
				  "debug file%s%s%s with --symbols",
				  module, mismatch, *id ? " (build id " : "", id, *id ? ")" : "");
	return mem_printf("%s is stripped; give its debug file%s%s%s with --symbols", module,
			  *id ? " (build id " : "", id, *id ? ")" : "");
}

static void load(struct binary *binary)
{
	const struct elf_file *file = binary->file;
	bool has_symbols = elf_file_section_of_type(file, SHT_SYMTAB);
	SCOPED(mem_drop) char *mismatch = NULL;

	if (binary->is_loaded)
		return;
	binary->is_loaded = true;
	if (!has_symbols || !elf_file_section(file, ".debug_line"))
		binary->debug = debug_file_find(file, binary->path, binary->process,
						binary->options, &mismatch);
	if (!has_symbols && !binary->debug)
		binary->debug = debug_file_embedded(file);
	symbol_table_init(&binary->full, binary->debug ?: file, SHT_SYMTAB);
	symbol_table_init(&binary->exported, file, SHT_DYNSYM);

	SCOPED(mem_drop) char *reason = explain(binary, mismatch);
	binary->reason = text_clean_copy(reason);
}

const struct symbol_table *binary_symbols(struct binary *binary)
{
	load(binary);
	return &binary->full;
}

bool binary_line(struct binary *binary, uint64_t address, const char **file_out, uint32_t *line_out)
{
	load(binary);
	if (!binary->lines)
		binary->lines = line_table_open(binary->debug ?: binary->file);
	return line_table_find(binary->lines, address, file_out, line_out);
}

struct code_scan *binary_scan(struct binary *binary)
{
	uint64_t address;

	/* Only musl exports this stage of its loader. Its file's name differs among systems. */
	if (!binary->has_tried_scan &&
	    symbol_find_named(binary->file, SHT_DYNSYM, "__dls3", &address)) {
		load(binary);
		binary->scan = code_scan_open(binary->file, &binary->exported);
	}
	binary->has_tried_scan = true;
	return binary->scan;
}

/* If it is unknown, it starts at @address and its ->end is 0. */
static struct extent function_at(struct binary *binary, uint64_t address)
{
	binary->recent = binary->recent ?: mem_alloc(RECENT_FUNCTIONS, sizeof(*binary->recent));
	struct extent *recent = &binary->recent[(address >> 9) % RECENT_FUNCTIONS];

	if ((address < recent->start || address >= recent->end) &&
	    !extent_find(binary->file, address, recent) &&
	    !code_scan_extent(binary_scan(binary), address, recent))
		*recent = (struct extent){ address };
	return *recent;
}

static bool is_program(const struct elf_file *file)
{
	return file->header.e_type == ET_EXEC || elf_file_segment(file, PT_INTERP);
}

bool binary_is_bare_start(const struct binary *binary, uint64_t address)
{
	return address - binary->file->header.e_entry < MUSL_START_SIZE &&
	       binary->file->header.e_machine == EM_X86_64 && is_program(binary->file);
}

/* Without a symbol, a program's entry point can still be told: it is every main thread's root. */
static void describe_unnamed(struct binary *binary, uint64_t address, struct frame_text *frame)
{
	const struct elf_file *file = binary->file;
	struct extent function = function_at(binary, address);

	if (function.end ? function.start == file->header.e_entry && is_program(file) :
			   binary_is_bare_start(binary, address)) {
		buffer_add_text(&binary->name, "_start");
		return;
	}
	buffer_printf(&binary->name, "%s+0x%" PRIx64, frame->module,
		      function.start - binary->file->base);
	frame->kind = FRAME_UNNAMED;
	frame->path = binary->path;
	frame->build_id = binary->file->build_id;
	if (!elf_file_offset(binary->file, address, &frame->offset))
		frame->offset = address - binary->file->base;
}

void binary_frame(struct binary *binary, uint64_t address, struct frame_text *frame_out)
{
	struct frame_text frame = { FRAME_NATIVE, .module = text_basename(binary->path) };
	const struct elf_file *file = binary->file;
	struct buffer *symbol = &binary->symbol;

	load(binary);
	binary->name.size = 0;
	if (symbol_table_find(&binary->exported, file, address, symbol) ||
	    symbol_table_find(&binary->full, file, address, symbol)) {
		demangle(&binary->name, buffer_text(symbol));
		frame.raw_name = buffer_text(symbol);
		binary_line(binary, address, &frame.file, &frame.line);
	} else if (symbol_find_import(file, address, symbol)) {
		demangle(&binary->name, buffer_text(symbol));
		buffer_add_text(&binary->name, "@plt");
		buffer_add_text(symbol, "@plt");
		frame.raw_name = buffer_text(symbol);
	} else {
		describe_unnamed(binary, address, &frame);
	}
	frame.name = buffer_text(&binary->name);
	*frame_out = frame;
}

const char *binary_unnamed_reason(const struct binary *binary)
{
	return binary->reason ?: "no symbol covers them";
}
