#include "runtime/aot/matching.h"

#include "base/arena.h"
#include "base/fd.h"
#include "base/text.h"
#include "runtime/aot/image.h"
#include "symbols/debug_file.h"
#include "symbols/machine_code.h"

#include <inttypes.h>

#define PAGE_BYTES (4 * KIB)
#define MAX_CHECKED 200
#define MAX_SEARCHED_CODE (256 * MIB)

/* A caller that was interrupted by a fault has no call before its address. */
#define ADDRESSES_PER_MISMATCH 20

/* About one place in 15 follows a call, so fewer addresses than this could fit by chance. */
#define MIN_FOR_SEARCH 8

struct matcher {
	struct aot_evidence *evidence;
	VEC(uint64_t) returns;
	bool wants_code; /* and not a debug file */
	char *path; /* of the accepted file */
	struct error *refusal; /* of the likeliest other */
	bool refusal_was_expected;
};

static bool has_code(const struct elf_file *file)
{
	return aot_image_code(file)->sh_type != SHT_NOBITS;
}

static bool follows_call(const struct elf_file *file, uint64_t address)
{
	uint8_t code[LONGEST_CALL + 1] = { 0 };

	return elf_file_read_at(file, address - LONGEST_CALL, code, LONGEST_CALL) &&
	       machine_ends_in_call(file->header.e_machine, code);
}

static bool fits(const struct matcher *m, const struct elf_file *file, uint64_t load_address)
{
	const Elf64_Shdr *code = aot_image_code(file);
	bool can_check = has_code(file) && machine_is_known(file->header.e_machine);
	size_t mismatches = 0;

	VEC_EACH (address, &m->returns) {
		uint64_t place = *address - load_address + file->base;

		mismatches += place - 1 - code->sh_addr >= code->sh_size ||
			      (can_check && !follows_call(file, place));
		if (mismatches > m->returns.count / ADDRESSES_PER_MISMATCH)
			return false;
	}
	return true;
}

/* A program is loaded at the start of a page, which leaves few places for any one address. */
static uint64_t search_load_address(const struct matcher *m, const struct elf_file *file)
{
	const Elf64_Shdr *code = aot_image_code(file);
	uint64_t found = 0;

	if (m->returns.count < MIN_FOR_SEARCH || !has_code(file))
		return 0;
	uint64_t highest = (m->returns.items[0] - (code->sh_addr - file->base)) & -PAGE_BYTES;

	for (uint64_t back = 0; back <= MIN(code->sh_size, MAX_SEARCHED_CODE); back += PAGE_BYTES) {
		if (!fits(m, file, highest - back))
			continue;
		if (found)
			return 0;
		found = highest - back;
	}
	return found;
}

static struct error *check(struct matcher *m, const struct elf_file *file, const char *path)
{
	struct aot_evidence *e = m->evidence;

	if (*e->build_id && strcmp(e->build_id, file->build_id) != 0)
		return error_create(
			ERROR_FAILED,
			"%s is not the program that was traced: its build id is %s, and "
			"the trace's is %s",
			path, *file->build_id ? file->build_id : "missing", e->build_id);
	if (e->load_address && !fits(m, file, e->load_address))
		return error_create(
			ERROR_FAILED,
			"%s does not match the trace's stacks when it is loaded at 0x%" PRIx64,
			path, e->load_address);
	e->load_address = e->load_address ?: search_load_address(m, file);
	if (!e->load_address)
		return error_create(
			ERROR_FAILED,
			"the trace does not say where its program was loaded, and no one place "
			"makes %s match its stacks; if that is the program, give --load-address",
			path);
	return NULL;
}

static bool accept(void *context, const struct elf_file *file, const char *path, bool is_expected)
{
	struct matcher *m = context;

	if (!aot_image_code(file) || has_code(file) != m->wants_code)
		return false;
	struct error *err = check(m, file, path);

	if (!err) {
		m->path = mem_strdup(path);
		return true;
	}
	m->refusal = is_expected && !m->refusal_was_expected ? error_first(err, m->refusal) :
							       error_first(m->refusal, err);
	m->refusal_was_expected |= is_expected;
	return false;
}

static void matcher_deinit(struct matcher *m)
{
	free(m->returns.items);
	free(m->path);
	error_destroy(m->refusal);
}

static struct elf_file *search(struct matcher *m, const struct symbol_options *options)
{
	const struct file_search search = { m->evidence->path, m->evidence->build_id, "", accept,
					    m };
	SCOPED(string_list_deinit) string_list beside = { 0 };
	SCOPED(arena_deinit) struct arena names = { 0 };

	/* Prefer the binary to its debug file, since it has better names. */
	VEC_EACH (path, &options->paths) {
		VEC_PUSH(&beside, *path);
		if (text_ends_with(*path, ".dbg"))
			VEC_PUSH(&beside,
				 arena_strndup(&names, *path, strlen(*path) - strlen(".dbg")));
	}
	m->wants_code = true;
	struct elf_file *file = debug_file_search(&search, &(struct symbol_options){ beside });

	/*
	 * With no build id, a debug file cannot be checked as well as the binary that just failed.
	 */
	if (file || (m->refusal && !*m->evidence->build_id))
		return file;
	m->wants_code = false;
	return debug_file_search(&search, options);
}

struct error *aot_match(struct aot_evidence *evidence, const struct symbol_options *options,
			struct binary **binary_out)
{
	SCOPED(matcher_deinit) struct matcher m = { evidence };

	for (size_t i = 0; i < evidence->count && m.returns.count < MAX_CHECKED; i++)
		if (evidence->is_return[i])
			VEC_PUSH(&m.returns, evidence->addresses[i]);
	SCOPED(elf_file_drop) struct elf_file *file = search(&m, options);

	if (!file && m.refusal)
		return MOVE(m.refusal);
	if (!file && evidence->load_address)
		return error_create(
			ERROR_FAILED,
			"--symbols gives no NativeAOT program or .dbg file; the trace is of %s",
			evidence->path);
	*binary_out = file ? binary_open(fd_take(&file->fd), m.path, NULL, options) : NULL;
	return NULL;
}
