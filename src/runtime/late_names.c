#include "runtime/late_names.h"

#include "base/fd.h"
#include "base/text.h"
#include "runtime/aot/names.h"
#include "runtime/dotnet/lines.h"
#include "symbols/debug_file.h"

#include <fcntl.h>
#include <xxhash.h>

#define MAX_BINARIES 1024
#define PAGE_BYTES (4 * KIB)

struct wanted {
	const char *name, *build_id;
	bool with_code;
	char *path; /* where it was found */
};

void late_names_deinit(struct late_names *names)
{
	VEC_EACH (late, &names->binaries) {
		aot_names_close(late->aot);
		binary_close(late->binary);
	}
	free(names->binaries.items);
	idmap_deinit(&names->build_ids);
	pdb_files_deinit(&names->pdbs);
}

static bool has_code(const struct elf_file *file)
{
	return elf_file_section(file, ".text");
}

static bool accept(void *context, const struct elf_file *file, const char *path, bool is_expected)
{
	struct wanted *wanted = context;

	(void)is_expected;
	if (strcmp(file->build_id, wanted->build_id) != 0 || has_code(file) != wanted->with_code)
		return false;
	wanted->path = mem_strdup(path);
	return true;
}

static struct elf_file *fetch(const struct symbol_options *options, struct wanted *wanted)
{
	SCOPED(mem_drop)
	char *path = options->fetch ?
			     options->fetch(options->fetch_context, SYMBOL_DEBUG_FILE,
					    wanted->build_id, text_basename(wanted->name)) :
			     NULL;
	SCOPED(elf_file_drop)
	struct elf_file *file = path ? elf_file_open(open(path, O_RDONLY | O_CLOEXEC)) : NULL;

	if (!file || strcmp(file->build_id, wanted->build_id) != 0)
		return NULL;
	wanted->path = MOVE(path);
	return MOVE(file);
}

/* The binary first, which then finds its debug file. */
static struct late_binary find(const struct symbol_options *options, const struct frame_text *frame)
{
	struct wanted wanted = { frame->path ?: "", frame->build_id, true };
	const struct file_search search = { wanted.name, frame->build_id, "", accept, &wanted };
	SCOPED(elf_file_drop) struct elf_file *file = debug_file_search(&search, options);
	struct late_binary late = { 0 };

	wanted.with_code = false;
	file = file ?: debug_file_search(&search, options);
	file = file ?: fetch(options, &wanted);
	if (file)
		late.binary = binary_open(fd_take(&file->fd), wanted.path, NULL, options);
	if (late.binary)
		late.aot = aot_names_open(late.binary);
	free(wanted.path);
	return late;
}

/*
 * A debug file has no file offsets for code. So combine the function's address, which is in the
 * frame's name, with the frame's offset within its page.
 */
static bool find_address(const struct binary *binary, const struct frame_text *frame,
			 uint64_t *address_out)
{
	const struct elf_file *file = binary_file(binary);
	const char *plus = strrchr(frame->name, '+');

	if (has_code(file))
		return binary_address(binary, frame->offset, address_out);
	if (!plus)
		return false;
	uint64_t function = file->base + strtoull(plus + 1, NULL, 16),
		 same = file->base + frame->offset;

	/* The GNU linkers keep the two equal, and LLVM's puts the address a page or two higher. */
	*address_out = same >= function ? same : function + (same - function) % PAGE_BYTES;
	return true;
}

void late_names_complete(struct late_names *names, const struct symbol_options *options,
			 struct frame_text *frame)
{
	struct frame_text named;
	uint64_t address;

	if (!frame->build_id || !*frame->build_id || !symbol_options_have_source(options))
		return;
	if (frame->kind != FRAME_UNNAMED) {
		names->pdbs.options = options;
		names->pdbs.may_fetch = true;
		dotnet_lines_complete(&names->pdbs, frame);
		return;
	}
	uint64_t key = XXH3_64bits(frame->build_id, strlen(frame->build_id));

	if (idmap_find(&names->build_ids, key) == IDMAP_NONE &&
	    names->binaries.count < MAX_BINARIES) {
		idmap_add(&names->build_ids, key);
		VEC_PUSH(&names->binaries, find(options, frame));
	}
	const struct late_binary *late = IDMAP_LOOKUP(&names->build_ids, &names->binaries, key);

	if (!late || !late->binary || !find_address(late->binary, frame, &address))
		return;
	if (!late->aot || !aot_names_frame(late->aot, address, &named)) {
		binary_frame(late->binary, address, &named);
		named.module = frame->module;
	}
	if (named.kind != FRAME_UNNAMED)
		*frame = named;
}
