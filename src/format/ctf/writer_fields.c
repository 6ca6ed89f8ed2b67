#include "format/ctf/writer_fields.h"

#include <ctype.h>

#define INTEGERS(bits) \
	"typealias integer { size = " #bits "; align = 8; signed = false; } := u" #bits ";\n" \
	"typealias integer { size = " #bits "; align = 8; signed = true; } := s" #bits ";\n" \
	"typealias integer { size = " #bits "; align = 8; signed = false; base = 16; } := x" #bits \
	";\n"

const char ctf_type_aliases[] = INTEGERS(8) INTEGERS(16) INTEGERS(32) INTEGERS(
	64) "typealias floating_point { exp_dig = 8; mant_dig = 24; align = 8; } := f32;\n"
	    "typealias floating_point { exp_dig = 11; mant_dig = 53; align = 8; } := f64;\n";

enum shape {
	SHAPE_NUMBER,
	SHAPE_STRING, /* times and GUIDs too, for which CTF has no type */
	SHAPE_STRUCT,
	SHAPE_SEQUENCE, /* an optional field too, as a sequence of one or none */
};

static const struct field raw_byte = { "", FIELD_UNSIGNED, 1, .is_hex = true };

static enum shape shape_of(const struct field *field)
{
	switch (field->type) {
	case FIELD_CHAR:
	case FIELD_GUID:
	case FIELD_TIME:
	case FIELD_UNIX_TIME:
	case FIELD_STRING:
	case FIELD_UTF8:
		return SHAPE_STRING;
	case FIELD_STRUCT:
		return SHAPE_STRUCT;
	case FIELD_OPAQUE:
	case FIELD_OPTIONAL:
		return SHAPE_SEQUENCE;
	default:
		if (!field->child_count)
			return SHAPE_NUMBER;
		return field->children->type == FIELD_CHAR && field->children->size == 1 ?
			       SHAPE_STRING :
			       SHAPE_SEQUENCE;
	}
}

bool ctf_is_scalar(const struct field *field)
{
	return shape_of(field) <= SHAPE_STRING;
}

static const struct field *element_of(const struct field *field)
{
	const struct field *element = field->children;

	if (field->type == FIELD_OPTIONAL)
		return element;
	return !element || (element->type == FIELD_OPAQUE && element->size == 1) ? &raw_byte :
										   element;
}

static uint32_t size_of_number(const struct field *field, uint32_t pointer_size)
{
	uint32_t size = field->type == FIELD_POINTER ? pointer_size : field->size;

	return field->type == FIELD_BOOL ? 1 : size == 1 || size == 2 || size == 4 ? size : 8;
}

/* Readers drop a name's first underscore, which keeps it apart from the language's own words. */
static const char *claim_name(struct ctf_struct *scope, const char *before, const char *name,
			      const char *after)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	size_t known = strtab_count(&scope->names);

	buffer_printf(&text, "_%s%s%s", before, *name ? name : "value", after);
	for (char *c = buffer_text(&text); *c; c++)
		*c = isalnum((unsigned char)*c) ? *c : '_';
	if (!strcmp(text.data, "_Bool") || !strcmp(text.data, "_Complex") ||
	    !strcmp(text.data, "_Imaginary"))
		buffer_add_byte(&text, '_');
	while (strtab_intern(&scope->names, text.data, text.size) < known)
		buffer_printf(&text, "_%zu", known);
	return strtab_get(&scope->names, (uint32_t)known);
}

static void declare_type(struct ctf_struct *scope, const struct field *field)
{
	enum shape shape = shape_of(field);
	bool is_signed = field->type == FIELD_SIGNED || field->type == FIELD_VARINT;

	if (shape == SHAPE_STRING) {
		buffer_add_text(scope->out, "string");
	} else if (shape == SHAPE_NUMBER) {
		buffer_printf(scope->out, "%c%u",
			      field->type == FIELD_FLOAT ? 'f' :
			      is_signed			 ? 's' :
			      field->is_hex		 ? 'x' :
							   'u',
			      8 * size_of_number(field, scope->pointer_size));
	} else {
		SCOPED(ctf_struct_deinit)
		struct ctf_struct inner = { scope->out, scope->pointer_size };

		/* A sequence in a sequence needs a struct to hold its length. */
		buffer_add_text(scope->out, "struct {");
		for (size_t i = 0; i < (shape == SHAPE_STRUCT ? field->child_count : 1); i++)
			ctf_declare_member(&inner,
					   shape == SHAPE_STRUCT ? &field->children[i] : field);
		buffer_add_text(scope->out, " }");
	}
}

void ctf_declare_member(struct ctf_struct *scope, const struct field *field)
{
	const char *name = claim_name(scope, "", field->name, "");
	bool is_sequence = shape_of(field) == SHAPE_SEQUENCE;
	const char *length = NULL;

	if (is_sequence && field->type != FIELD_COUNTED_ARRAY) {
		length = claim_name(scope, "_", field->name, "_length");
		buffer_printf(scope->out, " u32 %s;", length);
	}
	buffer_add_byte(scope->out, ' ');
	declare_type(scope, is_sequence ? element_of(field) : field);
	if (length)
		buffer_printf(scope->out, " %s[%s];", name, length);
	else if (is_sequence) /* only our own table has these, and its names need no change */
		buffer_printf(scope->out, " %s[_%s];", name, (field - field->size)->name);
	else
		buffer_printf(scope->out, " %s;", name);
}

static const struct value *encode_sequence(struct buffer *out, const struct field *field,
					   const struct value *value, uint32_t pointer_size)
{
	const struct value *next = value + 1;

	if (field->type == FIELD_OPTIONAL) {
		buffer_add_le(out, value->field != field, 4);
		return value->field == field ?
			       next :
			       ctf_encode_value(out, field->children, value, pointer_size);
	}
	if (field->type != FIELD_COUNTED_ARRAY)
		buffer_add_le(out, value->count, 4);
	if (value->kind == VALUE_BYTES)
		buffer_add(out, value->data, value->count);
	for (size_t i = 0; value->kind == VALUE_ARRAY && i < value->count; i++)
		next = ctf_encode_value(out, field->children, next, pointer_size);
	return next;
}

const struct value *ctf_encode_value(struct buffer *out, const struct field *field,
				     const struct value *value, uint32_t pointer_size)
{
	const struct value *next = value + 1;
	enum shape shape = shape_of(field);

	if (shape == SHAPE_SEQUENCE)
		return encode_sequence(out, field, value, pointer_size);
	if (shape == SHAPE_STRUCT) {
		for (size_t i = 0; i < value->count; i++)
			next = ctf_encode_value(out, &field->children[i], next, pointer_size);
	} else if (shape == SHAPE_STRING) {
		value_text(value, out);
		buffer_add_byte(out, 0);
	} else if (field->type == FIELD_FLOAT && field->size == sizeof(float)) {
		buffer_add(out, &(float){ (float)value->real }, sizeof(float));
	} else {
		buffer_add_le(out, value->number, size_of_number(field, pointer_size));
	}
	return next;
}
