#include "runtime/dotnet_trace/late_lines.h"

#include "base/text.h"
#include "protocol/own_events.h"

void late_lines_deinit(struct late_lines *late)
{
	dotnet_lines_deinit(&late->lines);
	frame_table_deinit(&late->places);
	idmap_deinit(&late->addresses);
	id_list_deinit(&late->place_ids);
}

void late_lines_read(struct late_lines *late, const struct profile *profile,
		     const struct event *event, const struct code_range *code)
{
	if (symbol_options_have_source(profile->symbols))
		dotnet_lines_read(&late->lines, event, code);
}

void late_lines_read_own(struct late_lines *late, struct profile *profile, struct cursor c,
			 struct dotnet_methods *methods)
{
	SCOPED(buffer_deinit) struct buffer strings = { 0 };
	struct frame_text frame;
	uint64_t address = own_event_read_line(&c, &strings, &frame);

	address_lines_set(&methods->lines, profile, address, frame.file, frame.line);
	if (symbol_options_have_source(profile->symbols))
		*IDMAP_ITEM(&late->addresses, &late->place_ids, address) =
			frame_table_intern(&late->places, &frame);
}

/* Without the code, nothing tells whether a leaf is a return address; then both must agree. */
static struct frame_text find_in_maps(struct late_lines *late, struct dotnet_methods *methods,
				      uint64_t address, bool is_return)
{
	const struct code_range *found = code_map_find_range(&methods->code, address - 1, 0);
	struct code_range code = found ? *found : (struct code_range){ 0 };
	struct frame_text at = { 0 }, before = { 0 };

	if (!code.size || code_map_find(&methods->code, address - 1, UINT64_MAX) != code.id)
		return before;
	dotnet_lines_jitted(&late->lines, code.start, code.id, address - is_return, &at);
	dotnet_lines_jitted(&late->lines, code.start, code.id, address - 1, &before);
	return at.line == before.line ? before : (struct frame_text){ 0 };
}

void late_lines_finish(struct late_lines *late, struct profile *profile,
		       const struct address_stacks *stacks, struct dotnet_methods *methods)
{
	if (!symbol_options_have_source(profile->symbols))
		return;
	SCOPED(mem_drop) bool *is_return = address_stacks_find_returns(stacks);

	late->lines.pdbs = (struct pdb_files){ .options = profile->symbols, .may_fetch = true };
	for (uint32_t id = 0; id < stacks->addresses.count; id++) {
		uint64_t address = address_stacks_address(stacks, id);
		const uint32_t *place = IDMAP_LOOKUP(&late->addresses, &late->place_ids, address);
		struct frame_text frame = { 0 };

		if (place) {
			frame = *frame_table_get(&late->places, *place);
			dotnet_lines_complete(&late->lines.pdbs, &frame);
		} else if (!stacks->addresses.items[id].changed_ns) {
			frame = find_in_maps(late, methods, address, is_return[id]);
		}
		if (frame.line)
			address_lines_set(&methods->lines, profile, address, frame.file,
					  frame.line);
	}
	trace_info_add_caveat(&profile->info, late->lines.pdbs.refusal);
}
