#include "runtime/clr/descriptor.h"

#include "base/slice.h"
#include "runtime/clr/peek.h"
#include "symbols/symbol_table.h"

#include <yajl/yajl_parse.h>
#include <yajl/yajl_tree.h>

#define MAX_DATA_SIZE (64 * MIB)
#define MAX_JSON_SIZE (256 * KIB)
#define MAX_JSON_DEPTH 16
#define MAX_HEADER_ENTRIES 512
#define MAX_NAME_SIZE 64

struct contract_descriptor {
	char magic[8];
	uint32_t flags, json_size;
	uint64_t json;
	uint32_t pointer_count, padding;
	uint64_t pointers;
};

struct debug_header {
	char cookie[4];
	uint16_t major, minor;
	uint32_t flags, padding;
	uint64_t fields, globals;
};

uint64_t clr_image_find(const struct clr_image *image, const char *name, const char *magic)
{
	const Elf64_Shdr *section = elf_file_section(image->file, ".data");
	SCOPED(buffer_deinit) struct buffer data = { 0 };
	uint64_t address;

	if (symbol_find_named(image->file, SHT_DYNSYM, name, &address))
		return image->bias + address;
	if (!magic || !section ||
	    !elf_file_load(image->file, section->sh_offset, section->sh_size, MAX_DATA_SIZE, &data))
		return 0;
	for (size_t at = 0; at + 8 <= data.size; at += 8)
		if (!memcmp(data.data + at, magic, strlen(magic)))
			return image->bias + section->sh_addr + at;
	return 0;
}

void clr_descriptor_deinit(struct clr_descriptor *descriptor)
{
	strtab_deinit(&descriptor->names);
	free(descriptor->values.items);
}

static uint64_t *value_of(struct clr_descriptor *descriptor, struct slice name)
{
	uint32_t id = strtab_intern(&descriptor->names, name.text, name.size);

	while (descriptor->values.count <= id)
		VEC_PUSH(&descriptor->values, CLR_ABSENT);
	return &descriptor->values.items[id];
}

static void set(struct clr_descriptor *descriptor, const char *type, const char *name,
		uint64_t value)
{
	SCOPED(mem_drop) char *key = mem_printf("%s%s%s", type, *type ? "." : "", name);

	*value_of(descriptor, slice_of(key)) = value;
}

uint64_t clr_descriptor_get(struct clr_descriptor *descriptor, const char *names)
{
	uint64_t value = CLR_ABSENT;

	for (struct slice rest = slice_of(names); rest.size && value == CLR_ABSENT;)
		value = *value_of(descriptor, slice_split(&rest, ' '));
	return value;
}

/* A value stands alone or before its type. In brackets of its own, it numbers a pointer. */
static uint64_t decode(const struct process_access *memory, const struct contract_descriptor *from,
		       yajl_val value)
{
	if (YAJL_IS_ARRAY(value) && value->u.array.len == 2)
		value = value->u.array.values[0];
	if (YAJL_IS_ARRAY(value) && value->u.array.len == 1) {
		yajl_val index = value->u.array.values[0];

		if (YAJL_IS_INTEGER(index) && (uint64_t)index->u.number.i < from->pointer_count)
			return peek_word(memory, from->pointers + 8 * (uint64_t)index->u.number.i);
	}
	if (YAJL_IS_INTEGER(value))
		return (uint64_t)value->u.number.i;
	return YAJL_IS_STRING(value) ? strtoull(value->u.string, NULL, 0) : CLR_ABSENT;
}

static void add_members(struct clr_descriptor *descriptor, const struct process_access *memory,
			const struct contract_descriptor *from, const char *type, yajl_val object)
{
	for (size_t i = 0; YAJL_IS_OBJECT(object) && i < object->u.object.len; i++)
		set(descriptor, type, object->u.object.keys[i],
		    decode(memory, from, object->u.object.values[i]));
}

static yajl_val member(yajl_val object, const char *name)
{
	return yajl_tree_get(object, (const char *[]){ name, NULL }, yajl_t_object);
}

/* yajl frees a tree by recursion, and leaks what it has built of one that fails to parse. */
static bool is_well_formed(const char *json)
{
	yajl_handle parser = yajl_alloc(NULL, NULL, NULL);
	bool is_valid = yajl_parse(parser, (const uint8_t *)json, strlen(json)) == yajl_status_ok &&
			yajl_complete_parse(parser) == yajl_status_ok;

	yajl_free(parser);
	for (int depth = 0; *json && is_valid; json++) {
		depth += (*json == '[' || *json == '{') - (*json == ']' || *json == '}');
		is_valid = depth >= 0 && depth <= MAX_JSON_DEPTH;
	}
	return is_valid;
}

static bool read_at(struct clr_descriptor *descriptor, const struct clr_image *image,
		    uint64_t address)
{
	struct contract_descriptor from;

	if (!process_read(image->memory, address, &from, sizeof(from)) ||
	    memcmp(from.magic, "DNCCDAC", sizeof(from.magic)) != 0 ||
	    from.json_size > MAX_JSON_SIZE)
		return false;
	SCOPED(mem_drop) char *json = mem_alloc(from.json_size + 1, 1);

	if (!process_read(image->constants, from.json, json, from.json_size) ||
	    !is_well_formed(json))
		return false;
	yajl_val root = yajl_tree_parse(json, NULL, 0), types = member(root, "types");
	bool has_types = types;

	for (size_t i = 0; types && i < types->u.object.len; i++)
		add_members(descriptor, image->memory, &from, types->u.object.keys[i],
			    types->u.object.values[i]);
	add_members(descriptor, image->memory, &from, "", member(root, "globals"));
	add_members(descriptor, image->memory, &from, "Descriptor", member(root, "subDescriptors"));
	yajl_tree_free(root);
	return has_types;
}

bool clr_descriptor_read(struct clr_descriptor *descriptor, const struct clr_image *image)
{
	if (!read_at(descriptor, image,
		     clr_image_find(image, "DotNetRuntimeContractDescriptor", NULL)))
		return false;
	uint64_t gc = clr_descriptor_get(descriptor, "Descriptor.GC");

	return gc == CLR_ABSENT || read_at(descriptor, image, peek_word(image->memory, gc));
}

static const char *read_name(const struct process_access *memory, uint64_t address,
			     char name[MAX_NAME_SIZE])
{
	size_t length = 0;

	while (length + 1 < MAX_NAME_SIZE &&
	       (name[length] = (char)peek_number(memory, address + length, 1)))
		length++;
	name[length] = 0;
	return name;
}

unsigned clr_descriptor_read_header(struct clr_descriptor *descriptor,
				    const struct process_access *memory, uint64_t address)
{
	char type[MAX_NAME_SIZE], name[MAX_NAME_SIZE];
	struct debug_header header;
	uint64_t entry[3];

	if (!process_read(memory, address, &header, sizeof(header)) ||
	    memcmp(header.cookie, "DNDH", sizeof(header.cookie)) != 0)
		return 0;
	for (size_t i = 0; i < MAX_HEADER_ENTRIES &&
			   process_read(memory, header.fields + 24 * i, entry, 24) && entry[0];
	     i++)
		set(descriptor, read_name(memory, entry[0], type),
		    read_name(memory, entry[1], name), (uint32_t)entry[2]);
	for (size_t i = 0; i < MAX_HEADER_ENTRIES &&
			   process_read(memory, header.globals + 16 * i, entry, 16) && entry[0];
	     i++)
		set(descriptor, "", read_name(memory, entry[0], name), entry[1]);
	return header.major;
}
