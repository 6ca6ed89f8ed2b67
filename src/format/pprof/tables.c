#include "format/pprof/tables.h"

#include "base/text.h"
#include "format/pprof/fields.h"

#include <inttypes.h>

void pprof_tables_deinit(struct pprof_tables *tables)
{
	id_list_deinit(&tables->strings);
	idmap_deinit(&tables->mapping_ids);
	idmap_deinit(&tables->function_ids);
	idmap_deinit(&tables->location_ids);
	free(tables->mappings.items);
	free(tables->functions.items);
	free(tables->locations.items);
	free(tables->lines.items);
}

static const char *add_string(struct pprof_tables *t, struct cursor c)
{
	struct buffer *clean = &t->profile->scratch;

	clean->size = 0;
	buffer_reserve(clean, 1);
	text_clean(clean, (const char *)c.data, MIN(c.size, PROFILE_MAX_NAME));
	VEC_PUSH(&t->strings, strtab_intern(&t->profile->strings, clean->data, clean->size));
	return NULL;
}

static const char *add_mapping(struct pprof_tables *t, struct cursor c)
{
	uint64_t v[MAPPING_BUILD_ID + 1] = { 0 };
	const char *problem = protobuf_numbers(c, v, ARRAY_SIZE(v));

	*IDMAP_ITEM(&t->mapping_ids, &t->mappings, v[MAPPING_ID]) =
		(struct pprof_mapping){ v[MAPPING_START], v[MAPPING_OFFSET], v[MAPPING_FILE],
					v[MAPPING_BUILD_ID] };
	return problem;
}

static const char *add_function(struct pprof_tables *t, struct cursor c)
{
	uint64_t v[FUNCTION_FILE + 1] = { 0 };
	const char *problem = protobuf_numbers(c, v, ARRAY_SIZE(v));
	uint64_t name = t->profile->raw	 ? v[FUNCTION_SYSTEM_NAME] ?: v[FUNCTION_NAME] :
			v[FUNCTION_NAME] ?:
					   v[FUNCTION_SYSTEM_NAME];

	/* Early versions of Pyroscope's profiler for .NET left the ids out. */
	uint64_t id = v[FUNCTION_ID] ?: t->functions.count + 1;

	*IDMAP_ITEM(&t->function_ids, &t->functions, id) =
		(struct pprof_function){ name, v[FUNCTION_FILE] };
	return problem;
}

static const char *add_location(struct pprof_tables *t, struct cursor c)
{
	struct pprof_location location = { .first_line = (uint32_t)t->lines.count,
					   .kind = FRAME_KINDS };
	uint64_t v[LOCATION_ADDRESS + 1] = { 0 };
	const char *problem = protobuf_numbers(c, v, ARRAY_SIZE(v));

	for (struct protobuf_field field; !problem && protobuf_next(&c, &field);) {
		uint64_t line[LINE_NUMBER + 1] = { 0 };

		if (field.number == LOCATION_OWN_KIND)
			location.kind = MIN(field.value, FRAME_KINDS);
		if (field.number != LOCATION_LINE)
			continue;
		problem = protobuf_numbers(field.bytes, line, ARRAY_SIZE(line));
		VEC_PUSH(&t->lines, (struct pprof_line){ line[LINE_FUNCTION],
							 line[LINE_NUMBER] > INT32_MAX ?
								 0 :
								 (uint32_t)line[LINE_NUMBER] });
	}
	if (t->lines.count == location.first_line)
		VEC_PUSH(&t->lines, (struct pprof_line){ 0 });
	location.mapping = v[LOCATION_MAPPING];
	location.address = v[LOCATION_ADDRESS];
	location.line_count = (uint32_t)t->lines.count - location.first_line;
	*IDMAP_ITEM(&t->location_ids, &t->locations, v[LOCATION_ID]) = location;
	return problem;
}

const char *pprof_tables_add(struct pprof_tables *tables, const struct protobuf_field *field)
{
	switch (field->number) {
	case PROFILE_STRING:
		return add_string(tables, field->bytes);
	case PROFILE_MAPPING:
		return add_mapping(tables, field->bytes);
	case PROFILE_FUNCTION:
		return add_function(tables, field->bytes);
	case PROFILE_LOCATION:
		return add_location(tables, field->bytes);
	default:
		return NULL;
	}
}

uint32_t pprof_string(struct pprof_tables *tables, uint64_t index)
{
	if (index >= tables->strings.count && index)
		tables->missing = "a string";
	return index && index < tables->strings.count ? tables->strings.items[index] : 0;
}

const char *pprof_text(struct pprof_tables *tables, uint64_t index)
{
	return strtab_get(&tables->profile->strings, pprof_string(tables, index));
}

/* The file does not say what kind of code a binary holds, but its name may. */
static struct pprof_mapping find_mapping(struct pprof_tables *t, uint64_t id)
{
	struct pprof_mapping *mapping = IDMAP_LOOKUP(&t->mapping_ids, &t->mappings, id);

	if (mapping && !mapping->module && pprof_string(t, mapping->file)) {
		const char *name = text_basename(pprof_text(t, mapping->file));

		mapping->module = profile_string(t->profile, name);
		if (text_starts_with(name, "[kernel"))
			mapping->kind = FRAME_KERNEL;
		else if (text_ends_with(name, ".so") || strstr(name, ".so.") ||
			 !strcmp(name, "[vdso]"))
			mapping->kind = FRAME_NATIVE;
	}
	return mapping ? *mapping : (struct pprof_mapping){ 0 };
}

static void place_unnamed(struct pprof_tables *t, struct frame *frame,
			  const struct pprof_mapping *mapping, uint64_t address)
{
	const char *module = strtab_get(&t->profile->strings, frame->module);
	uint64_t offset = address - mapping->start + mapping->offset;

	frame->kind = FRAME_UNNAMED;
	if (!frame->name) {
		SCOPED(mem_drop)
		char *name = !address ? mem_strdup("[unknown]") :
			     *module  ? mem_printf("%.256s+0x%" PRIx64, module, offset) :
					mem_printf("0x%" PRIx64, address);

		frame->name = profile_string(t->profile, name);
	}
	if (!address || !*module)
		return;
	frame->path = pprof_string(t, mapping->file);
	frame->build_id = pprof_string(t, mapping->build_id);
	frame->offset = offset;
}

static void make_frames(struct pprof_tables *t, struct pprof_location *location)
{
	struct pprof_mapping mapping = find_mapping(t, location->mapping);

	location->has_frames = true;
	for (uint32_t i = 0; i < location->line_count; i++) {
		struct pprof_line *line = &t->lines.items[location->first_line + i];
		const struct pprof_function *function =
			IDMAP_LOOKUP(&t->function_ids, &t->functions, line->function);
		struct frame frame = { .module = mapping.module, .kind = mapping.kind };

		if (function) {
			frame.name = pprof_string(t, function->name);
			frame.file = pprof_string(t, function->file);
			frame.line = line->number;
		} else if (line->function) {
			t->missing = "a function";
		}
		if (location->kind < FRAME_KINDS)
			frame.kind = location->kind;
		else if (frame.kind == FRAME_MANAGED && i + 1 < location->line_count)
			frame.kind = FRAME_INLINED;
		if (!frame.name || frame.kind == FRAME_UNNAMED)
			place_unnamed(t, &frame, &mapping, location->address);
		line->frame = profile_intern_frame(t->profile, frame, IDMAP_NONE);
	}
}

void pprof_add_frames(struct pprof_tables *tables, uint64_t id, id_list *frames)
{
	struct pprof_location *location =
		IDMAP_LOOKUP(&tables->location_ids, &tables->locations, id);

	if (!location) {
		tables->missing = "a location";
		VEC_PUSH(frames, profile_frame(tables->profile, "[unknown]", "", FRAME_UNNAMED));
		return;
	}
	if (!location->has_frames)
		make_frames(tables, location);
	for (uint32_t i = 0; i < location->line_count; i++)
		VEC_PUSH(frames, tables->lines.items[location->first_line + i].frame);
}
