#include "runtime/aot/metadata.h"

#include <stdlib.h>

/* Records refer to each other freely, so a damaged one can be a loop or stand for a vast tree. */
#define MAX_DEPTH 48
#define MAX_RECORDS 1024
#define MAX_STRING_SIZE 512
#define MAX_SPELLING_SIZE (8 * KIB)
#define MAX_ARITY 64

enum kind {
	KIND_ARRAY = 0x01,
	KIND_BY_REFERENCE = 0x02,
	KIND_FUNCTION_POINTER = 0x25,
	KIND_METHOD_VARIABLE = 0x2c,
	KIND_MODIFIED = 0x2d,
	KIND_NAMESPACE = 0x2f,
	KIND_NAMESPACE_REFERENCE = 0x30,
	KIND_POINTER = 0x32,
	KIND_VECTOR = 0x37,
	KIND_SCOPE = 0x38,
	KIND_SCOPE_REFERENCE = 0x39,
	KIND_TYPE = 0x3a,
	KIND_INSTANCE = 0x3c,
	KIND_TYPE_REFERENCE = 0x3d,
	KIND_SPECIFICATION = 0x3e,
	KIND_TYPE_VARIABLE = 0x3f,
};

struct handle {
	enum kind kind;
	uint32_t offset;
};

struct speller {
	const struct aot_metadata *metadata;
	struct buffer *out;
	struct slice assembly; /* the first that was met */
	unsigned depth, records;
	bool is_owner; /* of a method: its arguments only stand for its parameters */
	bool has_failed;
};

struct aot_metadata aot_metadata_of(struct aot_blob blob, uint32_t type)
{
	return (struct aot_metadata){ blob, type >> 25 >= KIND_TYPE ? 7 : 8 };
}

void aot_metadata_method(const struct aot_metadata *metadata, uint32_t offset,
			 struct aot_record *record)
{
	struct cursor c = aot_cursor(&metadata->blob, offset);

	aot_unsigned(&c); /* attributes */
	aot_unsigned(&c); /* those of its implementation */
	record->name = aot_unsigned(&c);
	record->signature = aot_unsigned(&c);
}

static struct slice string_at(const struct aot_metadata *metadata, uint32_t offset)
{
	struct cursor c = aot_cursor(&metadata->blob, offset);
	struct cursor text = cursor_sub(&c, aot_unsigned(&c));

	if (!offset || !text.size)
		return slice_of("");
	return (struct slice){ (const char *)text.data,
			       strnlen((const char *)text.data, MIN(text.size, MAX_STRING_SIZE)) };
}

bool aot_metadata_string_is(const struct aot_metadata *metadata, uint32_t offset,
			    const struct buffer *text)
{
	struct cursor c = aot_cursor(&metadata->blob, offset);
	const uint8_t *bytes = aot_unsigned(&c) == text->size ? cursor_bytes(&c, text->size) : NULL;

	return bytes && text->size && !memcmp(bytes, text->data, text->size);
}

/* Where a member can refer to records of several kinds; otherwise it is just an offset. */
static struct handle read_handle(const struct speller *s, struct cursor *c)
{
	uint32_t value = aot_unsigned(c), bits = s->metadata->kind_bits;

	return (struct handle){ value & ((1U << bits) - 1), value >> bits };
}

static void put(struct speller *s, struct handle handle);

static void put_list(struct speller *s, struct cursor *c)
{
	for (uint32_t i = 0, count = aot_unsigned(c); i < count && !s->has_failed; i++) {
		buffer_add_text(s->out, i ? "," : "");
		put(s, read_handle(s, c));
	}
}

/* A namespace or a type, after what holds it. An assembly's root namespace has no name. */
static void put_qualified(struct speller *s, struct handle parent, uint32_t name)
{
	size_t start = s->out->size;

	put(s, parent);
	if (s->out->size > start)
		buffer_add_byte(s->out, parent.kind >= KIND_TYPE ? '+' : '.');
	slice_print(s->out, string_at(s->metadata, name));
	const char *keyword = csharp_il_keyword(slice_of(buffer_text(s->out) + start));

	if (keyword && !s->is_owner) {
		s->out->size = start;
		buffer_add_text(s->out, keyword);
	}
}

static void put_definition(struct speller *s, struct cursor *c)
{
	aot_unsigned(c); /* attributes */
	aot_unsigned(c); /* base type */
	uint32_t space = aot_unsigned(c), name = aot_unsigned(c);

	aot_unsigned(c); /* size */
	aot_unsigned(c); /* packing */
	uint32_t outer = aot_unsigned(c);

	put_qualified(s,
		      outer ? (struct handle){ KIND_TYPE, outer } :
			      (struct handle){ KIND_NAMESPACE, space },
		      name);
}

static void put_record(struct speller *s, enum kind kind, struct cursor *c)
{
	switch (kind) {
	case KIND_SCOPE:
	case KIND_SCOPE_REFERENCE:
		aot_unsigned(c); /* flags */
		if (!s->assembly.size)
			s->assembly = string_at(s->metadata, aot_unsigned(c));
		break;
	case KIND_NAMESPACE:
	case KIND_NAMESPACE_REFERENCE:
	case KIND_TYPE_REFERENCE: {
		struct handle parent = read_handle(s, c);

		put_qualified(s, parent, aot_unsigned(c));
		break;
	}
	case KIND_TYPE:
		put_definition(s, c);
		break;
	case KIND_MODIFIED:
		cursor_u8(c); /* whether it is optional */
		aot_unsigned(c); /* the modifier */
		put(s, read_handle(s, c));
		break;
	case KIND_SPECIFICATION:
		put(s, read_handle(s, c));
		break;
	case KIND_INSTANCE:
		put(s, read_handle(s, c));
		if (s->is_owner)
			break;
		buffer_add_byte(s->out, '<');
		put_list(s, c);
		buffer_add_byte(s->out, '>');
		break;
	case KIND_VECTOR:
	case KIND_POINTER:
	case KIND_BY_REFERENCE:
		put(s, read_handle(s, c));
		buffer_add_text(s->out, kind == KIND_VECTOR  ? "[]" :
					kind == KIND_POINTER ? "*" :
							       "&");
		break;
	case KIND_ARRAY: {
		put(s, read_handle(s, c));
		int32_t rank = aot_signed(c);

		buffer_add_byte(s->out, '[');
		for (int32_t i = 1; i < MIN(rank, MAX_ARITY); i++)
			buffer_add_byte(s->out, ',');
		buffer_add_byte(s->out, ']');
		break;
	}
	case KIND_TYPE_VARIABLE:
	case KIND_METHOD_VARIABLE:
		buffer_printf(s->out, "%s%d", kind == KIND_TYPE_VARIABLE ? "!" : "!!",
			      aot_signed(c));
		break;
	case KIND_FUNCTION_POINTER:
		buffer_add_text(s->out, "fnptr void()");
		break;
	default:
		s->has_failed = true;
	}
}

static void put(struct speller *s, struct handle handle)
{
	struct cursor c = aot_cursor(&s->metadata->blob, handle.offset);

	s->has_failed |= s->depth == MAX_DEPTH || ++s->records > MAX_RECORDS ||
			 s->out->size > MAX_SPELLING_SIZE;
	if (s->has_failed)
		return;
	s->depth++;
	put_record(s, handle.kind, &c);
	s->depth--;
	s->has_failed |= c.problem != NULL;
}

static struct handle map_handle(const struct aot_metadata *metadata, uint32_t value)
{
	unsigned offset_bits = 32 - metadata->kind_bits;

	return (struct handle){ value >> offset_bits, value & ((1U << offset_bits) - 1) };
}

bool aot_metadata_type(const struct aot_metadata *metadata, uint32_t handle, struct buffer *out)
{
	struct speller s = { metadata, out, .is_owner = true };

	put(&s, map_handle(metadata, handle));
	return !s.has_failed;
}

struct slice aot_metadata_field(const struct aot_metadata *metadata, uint32_t offset)
{
	struct cursor c = aot_cursor(&metadata->blob, offset);

	aot_unsigned(&c); /* attributes */
	return string_at(metadata, aot_unsigned(&c));
}

void aot_spelling_deinit(struct aot_spelling *spelling)
{
	buffer_deinit(&spelling->module);
	buffer_deinit(&spelling->type);
	buffer_deinit(&spelling->name);
	buffer_deinit(&spelling->signature);
}

void aot_spelling_clear(struct aot_spelling *spelling)
{
	spelling->module.size = spelling->type.size = 0;
	spelling->name.size = spelling->signature.size = 0;
}

struct dotnet_method_name aot_spelling_name(struct aot_spelling *spelling)
{
	return (struct dotnet_method_name){ buffer_text(&spelling->type),
					    buffer_text(&spelling->name),
					    buffer_text(&spelling->signature) };
}

void aot_spelling_add_arguments(struct aot_spelling *spelling)
{
	struct buffer *type = &spelling->type;
	const char *text = buffer_text(type);
	/* The parameters of a closure or a state machine are its method's. */
	const char *end = strstr(text, "+<") ?: text + type->size;
	size_t count = 0;

	for (const char *at = text; (at = strchr(at, '`')) && at < end; at++)
		count += strtoul(at + 1, NULL, 10) % MAX_ARITY;
	for (size_t i = 0; i < MIN(count, MAX_ARITY); i++)
		buffer_add_text(type, i ? ",System.__Canon" : "[System.__Canon");
	buffer_add_text(type, count ? "]" : "");
}

void aot_spelling_add_arity(struct aot_spelling *spelling, size_t count)
{
	if (count)
		buffer_printf(&spelling->signature, "<!!%zu> ", MIN(count, MAX_ARITY) - 1);
}

static bool spell_signature(const struct aot_metadata *metadata, uint32_t offset,
			    struct aot_spelling *spelling)
{
	struct speller s = { metadata, &spelling->signature };
	struct cursor c = aot_cursor(&metadata->blob, offset);

	aot_unsigned(&c); /* calling convention */
	aot_spelling_add_arity(spelling, (uint32_t)aot_signed(&c));
	put(&s, read_handle(&s, &c));
	buffer_add_text(s.out, "  (");
	put_list(&s, &c);
	buffer_add_byte(s.out, ')');
	return !s.has_failed && !c.problem;
}

bool aot_metadata_spell(const struct aot_metadata *metadata, struct aot_record record,
			struct aot_spelling *spelling)
{
	struct speller s = { metadata, &spelling->type, .is_owner = true };

	aot_spelling_clear(spelling);
	put(&s, map_handle(metadata, record.type));
	aot_spelling_add_arguments(spelling);
	slice_print(&spelling->module, s.assembly);
	slice_print(&spelling->name, string_at(metadata, record.name));
	if (!spell_signature(metadata, record.signature, spelling)) {
		spelling->signature.size = 0;
		buffer_add_text(&spelling->signature, "(...)");
	}
	return !s.has_failed && spelling->type.size && spelling->name.size;
}
