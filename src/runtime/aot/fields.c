/* The layout of the map is that of ReflectionFieldMapNode.cs in dotnet/runtime. */
#include "runtime/aot/fields.h"

#include "symbols/debug_file.h"

#define MAX_FIELDS 4000000
#define MAX_CODE_SIZE (256 * MIB)

#define STORAGE 0x03
#define STORAGE_INSTANCE 0
#define STORAGE_STATIC_REFERENCE 2

void aot_fields_add(struct aot_fields *fields, uint64_t owner, uint64_t offset, const char *class,
		    struct slice name)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	if (fields->list.count == MAX_FIELDS || offset > UINT32_MAX)
		return;
	if (class)
		buffer_printf(&text, "%s.", class);
	slice_print(&text, csharp_field(name));
	VEC_PUSH(&fields->list, (struct aot_field){ owner, (uint32_t)offset,
						    strtab_intern(&fields->names,
								  buffer_text(&text), text.size) });
}

static void read_field_map(struct aot_fields *fields, const struct aot_live_types *types)
{
	const struct aot_image *image = types->map->types.image;
	const struct aot_blob *blob = &image->tables[AOT_FIELD_MAP];
	SCOPED(buffer_deinit) struct buffer class = { 0 };
	struct cursor slots = aot_table_slots(blob), c;

	while (aot_table_next(blob, &slots, &c)) {
		uint32_t flags = aot_unsigned(&c);
		uint64_t type = aot_fixup(image, aot_unsigned(&c));
		struct slice name = aot_metadata_field(&types->map->metadata, aot_unsigned(&c));
		uint32_t place = aot_unsigned(&c);
		bool is_plain = aot_types_definition(&types->map->types, type);

		if (c.problem || !is_plain)
			continue;
		if ((flags & STORAGE) == STORAGE_INSTANCE) {
			aot_fields_add(
				fields, type,
				place + (aot_live_is_struct(types, type + types->image->bias) ?
						 8ULL :
						 0),
				NULL, name);
		} else if ((flags & STORAGE) == STORAGE_STATIC_REFERENCE) {
			class.size = 0;
			aot_live_name(types, type + types->image->bias, &class);
			aot_fields_add(fields, aot_fixup(image, place), aot_unsigned(&c),
				       buffer_text(&class), name);
		}
	}
}

static bool name_user(const struct aot_live_types *types, uint64_t address, struct buffer *out)
{
	SCOPED(aot_spelling_deinit) struct aot_spelling spelling = { 0 };
	struct extent extent;
	uint64_t start;

	if (!aot_image_method(types->image->file, address, &start, &extent) ||
	    !aot_method_map_find(types->map, start, &spelling))
		return false;
	struct dotnet_method_name method = aot_spelling_name(&spelling);

	out->size = 0;
	buffer_add_text(out, "field of a class used by ");
	csharp_stem(out, &method);
	return true;
}

/* Code reaches statics with "mov PLACE(%rip), REGISTER", or with lea. */
static void find_users(struct aot_fields *fields, const struct aot_live_types *types)
{
	const struct elf_file *file = types->image->file;
	const struct aot_blob *blob = &types->map->types.image->tables[AOT_STATICS];
	const Elf64_Shdr *section = aot_image_code(file);
	SCOPED(buffer_deinit) struct buffer code = { 0 }, name = { 0 };
	SCOPED(idmap_deinit) struct idmap places = { 0 }, named = { 0 };

	if (file->header.e_machine != EM_X86_64 || !section ||
	    !elf_file_load(file, section->sh_offset, section->sh_size, MAX_CODE_SIZE, &code))
		return;
	for (struct cursor c = aot_cursor(blob, 0); cursor_left(&c);)
		idmap_intern(&places, aot_pointer(blob, &c));
	for (size_t at = 0; at + 7 <= code.size; at++) {
		const uint8_t *bytes = (const uint8_t *)code.data + at;
		int32_t distance;

		if ((bytes[0] & 0xfb) != 0x48 || (bytes[1] != 0x8b && bytes[1] != 0x8d) ||
		    (bytes[2] & 0xc7) != 0x05)
			continue;
		memcpy(&distance, bytes + 3, sizeof(distance));
		uint64_t address = section->sh_addr + at, place = address + 7 + (uint64_t)distance;

		if (idmap_find(&places, place) == IDMAP_NONE ||
		    idmap_find(&named, place) != IDMAP_NONE || !name_user(types, address, &name))
			continue;
		idmap_add(&named, place);
		aot_fields_add(fields, place, AOT_ANY_OFFSET, NULL, slice_of(buffer_text(&name)));
	}
}

static int by_owner(const void *left, const void *right)
{
	const struct aot_field *a = left, *b = right;

	return COMPARE(a->owner, b->owner)	     ?:
		       COMPARE(a->offset, b->offset) ?:
						       COMPARE(a->name, b->name);
}

void aot_fields_init(struct aot_fields *fields, const struct aot_live_types *types)
{
	const struct clr_image *image = types->image;
	SCOPED(mem_drop) char *mismatch = NULL;
	SCOPED(elf_file_drop) struct elf_file *debug = NULL;

	read_field_map(fields, types);
	if (!elf_file_section(image->file, ".debug_info"))
		debug = debug_file_find(image->file, image->path, image->memory, NULL, &mismatch);
	aot_fields_read_dwarf(fields, debug ?: image->file, types);
	if (!fields->has_debug_file)
		find_users(fields, types);
	VEC_SORT(&fields->list, by_owner);
}

void aot_fields_deinit(struct aot_fields *fields)
{
	free(fields->list.items);
	strtab_deinit(&fields->names);
}

const struct aot_field *aot_fields_of(const struct aot_fields *fields, uint64_t owner,
				      size_t *count_out)
{
	size_t first = owner ? VEC_COUNT_UP_TO(&fields->list, owner, owner - 1) : 0;

	*count_out = VEC_COUNT_UP_TO(&fields->list, owner, owner) - first;
	return *count_out ? fields->list.items + first : NULL;
}
