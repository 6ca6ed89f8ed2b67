#include "symbols/debug_file.h"

#include "base/fd.h"
#include "base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <lzma.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define SYSTEM_FOLDER "/usr/lib/debug"
#define MAX_FOLDER_ENTRIES 4096
#define MAX_CHECKSUMMED (1024 * MIB)
#define MAX_EMBEDDED_SIZE (16 * MIB)
#define MAX_XZ_MEMORY (72 * MIB) /* of address space: xz -9 reserves 64, and touches little */
#define PIECE_SIZE (64 * KIB)

struct finder {
	const struct file_search *search;
	const struct process_access *process; /* whose files are tried; NULL for ours */
	bool is_expected;
	struct elf_file *found;
};

struct proof {
	const struct elf_file *binary;
	bool has_checksum;
	uint32_t checksum;
	char **mismatch;
};

static PRINTF_LIKE(2, 3) void try_path(struct finder *f, const char *format, ...)
{
	if (f->found)
		return;
	SCOPED(mem_drop) char *path = MEM_PRINTF_ARGUMENTS(format);

	SCOPED(elf_file_drop)
	struct elf_file *file =
		elf_file_open(f->process ? f->process->open(f->process->context, path) :
					   fd_open_regular(open(path, O_PATH | O_CLOEXEC)));
	if (file && f->search->accept(f->search->context, file, path, f->is_expected))
		f->found = MOVE(file);
}

static void try_build_id(struct finder *f, const char *folder)
{
	const char *id = f->search->build_id;

	if (strlen(id) > 2)
		try_path(f, "%s/.build-id/%.2s/%s.debug", folder, id, id + 2);
}

static void try_names(struct finder *f, const char *root, const char *folder)
{
	const char *name = text_basename(f->search->path);

	if (*f->search->link)
		try_path(f, "%s%s/%s", root, folder, f->search->link);
	try_path(f, "%s%s/%s.dbg", root, folder, name);
	try_path(f, "%s%s/%s.debug", root, folder, name);
}

static char *folder_of(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? mem_strndup(path, (size_t)(slash - path)) : mem_strdup(".");
}

static void try_folder(struct finder *f, const char *folder)
{
	const struct file_search *search = f->search;
	SCOPED(mem_drop) char *inner = folder_of(search->path);
	SCOPED(fd_close_folder) DIR *entries = fd_open_folder(AT_FDCWD, folder);
	const struct dirent *entry;

	f->is_expected = true;
	try_build_id(f, folder);
	try_names(f, folder, "");
	try_path(f, "%s/%s", folder, text_basename(search->path));
	if (search->path[0] == '/' && !strstr(search->path, "/../")) { /* a copy of its root */
		try_names(f, folder, inner);
		try_path(f, "%s%s", folder, search->path);
	}
	if (*search->build_id) /* debuginfod's cache */
		try_path(f, "%s/%s/debuginfo", folder, search->build_id);

	f->is_expected = false;
	for (size_t i = 0;
	     i < MAX_FOLDER_ENTRIES && entries && !f->found && (entry = readdir(entries)); i++)
		try_path(f, "%s/%s", folder, entry->d_name);
}

struct elf_file *debug_file_search(const struct file_search *search,
				   const struct symbol_options *options)
{
	struct finder f = { search };
	struct stat status;

	for (size_t i = 0; options && i < options->paths.count && !f.found; i++) {
		const char *path = options->paths.items[i];

		if (!stat(path, &status) && S_ISDIR(status.st_mode)) {
			SCOPED(mem_drop)
			char *folder = mem_strndup(
				path, strlen(path) - (path[1] && text_ends_with(path, "/")));

			try_folder(&f, folder);
		} else {
			f.is_expected =
				text_starts_with(text_basename(path), text_basename(search->path));
			try_path(&f, "%s", path);
		}
	}
	return f.found;
}

static bool has_checksum(const struct elf_file *file, uint32_t checksum)
{
	SCOPED(mem_drop) uint8_t *piece = mem_alloc(PIECE_SIZE, 1);
	uLong sum = 0;
	ssize_t size;

	for (uint64_t at = 0;
	     at < MAX_CHECKSUMMED && (size = pread(file->fd, piece, PIECE_SIZE, (off_t)at)) > 0;
	     at += (uint64_t)size)
		sum = crc32(sum, piece, (uInt)size);
	return sum == checksum;
}

static bool is_debug_file(void *context, const struct elf_file *file, const char *path,
			  bool is_expected)
{
	const struct proof *proof = context;
	const char *id = proof->binary->build_id;

	if (!elf_file_section_of_type(file, SHT_SYMTAB))
		return false;
	if (*id ? !strcmp(id, file->build_id) :
		  is_expected && proof->has_checksum && has_checksum(file, proof->checksum))
		return true;
	if (is_expected && (*id || proof->has_checksum) && !*proof->mismatch)
		*proof->mismatch = mem_strdup(path);
	return false;
}

/* The section holds a file's name, padding, and that file's CRC-32. */
static const char *read_link(struct buffer *contents, struct proof *proof)
{
	const Elf64_Shdr *link = elf_file_section(proof->binary, ".gnu_debuglink");

	if (!link ||
	    !elf_file_load(proof->binary, link->sh_offset, link->sh_size, PATH_MAX, contents) ||
	    strlen(buffer_text(contents)) + sizeof(proof->checksum) >= contents->size)
		return "";
	memcpy(&proof->checksum, contents->data + contents->size - sizeof(proof->checksum),
	       sizeof(proof->checksum));
	proof->has_checksum = true;
	return text_basename(contents->data);
}

struct elf_file *debug_file_find(const struct elf_file *binary, const char *path,
				 const struct process_access *process,
				 const struct symbol_options *options, char **mismatch_out)
{
	SCOPED(buffer_deinit) struct buffer link = { 0 };
	SCOPED(mem_drop) char *folder = folder_of(path);
	struct proof proof = { binary, .mismatch = mismatch_out };
	struct file_search search = { path, binary->build_id, read_link(&link, &proof),
				      is_debug_file, &proof };
	struct finder f = { &search, process, true, debug_file_search(&search, options) };

	if (!process || process->open) {
		try_build_id(&f, SYSTEM_FOLDER);
		try_names(&f, "", folder);
		if (*search.link) {
			try_path(&f, "%s/.debug/%s", folder, search.link);
			try_path(&f, SYSTEM_FOLDER "%s/%s", folder, search.link);
		}
	}
	f.process = NULL;
	if (process)
		try_build_id(&f, SYSTEM_FOLDER);
	return f.found;
}

struct elf_file *debug_file_embedded(const struct elf_file *binary)
{
	const Elf64_Shdr *section = elf_file_section(binary, ".gnu_debugdata");
	SCOPED(buffer_deinit) struct buffer packed = { 0 }, piece = { 0 };
	SCOPED(lzma_end) lzma_stream xz = LZMA_STREAM_INIT;

	if (!section ||
	    !elf_file_load(binary, section->sh_offset, section->sh_size, MAX_EMBEDDED_SIZE / 4,
			   &packed) ||
	    lzma_stream_decoder(&xz, MAX_XZ_MEMORY, 0) != LZMA_OK)
		return NULL;
	SCOPED(fd_close) int fd = fd_scratch();
	lzma_ret status = LZMA_OK;

	xz.next_in = (const uint8_t *)packed.data;
	xz.avail_in = packed.size;
	while (status == LZMA_OK && xz.total_out < MAX_EMBEDDED_SIZE) {
		xz.next_out = (uint8_t *)buffer_reserve(&piece, PIECE_SIZE);
		xz.avail_out = PIECE_SIZE;
		status = lzma_code(&xz, LZMA_FINISH);
		if (!fd_write_all(fd, piece.data, PIECE_SIZE - xz.avail_out))
			return NULL;
	}
	return status == LZMA_STREAM_END ? elf_file_open(fd_take(&fd)) : NULL;
}
