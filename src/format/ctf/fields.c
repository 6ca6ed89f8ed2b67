#include "format/ctf/fields.h"

static bool is(const bt_field_class *type, bt_field_class_type kind)
{
	return bt_field_class_type_is(bt_field_class_get_type(type), kind);
}

static struct field describe(const bt_field_class *type, const char *name, struct arena *arena,
			     int depth);

static void describe_integer(const bt_field_class *type, struct field *field)
{
	uint64_t bits = bt_field_class_integer_get_field_value_range(type);

	field->type = is(type, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER) ? FIELD_SIGNED : FIELD_UNSIGNED;
	field->size = bits <= 8 ? 1 : bits <= 16 ? 2 : bits <= 32 ? 4 : 8;
	field->is_hex = bt_field_class_integer_get_preferred_display_base(type) ==
			BT_FIELD_CLASS_INTEGER_PREFERRED_DISPLAY_BASE_HEXADECIMAL;
}

static void describe_wrapper(struct field *field, enum field_type kind, const bt_field_class *inner,
			     struct arena *arena, int depth)
{
	struct field *child = arena_alloc(arena, sizeof(*child));

	*child = describe(inner, "", arena, depth + 1);
	/* Bytes that are shown in hex, and the runtime's packed payloads, are not numbers. */
	if (kind == FIELD_LIST && child->size == 1 &&
	    (child->is_hex || !strcmp(field->name, "__data__")))
		child->type = FIELD_OPAQUE;
	*field = (struct field){ field->name, kind, 0, 1, child };
}

/* A variant is a struct in which every member but one is absent. */
static void describe_members(const bt_field_class *type, struct field *field, struct arena *arena,
			     int depth)
{
	bool is_struct = is(type, BT_FIELD_CLASS_TYPE_STRUCTURE);
	uint64_t count = is_struct ? bt_field_class_structure_get_member_count(type) :
				     bt_field_class_variant_get_option_count(type);
	struct field *children = arena_alloc(arena, count * sizeof(*children));

	for (uint64_t i = 0; is_struct && i < count; i++) {
		const bt_field_class_structure_member *member =
			bt_field_class_structure_borrow_member_by_index_const(type, i);

		children[i] = describe(
			bt_field_class_structure_member_borrow_field_class_const(member),
			bt_field_class_structure_member_get_name(member), arena, depth + 1);
	}
	for (uint64_t i = 0; !is_struct && i < count; i++) {
		const bt_field_class_variant_option *option =
			bt_field_class_variant_borrow_option_by_index_const(type, i);
		const char *name = bt_field_class_variant_option_get_name(option) ?: "";

		children[i].name = arena_strndup(arena, name, strlen(name));
		describe_wrapper(&children[i], FIELD_OPTIONAL,
				 bt_field_class_variant_option_borrow_field_class_const(option),
				 arena, depth + 1);
	}
	field->children = children;
	field->child_count = (uint32_t)count;
}

/* What CTF 1.8 cannot hold, and what lies too deep, becomes an empty struct. */
static struct field describe(const bt_field_class *type, const char *name, struct arena *arena,
			     int depth)
{
	struct field field = { arena_strndup(arena, name, strlen(name)), FIELD_STRUCT };

	if (!type || depth >= FIELD_MAX_DEPTH)
		return field;
	if (is(type, BT_FIELD_CLASS_TYPE_INTEGER)) {
		describe_integer(type, &field);
	} else if (is(type, BT_FIELD_CLASS_TYPE_REAL)) {
		field.type = FIELD_FLOAT;
		field.size = is(type, BT_FIELD_CLASS_TYPE_SINGLE_PRECISION_REAL) ? 4 : 8;
	} else if (is(type, BT_FIELD_CLASS_TYPE_STRING)) {
		field.type = FIELD_UTF8;
	} else if (is(type, BT_FIELD_CLASS_TYPE_ARRAY)) {
		describe_wrapper(&field, FIELD_LIST,
				 bt_field_class_array_borrow_element_field_class_const(type), arena,
				 depth);
	} else if (is(type, BT_FIELD_CLASS_TYPE_STRUCTURE) ||
		   is(type, BT_FIELD_CLASS_TYPE_VARIANT)) {
		describe_members(type, &field, arena, depth);
	}
	return field;
}

struct field ctf_field_describe(const bt_field_class *type, const char *name, struct arena *arena)
{
	return describe(type, name, arena, 0);
}

static void encode_members(struct buffer *out, const bt_field *value, const struct field *field)
{
	bool is_variant = field->child_count && field->children->type == FIELD_OPTIONAL;
	uint64_t chosen = is_variant ? bt_field_variant_get_selected_option_index(value) : 0;

	for (uint32_t i = 0; i < field->child_count; i++) {
		const struct field *child = &field->children[i];

		if (!is_variant) {
			ctf_field_encode(
				out,
				bt_field_structure_borrow_member_field_by_index_const(value, i),
				child);
			continue;
		}
		buffer_add_byte(out, i == chosen);
		if (i == chosen)
			ctf_field_encode(out,
					 bt_field_variant_borrow_selected_option_field_const(value),
					 child->children);
	}
}

void ctf_field_encode(struct buffer *out, const bt_field *value, const struct field *field)
{
	if (field->type == FIELD_STRUCT) {
		encode_members(out, value, field);
	} else if (field->type == FIELD_LIST) {
		uint64_t count = bt_field_array_get_length(value);

		buffer_add_varint(out, count);
		for (uint64_t i = 0; i < count; i++)
			ctf_field_encode(
				out, bt_field_array_borrow_element_field_by_index_const(value, i),
				field->children);
	} else if (field->type == FIELD_UTF8) {
		/* In version 2.0.4, an empty string still has the text of an earlier event. */
		if (bt_field_string_get_length(value))
			buffer_add_text(out, bt_field_string_get_value(value));
		buffer_add_byte(out, 0);
	} else if (field->type == FIELD_FLOAT && field->size == sizeof(float)) {
		buffer_add(out, &(float){ bt_field_real_single_precision_get_value(value) },
			   sizeof(float));
	} else if (field->type == FIELD_FLOAT) {
		buffer_add(out, &(double){ bt_field_real_double_precision_get_value(value) },
			   sizeof(double));
	} else {
		buffer_add_le(out, ctf_field_integer(value), field->size);
	}
}

uint64_t ctf_field_integer(const bt_field *value)
{
	return bt_field_class_type_is(bt_field_get_class_type(value),
				      BT_FIELD_CLASS_TYPE_SIGNED_INTEGER) ?
		       (uint64_t)bt_field_integer_signed_get_value(value) :
		       bt_field_integer_unsigned_get_value(value);
}
