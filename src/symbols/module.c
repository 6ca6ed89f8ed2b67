#include "symbols/module.h"

#include "base/text.h"
#include "symbols/code_scan.h"
#include "symbols/frame_table.h"

#include <inttypes.h>

struct module *module_create(const char *path, struct binary *binary)
{
	struct module *module = NEW(struct module);

	module->path = mem_strdup(path);
	module->binary = binary;
	return module;
}

void module_destroy(struct module *module)
{
	if (module->namer)
		module->namer->destroy(module->namer);
	cfi_close(module->cfi);
	binary_close(module->binary);
	idmap_deinit(&module->offsets);
	free(module->sites.items);
	free(module->path);
	free(module);
}

static uint32_t bare_frame(const struct module *module, uint64_t offset, struct frame_table *table)
{
	const char *file = text_basename(module->path);
	SCOPED(mem_drop) char *name = mem_printf("%s+0x%" PRIx64, file, offset);

	return frame_table_intern(table, &(struct frame_text){ .kind = FRAME_UNNAMED,
							       .name = name,
							       .module = file,
							       .path = module->path,
							       .offset = offset });
}

static struct site examine(struct module *module, uint64_t offset, const struct walk *walk)
{
	struct frame_table *table = walk->table;
	struct site site = { 0 };
	struct frame_text frame;

	if (!module->binary || !binary_address(module->binary, offset, &site.address)) {
		site.frame = bare_frame(module, offset, table);
		return site;
	}
	if (!module->has_tried_cfi)
		module->cfi = cfi_open(binary_elf(module->binary));
	module->has_tried_cfi = true;
	site.rule = frame_rule_amend(cfi_rule(module->cfi, site.address),
				     binary_file(module->binary), site.address,
				     walk->is_interrupted);
	if (site.rule.kind == RULE_NONE)
		site.rule = binary_is_bare_start(module->binary, site.address) ?
				    (struct frame_rule){ RULE_ROOT } :
				    code_scan_rule(binary_scan(module->binary), site.address);
	if (!module->namer || !module->namer->frame(module->namer, site.address, &frame))
		binary_frame(module->binary, site.address, &frame);
	if (site.rule.kind == RULE_SIGNAL)
		frame = (struct frame_text){ FRAME_NATIVE, "[signal]", .module = frame.module };
	site.frame = frame_table_intern(table, &frame);
	return site;
}

const struct site *module_push_frame(struct module *module, uint64_t offset, struct walk *walk)
{
	uint32_t index = idmap_intern(&module->offsets, offset);

	if (index == module->sites.count) {
		struct site site = examine(module, offset, walk);

		VEC_PUSH(&module->sites, site);
	}
	const struct site *site = &module->sites.items[index];

	if (frame_table_get(walk->table, site->frame)->kind == FRAME_UNNAMED)
		++*(walk->frames.count ? &module->unnamed_callers : &module->unnamed_leaves);
	walk_push(walk, site->frame);
	return site;
}

char *module_unnamed_reason(const struct module *module)
{
	const char *file = text_basename(module->path);

	if (module->namer)
		return mem_strdup(module->namer->unnamed_reason(module->namer));
	if (module->binary)
		return mem_strdup(binary_unnamed_reason(module->binary));
	if (module->open_errno)
		return mem_printf("%s cannot be opened (%s)", file, strerror(module->open_errno));
	return mem_printf("the runtime did not name some code in %s", file);
}
