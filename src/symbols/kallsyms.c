#include "symbols/kallsyms.h"

#include "base/buffer.h"
#include "base/mem.h"
#include "base/text.h"

#include <stdio.h>

/* The list has no sizes, and unlisted code, such as BPF's, may follow a module's last function. */
#define MAX_FUNCTION_SIZE (64 * KIB)

/*
 * If this many addresses in a row are zero, they all are. Per-CPU data comes first, and is small.
 */
#define MAX_HIDDEN 16

struct kernel_symbol {
	uint64_t start;
	uint32_t name, module; /* in ->names; an empty name marks the end of code */
};

struct kallsyms {
	const char *path; /* NULL once it is read */
	VEC(struct kernel_symbol) symbols;
	struct buffer names;
};

struct kallsyms *kallsyms_open_path(const char *path)
{
	struct kallsyms *kallsyms = NEW(struct kallsyms);

	kallsyms->path = path;
	return kallsyms;
}

struct kallsyms *kallsyms_open(void)
{
	return kallsyms_open_path("/proc/kallsyms");
}

void kallsyms_close(struct kallsyms *kallsyms)
{
	if (!kallsyms)
		return;
	free(kallsyms->symbols.items);
	buffer_deinit(&kallsyms->names);
	free(kallsyms);
}

static uint32_t add_name(struct kallsyms *kallsyms, const char *name)
{
	size_t start = kallsyms->names.size;

	buffer_add(&kallsyms->names, name, strlen(name) + 1);
	return (uint32_t)start;
}

static int by_start(const void *left, const void *right)
{
	const struct kernel_symbol *a = left, *b = right;

	return COMPARE(a->start, b->start) ?: COMPARE(a->name, b->name);
}

/* "ffffffffc0a01000 t nft_do_chain\t[nf_tables]" */
static void load(struct kallsyms *kallsyms)
{
	FILE *file = fopen(MOVE(kallsyms->path), "re");
	uint32_t none = add_name(kallsyms, ""), module = none;
	bool is_sorted = true;
	uint64_t last = 0;
	char block[16 * KIB], line[1024], *rest;

	/* The C library would read /proc a kilobyte at a time. */
	if (file)
		setvbuf(file, block, _IOFBF, sizeof(block));
	for (size_t hidden = 0; file && hidden < MAX_HIDDEN && fgets(line, sizeof(line), file);) {
		rest = strchr(line, ' ');
		if (!rest || strnlen(rest, 4) < 4 || !strchr("tTwW", rest[1]))
			continue;
		rest += 3;
		/* Padding before each function has a name of its own. */
		if (text_starts_with(rest, "__pfx_") || text_starts_with(rest, "__cfi_"))
			continue;
		uint64_t start = strtoull(line, NULL, 16);
		const char *name = strsep(&rest, "\t\n");
		const char *owner = rest && *rest == '[' ? text_trim(rest) : "[kernel]";

		hidden = start ? 0 : hidden + 1;
		if (!start)
			continue;
		if (strcmp(kallsyms->names.data + module, owner) != 0)
			module = add_name(kallsyms, owner);
		bool is_end = !strcmp(name, "_etext") || !strcmp(name, "_einittext");

		VEC_PUSH(&kallsyms->symbols,
			 (struct kernel_symbol){ start, is_end ? none : add_name(kallsyms, name),
						 module });
		is_sorted &= start >= last;
		last = start;
	}
	if (file)
		fclose(file);
	if (!is_sorted)
		VEC_SORT(&kallsyms->symbols, by_start);
}

bool kallsyms_frame(struct kallsyms *kallsyms, uint64_t address, struct frame_text *frame_out)
{
	if (kallsyms->path)
		load(kallsyms);
	size_t end = VEC_COUNT_UP_TO(&kallsyms->symbols, start, address);
	const struct kernel_symbol *symbol = end ? &kallsyms->symbols.items[end - 1] : NULL;

	if (!symbol || !symbol->name || address - symbol->start >= MAX_FUNCTION_SIZE)
		return false;
	*frame_out = (struct frame_text){ FRAME_KERNEL, kallsyms->names.data + symbol->name,
					  .module = kallsyms->names.data + symbol->module };
	return true;
}

void kallsyms_load(struct kallsyms *kallsyms)
{
	if (kallsyms->path)
		load(kallsyms);
}
