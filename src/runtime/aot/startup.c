#include "runtime/aot/startup.h"

#include "symbols/machine_code.h"

#define MAX_NATIVE_CODE (16 * MIB)

/* The one method without metadata that the code in @caller calls or jumps to; 0 if not just one. */
static uint64_t find_callee(const struct elf_file *file, const struct aot_method_map *map,
			    struct extent caller, bool is_from_native_code)
{
	const Elf64_Shdr *managed = aot_image_code(file);
	SCOPED(buffer_deinit) struct buffer code = { 0 };
	uint64_t offset, found = 0;

	if (!elf_file_offset(file, caller.start, &offset) ||
	    !elf_file_load(file, offset, caller.end - caller.start, MAX_NATIVE_CODE, &code))
		return 0;
	for (size_t at = 0; at < code.size; at++) {
		uint64_t target = machine_branch_target(file->header.e_machine,
							(const uint8_t *)code.data + at,
							code.size - at, caller.start + at);
		struct extent callee;

		if (!target || target - managed->sh_addr >= managed->sh_size ||
		    target - caller.start < code.size || aot_method_map_has(map, target) ||
		    !extent_find(file, target, &callee) || callee.start != target ||
		    aot_image_is_entered_from_native_code(file, &callee) != is_from_native_code)
			continue;
		if (found && found != target)
			return 0;
		found = target;
	}
	return found;
}

struct aot_startup aot_startup_find(const struct elf_file *file, const struct aot_method_map *map)
{
	const Elf64_Shdr *text = elf_file_section(file, ".text");
	struct aot_startup startup = { 0 };
	struct extent entry;

	if (!text || !map->has_stack_trace_data)
		return startup;
	startup.entry = find_callee(
		file, map, (struct extent){ text->sh_addr, text->sh_addr + text->sh_size }, true);
	if (startup.entry && extent_find(file, startup.entry, &entry))
		startup.wrapper = find_callee(file, map, entry, false);
	return startup;
}

bool aot_startup_spell(const struct aot_startup *startup, uint64_t start, const char *program,
		       struct aot_spelling *spelling)
{
	if (!start || (start != startup->entry && start != startup->wrapper))
		return false;
	aot_spelling_clear(spelling);
	buffer_add_text(&spelling->module, program);
	buffer_add_text(&spelling->type, "<Module>");
	buffer_add_text(&spelling->name,
			start == startup->entry ? "StartupCodeMain" : "MainMethodWrapper");
	buffer_add_text(&spelling->signature, "(...)");
	return true;
}
