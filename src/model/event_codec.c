#include "model/event_codec.h"

/* Fields may share their children, so a small schema can expand exponentially. */
#define MAX_PACKED_SIZE MIB
#define MAX_NAME_SIZE 1024

static void pack_name(struct buffer *out, const char *name)
{
	size_t size = name ? strnlen(name, MAX_NAME_SIZE) : 0;

	buffer_add_varint(out, size);
	buffer_add(out, name, size);
}

static const char *unpack_name(struct cursor *c, struct arena *arena)
{
	struct cursor name = cursor_sub(c, cursor_varint(c));

	return name.size ? arena_strndup(arena, (const char *)name.data, name.size) : "";
}

static void pack_field(struct buffer *out, const struct field *field, size_t limit, int depth)
{
	bool fits = out->size < limit && depth <= 2 * FIELD_MAX_DEPTH;
	uint32_t count = fits ? field->child_count : 0;

	pack_name(out, fits ? field->name : "");
	buffer_add_byte(out, fits ? field->type : FIELD_UNKNOWN);
	buffer_add_byte(out, field->is_hex);
	buffer_add_varint(out, field->size);
	buffer_add_varint(out, count);
	for (size_t i = 0; i < count; i++)
		pack_field(out, &field->children[i], limit, depth + 1);
}

static void unpack_field(struct cursor *c, struct field *field, struct arena *arena)
{
	field->name = unpack_name(c, arena);
	field->type = cursor_u8(c);
	field->is_hex = cursor_u8(c);
	field->size = (uint32_t)cursor_varint(c);
	uint64_t count = cursor_varint(c);

	if (count > cursor_left(c))
		cursor_fail(c, "a count exceeds the remaining bytes");
	if (!count || c->problem)
		return;
	struct field *children = arena_alloc(arena, count * sizeof(*children));

	for (size_t i = 0; i < count; i++)
		unpack_field(c, &children[i], arena);
	field->children = children;
	field->child_count = (uint32_t)count;
}

void event_schema_pack(struct buffer *out, const struct event_schema *schema)
{
	size_t limit = out->size + MAX_PACKED_SIZE;

	pack_name(out, schema->provider);
	pack_name(out, schema->name);
	pack_name(out, schema->alias);
	pack_name(out, schema->label);
	buffer_add_varint(out, schema->id);
	buffer_add_varint(out, schema->version);
	buffer_add_varint(out, schema->level);
	buffer_add_varint(out, schema->keywords);
	buffer_add_varint(out, schema->pointer_size);
	pack_field(out, &schema->context, limit, 0);
	pack_field(out, &schema->payload, limit, 0);
}

struct event_schema *event_schema_unpack(struct cursor *c, struct arena *arena)
{
	struct event_schema *schema = arena_alloc(arena, sizeof(*schema));

	schema->provider = unpack_name(c, arena);
	schema->name = unpack_name(c, arena);
	const char *alias = unpack_name(c, arena), *label = unpack_name(c, arena);

	schema->alias = *alias ? alias : NULL;
	schema->label = *label ? label : NULL;
	schema->id = (uint32_t)cursor_varint(c);
	schema->version = (uint32_t)cursor_varint(c);
	schema->level = (uint32_t)cursor_varint(c);
	schema->keywords = cursor_varint(c);
	schema->pointer_size = (uint32_t)cursor_varint(c);
	unpack_field(c, &schema->context, arena);
	unpack_field(c, &schema->payload, arena);
	return schema;
}
