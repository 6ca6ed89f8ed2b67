#include "format/nettrace/metadata.h"

#include "base/text.h"
#include "format/nettrace/rows.h"
#include "format/nettrace/universal/trace.h"
#include "model/redact.h"
#include "runtime/dotnet/events.h"

#define TAG_FIELDS_V2 2
#define MIN_FIELD_SIZE 6
#define MIN_V6_FIELD_SIZE 4
#define FIRST_V6_TYPE 20

enum option_kind {
	OPTION_OPCODE = 1,
	OPTION_KEYWORDS = 3,
	OPTION_MESSAGE,
	OPTION_DESCRIPTION,
	OPTION_KEY_VALUE,
	OPTION_PROVIDER_GUID,
	OPTION_LEVEL,
	OPTION_VERSION,
};

/*
 * By System.TypeCode up to 18, with 17 for Guid. Version 6's specification gives a time 16 bytes,
 * but TraceEvent reads 8 in every version. EventSource writes a Decimal, 15, as a double.
 */
static const struct {
	enum field_type type;
	uint32_t size;
} types[] = {
	[1] = { FIELD_STRUCT, 0 },
	[3] = { FIELD_BOOL, 4 },
	[4] = { FIELD_CHAR, 2 },
	[5] = { FIELD_SIGNED, 1 },
	[6] = { FIELD_UNSIGNED, 1 },
	[7] = { FIELD_SIGNED, 2 },
	[8] = { FIELD_UNSIGNED, 2 },
	[9] = { FIELD_SIGNED, 4 },
	[10] = { FIELD_UNSIGNED, 4 },
	[11] = { FIELD_SIGNED, 8 },
	[12] = { FIELD_UNSIGNED, 8 },
	[13] = { FIELD_FLOAT, 4 },
	[14] = { FIELD_FLOAT, 8 },
	[15] = { FIELD_FLOAT, 8 },
	[16] = { FIELD_TIME, 8 },
	[17] = { FIELD_GUID, 16 },
	[18] = { FIELD_STRING, 0 },
	[19] = { FIELD_ARRAY, 0 },
	[20] = { FIELD_VARINT, 0 },
	[21] = { FIELD_VARUINT, 0 },
	[22] = { FIELD_FIXED_ARRAY, 0 },
	[23] = { FIELD_CHAR, 1 },
	[24] = { FIELD_RELATIVE_LOCATION, 0 },
	[25] = { FIELD_LOCATION, 0 },
	[26] = { FIELD_BOOL, 1 },
};

enum layout {
	LAYOUT_V1,
	LAYOUT_V2, /* a field has a size, and its name comes first */
	LAYOUT_V6, /* the same, with smaller numbers and UTF-8 */
};

struct parser {
	struct nettrace_metadata *table;
	enum layout layout;
};

void nettrace_metadata_deinit(struct nettrace_metadata *metadata)
{
	free(metadata->schemas.items);
	idmap_deinit(&metadata->ids);
	free(metadata->by_id.items);
	arena_deinit(&metadata->arena);
	buffer_deinit(&metadata->scratch);
	*metadata = (struct nettrace_metadata){ 0 };
}

static const char *parse_name(struct nettrace_metadata *table, struct cursor *c)
{
	text_read_utf16z(c, &table->scratch);
	return arena_strndup(&table->arena, table->scratch.data, table->scratch.size);
}

static const char *parse_v6_name(struct nettrace_metadata *table, struct cursor *c)
{
	struct slice name = nettrace_string(c);

	return arena_strndup(&table->arena, name.text, name.size);
}

static void parse_fields(const struct parser *p, struct cursor *c, struct field *parent, int depth);

static void parse_type(const struct parser *p, struct cursor *c, struct field *field, int depth)
{
	bool is_v6 = p->layout == LAYOUT_V6;
	uint32_t code = is_v6 ? cursor_u8(c) : cursor_u32(c);

	if (depth >= FIELD_MAX_DEPTH || code >= (is_v6 ? ARRAY_SIZE(types) : FIRST_V6_TYPE))
		return;
	field->type = types[code].type;
	field->size = types[code].size;
	if (field->type == FIELD_STRUCT) {
		parse_fields(p, c, field, depth + 1);
	} else if (field->type == FIELD_ARRAY || field->type == FIELD_FIXED_ARRAY ||
		   field->type == FIELD_LOCATION || field->type == FIELD_RELATIVE_LOCATION) {
		struct field *element = arena_alloc(&p->table->arena, sizeof(*element));

		element->name = "";
		field->children = element;
		field->child_count = 1;
		if (p->layout != LAYOUT_V1)
			parse_type(p, c, element, depth + 1);
		if (field->type == FIELD_FIXED_ARRAY)
			field->size = cursor_u16(c);
	}
}

static void parse_fields(const struct parser *p, struct cursor *c, struct field *parent, int depth)
{
	size_t count = p->layout == LAYOUT_V6 ? cursor_u16(c) : cursor_count(c, MIN_FIELD_SIZE);

	if (count > cursor_left(c) / MIN_V6_FIELD_SIZE) {
		cursor_fail(c, "a count exceeds the remaining bytes");
		return;
	}
	struct field *fields = arena_alloc(&p->table->arena, count * sizeof(*fields));

	parent->children = fields;
	for (parent->child_count = 0; parent->child_count < count && !c->problem;) {
		struct field *field = &fields[parent->child_count++];

		if (p->layout == LAYOUT_V6) {
			struct cursor body = cursor_sub(c, cursor_u16(c));

			field->name = parse_v6_name(p->table, &body);
			parse_type(p, &body, field, depth);
		} else if (p->layout == LAYOUT_V2) {
			struct cursor body = cursor_sub(c, (size_t)cursor_u32(c) - 4);

			field->name = parse_name(p->table, &body);
			parse_type(p, &body, field, depth);
		} else {
			parse_type(p, c, field, depth);
			field->name = parse_name(p->table, c);
		}
	}
}

/* Fields that cannot be understood cost only the decoding of that event's payload. */
static void parse_payload(struct nettrace_metadata *table, struct cursor c, struct field *payload)
{
	*payload = (struct field){ .name = "", .type = FIELD_STRUCT };
	parse_fields(&(struct parser){ table, LAYOUT_V1 }, &c, payload, 0);
	if (c.problem)
		payload->child_count = 0;
	while (cursor_left(&c)) {
		size_t size = cursor_u32(&c);
		uint8_t tag = cursor_u8(&c);
		struct cursor body = cursor_sub(&c, size);

		if (tag == TAG_FIELDS_V2)
			parse_fields(&(struct parser){ table, LAYOUT_V2 }, &body, payload, 0);
	}
}

static const char *declare(struct nettrace_metadata *table, uint32_t id,
			   struct event_schema *schema)
{
	static const struct field activities[] = { { "ActivityId", FIELD_GUID, 16 },
						   { "RelatedActivityId", FIELD_GUID, 16 } };

	if (table->schemas.count >= NETTRACE_MAX_SCHEMAS)
		return NETTRACE_TOO_MANY_SCHEMAS;
	schema->context = (struct field){ "", FIELD_STRUCT, 0, ARRAY_SIZE(activities), activities };
	dotnet_events_describe(schema, &table->arena);
	schema->may_hold_arguments = redact_applies(schema);
	VEC_PUSH(&table->schemas, schema);
	*IDMAP_ITEM(&table->ids, &table->by_id, id) = schema;
	return NULL;
}

static const char *parse_schema(struct nettrace_metadata *table, struct cursor c,
				uint32_t pointer_size)
{
	struct event_schema *schema = arena_alloc(&table->arena, sizeof(*schema));
	uint32_t id = cursor_u32(&c);

	schema->provider = parse_name(table, &c);
	schema->id = cursor_u32(&c);
	schema->name = parse_name(table, &c);
	schema->keywords = cursor_u64(&c);
	schema->version = cursor_u32(&c);
	schema->level = cursor_u32(&c);
	schema->pointer_size = pointer_size;
	if (c.problem)
		return "an event type's description ends early";
	parse_payload(table, c, &schema->payload);
	return declare(table, id, schema);
}

static void parse_options(struct cursor c, struct event_schema *schema)
{
	while (cursor_left(&c)) {
		switch (cursor_u8(&c)) {
		case OPTION_OPCODE:
			cursor_u8(&c);
			break;
		case OPTION_KEYWORDS:
			schema->keywords = cursor_u64(&c);
			break;
		case OPTION_KEY_VALUE:
			nettrace_string(&c);
			nettrace_string(&c);
			break;
		case OPTION_MESSAGE:
		case OPTION_DESCRIPTION:
			nettrace_string(&c);
			break;
		case OPTION_PROVIDER_GUID:
			cursor_bytes(&c, 16);
			break;
		case OPTION_LEVEL:
			schema->level = cursor_u8(&c);
			break;
		case OPTION_VERSION:
			schema->version = cursor_u8(&c);
			schema->lacks_version = false;
			break;
		default: /* of a later version, and of unknown size */
			return;
		}
	}
}

static const char *parse_v6_schema(struct nettrace_metadata *table, struct cursor c,
				   uint32_t pointer_size)
{
	struct event_schema *schema = arena_alloc(&table->arena, sizeof(*schema));
	uint32_t id = (uint32_t)cursor_varint(&c);

	schema->provider = parse_v6_name(table, &c);
	schema->id = (uint32_t)cursor_varint(&c);
	schema->name = parse_v6_name(table, &c);
	schema->pointer_size = pointer_size;
	if (c.problem)
		return "an event type's description ends early";
	schema->payload = (struct field){ .name = "", .type = FIELD_STRUCT };
	parse_fields(&(struct parser){ table, LAYOUT_V6 }, &c, &schema->payload, 0);
	if (c.problem)
		schema->payload.child_count = 0;
	schema->lacks_version = true; /* one-collect declares none, even for the runtime's events */
	parse_options(cursor_sub(&c, cursor_u16(&c)), schema);
	universal_describe(schema, &table->arena);
	return declare(table, id, schema);
}

static const char *read_v6(struct nettrace_metadata *table, const struct nettrace_block *block,
			   uint32_t pointer_size, size_t *pos_out)
{
	struct cursor c = cursor_over(block->data, block->size);
	const char *problem = NULL;

	*pos_out = 0;
	cursor_bytes(&c, cursor_u16(&c)); /* a header for later versions */
	while (!problem && cursor_left(&c)) {
		*pos_out = c.pos;
		problem = parse_v6_schema(table, cursor_sub(&c, cursor_u16(&c)), pointer_size);
	}
	return problem ?: c.problem;
}

const char *nettrace_metadata_read(struct nettrace_metadata *metadata,
				   const struct nettrace_block *block, uint32_t pointer_size,
				   size_t *pos_out)
{
	if (block->is_v6)
		return read_v6(metadata, block, pointer_size, pos_out);
	struct nettrace_rows rows = nettrace_rows_begin(block);
	const char *problem = NULL;

	while (!problem && nettrace_rows_next(&rows))
		problem = parse_schema(metadata,
				       cursor_over(rows.row.payload, rows.row.payload_size),
				       pointer_size);
	*pos_out = rows.start;
	return problem ?: rows.c.problem;
}
