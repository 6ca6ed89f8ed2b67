#include "model/value.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#define TICKS_PER_SECOND 10000000
#define SECONDS_FROM_1601_TO_1970 11644473600LL

struct decoder {
	struct cursor c;
	struct values *out;
	uint32_t pointer_size;
	bool short_bools, met_bool, in_location;
};

static void decode(struct decoder *d, const struct field *field);

static ALWAYS_INLINE struct value *add(struct decoder *d, const struct field *field,
				       enum value_kind kind)
{
	if (UNLIKELY(d->out->list.count >= VALUES_MAX))
		cursor_fail(&d->c, "there are too many values");
	VEC_PUSH(&d->out->list,
		 (struct value){ .field = field, .name = field->name, .kind = kind });
	return &d->out->list.items[d->out->list.count - 1];
}

static void add_bytes(struct decoder *d, const struct field *field, enum value_kind kind,
		      uint64_t size)
{
	struct value *value = add(d, field, kind);
	struct cursor bytes = cursor_sub(&d->c, size);

	value->data = bytes.size ? bytes.data : (const uint8_t *)"";
	value->count = (uint32_t)bytes.size;
}

static ALWAYS_INLINE uint64_t read_integer(struct cursor *c, size_t size)
{
	/* A constant width is one load. */
	return size == 4 ? cursor_u32(c) :
	       size == 8 ? cursor_u64(c) :
	       size == 2 ? cursor_u16(c) :
			   cursor_le(c, MIN(size, 8));
}

static double read_float(struct cursor *c, size_t size)
{
	uint64_t bits = read_integer(c, size);
	double wide;
	float narrow;

	memcpy(&wide, &bits, sizeof(wide));
	memcpy(&narrow, &bits, sizeof(narrow));
	return size == sizeof(narrow) ? narrow : wide;
}

/* Decode @count elements; or, if that is UINT64_MAX, as many as there are bytes for. */
static void decode_elements(struct decoder *d, const struct field *field, uint64_t count)
{
	const struct field *element = field->children;
	size_t index = d->out->list.count;
	bool fills = count == UINT64_MAX;
	uint32_t done = 0;

	if (element->size == 1 && (element->type == FIELD_CHAR || element->type == FIELD_OPAQUE)) {
		bool is_text = element->type == FIELD_CHAR;

		add_bytes(d, field, is_text ? VALUE_UTF8 : VALUE_BYTES,
			  fills ? cursor_left(&d->c) : count);
		struct value *text = &d->out->list.items[index];
		if (is_text) /* zeroes pad C strings */
			text->count = (uint32_t)strnlen((const char *)text->data, text->count);
		return;
	}
	add(d, field, VALUE_ARRAY);
	while (fills ? cursor_left(&d->c) : done < count && !d->c.problem) {
		size_t before = d->c.pos;

		decode(d, element);
		done++;
		/* Elements that take no room would otherwise multiply without end. */
		if (d->c.pos == before && fills)
			cursor_fail(&d->c, "a field is not a whole number of elements");
		if (d->c.pos == before)
			break;
	}
	d->out->list.items[index].count = done;
}

static uint64_t earlier_count(struct decoder *d, const struct field *field)
{
	for (size_t i = d->out->list.count; i--;)
		if (d->out->list.items[i].field == field - field->size)
			return MIN(d->out->list.items[i].number, UINT32_MAX);
	return 0;
}

static void decode_location(struct decoder *d, const struct field *field)
{
	size_t start = cursor_u16(&d->c), size = cursor_u16(&d->c);
	struct cursor payload = cursor_over(d->c.data, d->c.size);
	struct decoder inner = *d;

	cursor_bytes(&payload, start + (field->type == FIELD_RELATIVE_LOCATION ? d->c.pos : 0));
	inner.c = cursor_sub(&payload, size);
	inner.in_location = true;
	/* One inside another could point at itself. */
	if (!payload.problem && !d->in_location)
		decode_elements(&inner, field, UINT64_MAX);
	if (payload.problem || d->in_location || inner.c.problem)
		cursor_fail(&d->c, "a field lies outside its event");
}

static void decode_optional(struct decoder *d, const struct field *field)
{
	size_t index = d->out->list.count;

	if (cursor_u8(&d->c))
		decode(d, field->children);
	else
		add(d, field, VALUE_NULL);
	if (!d->c.problem)
		d->out->list.items[index].name = field->name;
}

static void decode_string(struct decoder *d, const struct field *field)
{
	struct cursor ahead = d->c;
	bool is_wide = field->type == FIELD_STRING;
	size_t size = is_wide ? 2 * cursor_utf16z(&ahead).units :
		      cursor_left(&ahead) ?
				strnlen((const char *)ahead.data + ahead.pos, cursor_left(&ahead)) :
				0;

	add_bytes(d, field, is_wide ? VALUE_UTF16 : VALUE_UTF8, size);
	cursor_bytes(&d->c, is_wide ? 2 : 1);
	if (ahead.problem)
		cursor_fail(&d->c, ahead.problem);
}

static void decode(struct decoder *d, const struct field *field)
{
	struct cursor *c = &d->c;
	uint64_t number;

	switch (field->type) {
	case FIELD_UNSIGNED:
	case FIELD_POINTER:
		number = read_integer(c,
				      field->type == FIELD_POINTER ? d->pointer_size : field->size);
		add(d, field, VALUE_UNSIGNED)->number = number;
		break;
	case FIELD_SIGNED:
		number = read_integer(c, field->size) << (64 - 8 * field->size);
		add(d, field, VALUE_SIGNED)->number =
			(uint64_t)((int64_t)number >> (64 - 8 * field->size));
		break;
	case FIELD_VARUINT:
		add(d, field, VALUE_UNSIGNED)->number = cursor_varint(c);
		break;
	case FIELD_VARINT:
		number = cursor_varint(c);
		add(d, field, VALUE_SIGNED)->number = number >> 1 ^ -(number & 1);
		break;
	case FIELD_FLOAT:
		add(d, field, VALUE_FLOAT)->real = read_float(c, field->size);
		break;
	case FIELD_BOOL:
		d->met_bool |= field->size > 1;
		number = read_integer(c, d->short_bools ? 1 : field->size);
		add(d, field, VALUE_BOOL)->number = number != 0;
		break;
	case FIELD_TIME:
	case FIELD_UNIX_TIME:
		add(d, field, VALUE_TIME)->number = cursor_u64(c);
		break;
	case FIELD_CHAR:
		add_bytes(d, field, field->size == 1 ? VALUE_UTF8 : VALUE_UTF16, field->size);
		break;
	case FIELD_GUID:
		add_bytes(d, field, VALUE_GUID, 16);
		break;
	case FIELD_OPAQUE:
		add_bytes(d, field, VALUE_BYTES, field->size);
		break;
	case FIELD_STRING:
	case FIELD_UTF8:
		decode_string(d, field);
		break;
	case FIELD_STRUCT:
		add(d, field, VALUE_STRUCT)->count = field->child_count;
		for (size_t i = 0; i < field->child_count && !c->problem; i++)
			decode(d, &field->children[i]);
		break;
	case FIELD_ARRAY:
		decode_elements(d, field, cursor_u16(c));
		break;
	case FIELD_LIST:
		number = cursor_varint(c);
		decode_elements(d, field, MIN(number, UINT32_MAX));
		break;
	case FIELD_FIXED_ARRAY:
		decode_elements(d, field, field->size);
		break;
	case FIELD_COUNTED_ARRAY:
		decode_elements(d, field, earlier_count(d, field));
		break;
	case FIELD_LOCATION:
	case FIELD_RELATIVE_LOCATION:
		decode_location(d, field);
		break;
	case FIELD_OPTIONAL:
		decode_optional(d, field);
		break;
	case FIELD_UNKNOWN:
		cursor_fail(c, "a field is of an unknown type");
		break;
	}
}

const struct field *values_top_level(const struct field *payload)
{
	if (payload->child_count == 1 && payload->children->type == FIELD_STRUCT &&
	    !*payload->children->name)
		return payload->children;
	return payload;
}

/* Most events are mostly unsigned numbers. Take the leading ones, and return how many. */
static ALWAYS_INLINE uint32_t decode_leading_numbers(struct decoder *d, const struct field *top)
{
	const struct field *field = top->children;
	struct cursor c = d->c;
	uint32_t count = 0;

	VEC_RESERVE(&d->out->list, top->child_count + 1);
	struct value *values = d->out->list.items;

	values[0] = (struct value){ top, top->name, VALUE_STRUCT };
	for (; count < top->child_count && field->type == FIELD_UNSIGNED &&
	       field->size <= cursor_left(&c);
	     field++)
		values[++count] = (struct value){ field, field->name, VALUE_UNSIGNED,
						  .number = read_integer(&c, field->size) };
	d->out->list.count = count + 1;
	d->c.pos = c.pos;
	return count;
}

/* Returns whether the fields and the bytes came out even. */
static ALWAYS_INLINE bool decode_top(struct decoder *d, const struct field *top)
{
	struct values *values = d->out;
	uint32_t fields = decode_leading_numbers(d, top);
	size_t whole_values = values->list.count, whole_bytes = d->c.pos;
	bool has_locations = false;

	for (; fields < top->child_count; fields++) {
		const struct field *field = &top->children[fields];

		decode(d, field);
		if (d->c.problem)
			break;
		has_locations |= field->type == FIELD_LOCATION ||
				 field->type == FIELD_RELATIVE_LOCATION;
		whole_values = values->list.count;
		whole_bytes = d->c.pos;
	}
	values->list.count = whole_values;
	values->list.items->count = fields;
	values->rest_size = has_locations && !d->c.problem ? 0 : d->c.size - whole_bytes;
	values->rest = values->rest_size ? d->c.data + whole_bytes : NULL;
	return !d->c.problem && whole_bytes == d->c.size;
}

/*
 * A bool is four bytes in a manifest-based event and one in a self-describing event, with the same
 * metadata for both. Only the payload's size tells them apart.
 */
void values_decode(struct values *values, const struct field *layout, const uint8_t *data,
		   size_t size, uint32_t pointer_size)
{
	const struct field *top = values_top_level(layout);

	for (bool short_bools = true;; short_bools = false) {
		struct decoder d = { cursor_over(data, size), values, pointer_size, short_bools };

		if (decode_top(&d, top) || !d.met_bool || !short_bools)
			return;
	}
}

const struct value *value_skip(const struct value *value)
{
	for (size_t left = 1; left; left--, value++)
		left += value->kind >= VALUE_STRUCT ? value->count : 0;
	return value;
}

static void print_float(struct buffer *out, double value, bool is_narrow)
{
	char text[32];

	/* The fewest digits that read back as the same number. */
	for (int digits = is_narrow ? 6 : 15; digits <= 17; digits++) {
		snprintf(text, sizeof(text), "%.*G", digits, value);
		if (is_narrow ? strtof(text, NULL) == (float)value : strtod(text, NULL) == value)
			break;
	}
	buffer_add_text(out, text);
}

static void print_hex(struct buffer *out, uint8_t byte)
{
	static const char digits[] = "0123456789abcdef";

	buffer_add(out, (char[]){ digits[byte >> 4], digits[byte & 15] }, 2);
}

static void print_guid(struct buffer *out, const uint8_t *bytes)
{
	static const uint8_t order[] = { 3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15 };

	for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
		if (i >= 4 && i <= 10 && i % 2 == 0)
			buffer_add_byte(out, '-');
		print_hex(out, bytes[order[i]]);
	}
}

static void print_time(struct buffer *out, const struct value *value)
{
	time_t seconds = (time_t)(value->number / TICKS_PER_SECOND) - SECONDS_FROM_1601_TO_1970;
	int64_t fraction = (int64_t)(value->number % TICKS_PER_SECOND);
	bool is_unix = value->field->type == FIELD_UNIX_TIME;
	struct tm parts = { 0 };
	char text[40];

	if (is_unix) {
		fraction = (int64_t)value->number % (int64_t)NS_PER_S;
		seconds = (int64_t)value->number / (int64_t)NS_PER_S - (fraction < 0);
		fraction += fraction < 0 ? (int64_t)NS_PER_S : 0;
	}
	gmtime_r(&seconds, &parts);
	strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", &parts);
	buffer_printf(out, "%s.%0*" PRId64 "Z", text, is_unix ? 9 : 7, fraction);
}

const struct value *value_text(const struct value *value, struct buffer *out)
{
	const struct value *next = value + 1;
	bool is_negative = value->kind == VALUE_SIGNED && (int64_t)value->number < 0;

	switch (value->kind) {
	case VALUE_UNSIGNED:
	case VALUE_SIGNED:
		buffer_add(out, "-", is_negative);
		buffer_add_decimal(out, is_negative ? -value->number : value->number, 0);
		break;
	case VALUE_BOOL:
		buffer_add_text(out, value->number ? "True" : "False");
		break;
	case VALUE_FLOAT:
		print_float(out, value->real, value->field->size == sizeof(float));
		break;
	case VALUE_TIME:
		print_time(out, value);
		break;
	case VALUE_UTF8:
		buffer_add(out, value->data, strnlen((const char *)value->data, value->count));
		break;
	case VALUE_UTF16:
		text_from_utf16(out, (struct utf16){ value->data, value->count / 2 });
		break;
	case VALUE_BYTES:
		for (size_t i = 0; i < value->count; i++)
			print_hex(out, value->data[i]);
		break;
	case VALUE_GUID:
		print_guid(out, value->data);
		break;
	case VALUE_NULL:
		break;
	case VALUE_STRUCT:
	case VALUE_ARRAY:
		for (size_t i = 0; i < value->count; i++) {
			buffer_add(out, ",", i > 0);
			next = value_text(next, out);
		}
		break;
	}
	return next;
}

bool event_schema_has_field(const struct event_schema *schema, const char *name)
{
	const struct field *top = values_top_level(&schema->payload);

	for (size_t i = 0; i < top->child_count; i++)
		if (!strcmp(top->children[i].name, name))
			return true;
	return false;
}

bool event_field_text(const struct event *event, const char *name, struct buffer *out)
{
	SCOPED(values_deinit) struct values values = { 0 };

	values_decode(&values, &event->schema->payload, event->payload, event->payload_size,
		      event->schema->pointer_size);
	const struct value *value = values.list.items + 1;

	for (size_t i = 0; i < values.list.items->count; i++, value = value_skip(value)) {
		if (!strcmp(value->name, name)) {
			value_text(value, out);
			return true;
		}
	}
	return false;
}
