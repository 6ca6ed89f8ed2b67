#include "runtime/aot/live_types.h"

#include "runtime/clr/peek.h"

#include <inttypes.h>

#define IS_GENERIC 0x02000000
#define ELEMENT_KIND(flags) ((flags) >> 26 & 0x1f)
enum {
	KIND_STRUCT = 0x10,
	KIND_NULLABLE = 0x12,
	KIND_ARRAY = 0x17,
	KIND_VECTOR,
	KIND_POINTER = 0x1a
};

#define HEADER_SIZE 24
#define ARRAY_BASE_SIZE 24
#define MAX_OPTIONAL_FIELDS 8
#define MAX_DEPTH 32
#define MAX_NAME_PARTS 256

static struct aot_method_table read_table(const struct aot_live_types *types, uint64_t type)
{
	struct aot_method_table table;

	return process_read(types->image->memory, type, &table, sizeof(table)) ?
		       table :
		       (struct aot_method_table){ 0 };
}

static uint32_t handle_of(const struct aot_live_types *types, uint64_t type)
{
	return aot_types_definition(&types->map->types, type - types->image->bias);
}

/* Item @index of a list of pointers, which the compiler writes as 32-bit distances. */
static uint64_t pointer_at(const struct aot_live_types *types, const struct aot_method_table *owner,
			   uint64_t list, size_t index)
{
	if (owner->flags & AOT_TYPE_IS_DYNAMIC)
		return peek_word(types->image->memory, list + 8 * index);
	return list + 4 * index +
	       (uint64_t)(int32_t)peek_u32(types->image->memory, list + 4 * index);
}

/* The first optional field that points to a definition is the type's; its arguments follow. */
static uint64_t find_definition(const struct aot_live_types *types, uint64_t type,
				const struct aot_method_table *table, uint64_t *arguments_out)
{
	uint64_t fields =
		type + HEADER_SIZE + 8ULL * (table->virtual_count + table->interface_count);

	for (size_t i = 0; table->flags & IS_GENERIC && i < MAX_OPTIONAL_FIELDS; i++) {
		uint64_t definition = pointer_at(types, table, fields, i);

		if (handle_of(types, definition)) {
			*arguments_out = pointer_at(types, table, fields, i + 1);
			return definition;
		}
	}
	return type;
}

uint64_t aot_live_element(const struct aot_live_types *types, uint64_t type)
{
	struct aot_method_table table = read_table(types, type);
	unsigned kind = ELEMENT_KIND(table.flags);

	return kind == KIND_ARRAY || kind == KIND_VECTOR ? table.related : 0;
}

bool aot_live_is_struct(const struct aot_live_types *types, uint64_t type)
{
	unsigned kind = ELEMENT_KIND(read_table(types, type).flags);

	return kind == KIND_STRUCT || kind == KIND_NULLABLE;
}

struct speller {
	const struct aot_live_types *types;
	struct buffer out;
	unsigned parts;
};

static void put_type(struct speller *s, uint64_t type, unsigned depth);

static void put_named(struct speller *s, uint64_t type, const struct aot_method_table *table,
		      unsigned depth)
{
	SCOPED(buffer_deinit) struct buffer name = { 0 };
	uint64_t arguments = 0, definition = find_definition(s->types, type, table, &arguments);
	uint32_t handle = handle_of(s->types, definition);
	size_t count = 0;

	if (!handle || !aot_metadata_type(&s->types->map->metadata, handle, &name)) {
		buffer_printf(&s->out, AOT_UNNAMED_TYPE "%" PRIx64, type - s->types->image->bias);
		return;
	}
	buffer_add(&s->out, name.data, name.size);
	for (const char *at = buffer_text(&name); arguments && (at = strchr(at, '`')); at++)
		count += strtoul(at + 1, NULL, 10) % MAX_NAME_PARTS;
	/* One argument needs no list. */
	for (size_t i = 0; i < count && s->parts < MAX_NAME_PARTS; i++) {
		buffer_add_byte(&s->out, i ? ',' : '[');
		put_type(s, count == 1 ? arguments : pointer_at(s->types, table, arguments, i),
			 depth + 1);
	}
	buffer_add_text(&s->out, count ? "]" : "");
}

static void put_type(struct speller *s, uint64_t type, unsigned depth)
{
	struct aot_method_table table = read_table(s->types, type);
	unsigned kind = ELEMENT_KIND(table.flags);

	if (++s->parts > MAX_NAME_PARTS || depth > MAX_DEPTH) {
		buffer_add_text(&s->out, "...");
	} else if (kind == KIND_ARRAY || kind == KIND_VECTOR) {
		put_type(s, table.related, depth + 1);
		buffer_add_byte(&s->out, '[');
		for (uint32_t i = 1; i < MIN((table.base_size - ARRAY_BASE_SIZE) / 8, MAX_DEPTH);
		     i++)
			buffer_add_byte(&s->out, ',');
		buffer_add_byte(&s->out, ']');
	} else if (kind == KIND_POINTER) {
		put_type(s, table.related, depth + 1);
		buffer_add_byte(&s->out, '*');
	} else {
		put_named(s, type, &table, depth);
	}
}

void aot_live_name(const struct aot_live_types *types, uint64_t type, struct buffer *out)
{
	struct speller s = { types };

	put_type(&s, type, 0);
	csharp_type(out, buffer_text(&s.out));
	buffer_deinit(&s.out);
}
