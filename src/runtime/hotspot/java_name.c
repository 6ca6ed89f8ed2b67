#include "runtime/hotspot/java_name.h"

#include "base/text.h"

#include <ctype.h>

#define LAMBDA_CLASS "$$Lambda"

static bool is_digit_at(struct slice s, size_t i)
{
	return i < s.size && isdigit((unsigned char)s.text[i]);
}

static bool is_separator(char c)
{
	return c == '/' || c == '.';
}

static size_t before_digits(struct slice s)
{
	while (s.size && is_digit_at(s, s.size - 1))
		s.size--;
	return s.size;
}

static void put_dotted(struct buffer *out, struct slice s)
{
	size_t start = out->size;

	text_from_modified_utf8(out, s.text, s.size);
	for (size_t i = start; i < out->size; i++)
		if (out->data[i] == '/')
			out->data[i] = '.';
}

/*
 * A hidden class's name ends in what differs from run to run: "+0x7f3c0e8" in the JVM, "/0x7f3c0e8"
 * or ".0x7f3c0e8" in tools, then perhaps a hash. No part of a Java name starts with a digit.
 */
static struct slice without_address(struct slice name)
{
	for (size_t i = 1; i < name.size; i++) {
		if ((is_separator(name.text[i]) || name.text[i] == '+') &&
		    is_digit_at(name, i + 1) &&
		    (slice_starts(slice_from(name, i + 1), "0x") || before_digits(name) == i + 1))
			name.size = i;
	}
	size_t digits = before_digits(name), length = strlen(LAMBDA_CLASS "$");

	if (digits >= length && slice_starts(slice_from(name, digits - length), LAMBDA_CLASS "$"))
		name.size = digits - 1;
	return name;
}

static struct slice without_package(struct slice name)
{
	size_t start = name.size;

	while (start && !is_separator(name.text[start - 1]))
		start--;
	return slice_from(name, start);
}

/* Not so in anonymous classes (Cart$1), generated ones (Cart$$Proxy) or Scala's objects (Cart$). */
static bool starts_member_class(struct slice name, size_t i)
{
	return name.text[i] == '$' && i && i + 1 < name.size && name.text[i - 1] != '$' &&
	       !is_separator(name.text[i - 1]) && isupper((unsigned char)name.text[i + 1]);
}

/* Returns the innermost class's own name. */
static struct slice put_class(struct buffer *out, struct slice name)
{
	size_t start = 0;

	for (size_t i = 0; i < name.size; i++) {
		if (!starts_member_class(name, i))
			continue;
		put_dotted(out, slice_from(slice_to(name, i), start));
		buffer_add_byte(out, '.');
		start = i + 1;
	}
	put_dotted(out, slice_from(name, start));
	return without_package(slice_from(name, start));
}

static const char *primitive_of(int code)
{
	static const char *const names[] = { "byte", "char", "double", "float",
					     "int",  "long", "short",  "boolean" };
	static const char codes[] = "BCDFIJSZ";
	const char *found = code ? strchr(codes, code) : NULL;

	return found ? names[found - codes] : NULL;
}

/* Take one type from *@descriptor and append it. Returns false if there is none. */
static bool put_type(struct buffer *out, struct slice *descriptor, bool with_package)
{
	size_t dimensions = 0;

	while (slice_eat(descriptor, "["))
		dimensions++;
	const char *primitive = descriptor->size ? primitive_of(descriptor->text[0]) : NULL;
	if (primitive) {
		buffer_add_text(out, primitive);
		*descriptor = slice_from(*descriptor, 1);
	} else if (slice_eat(descriptor, "L")) {
		struct slice name = without_address(slice_split(descriptor, ';'));

		put_class(out, with_package ? name : without_package(name));
	} else {
		return false;
	}
	while (dimensions--)
		buffer_add_text(out, "[]");
	return true;
}

static void put_parameters(struct buffer *out, struct slice descriptor)
{
	if (!slice_eat(&descriptor, "("))
		return;
	buffer_add_byte(out, '(');
	for (bool first = true; descriptor.size && descriptor.text[0] != ')'; first = false) {
		buffer_add_text(out, first ? "" : ", ");
		if (!put_type(out, &descriptor, false)) {
			buffer_add_byte(out, '?');
			break;
		}
	}
	buffer_add_byte(out, ')');
}

/* javac names a lambda's body "lambda$METHOD$NUMBER". */
static bool put_lambda(struct buffer *out, struct slice name)
{
	size_t digits = slice_eat(&name, "lambda$") ? before_digits(name) : 0;

	if (digits < 2 || digits == name.size || name.text[digits - 1] != '$')
		return false;
	put_dotted(out, slice_to(name, digits - 1));
	buffer_add_text(out, ".lambda#");
	slice_print(out, slice_from(name, digits));
	return true;
}

static void put_method(struct buffer *out, const struct java_method_name *method)
{
	struct slice own_name = put_class(out, without_address(method->class_name));

	buffer_add_text(out, method->class_name.size ? "." : "");
	if (own_name.size && slice_is(method->name, "<clinit>")) {
		buffer_add_text(out, "static ");
		put_dotted(out, own_name);
	} else if (own_name.size && slice_is(method->name, "<init>")) {
		put_dotted(out, own_name);
	} else if (!put_lambda(out, method->name)) {
		put_dotted(out, method->name);
	}
	put_parameters(out, method->descriptor);
}

static void shorten(struct buffer *out, size_t start)
{
	if (out->size - start <= JAVA_MAX_NAME)
		return;
	out->size = start + JAVA_MAX_NAME - 3;
	while (out->size > start && (out->data[out->size] & 0xc0) == 0x80)
		out->size--;
	buffer_add_text(out, "...");
}

static bool is_jdk(const char *dotted)
{
	static const char *const packages[] = { "java.", "javax.", "jdk.", "sun.", "com.sun." };

	for (size_t i = 0; i < ARRAY_SIZE(packages); i++) {
		if (text_starts_with(dotted, packages[i]))
			return true;
	}
	return false;
}

struct frame_text java_frame(struct buffer *storage, const struct java_method_name *method)
{
	struct java_method_name bounded = {
		slice_to(method->class_name, JAVA_MAX_NAME), slice_to(method->name, JAVA_MAX_NAME),
		slice_to(method->descriptor, 16 * (size_t)JAVA_MAX_NAME)
	};

	storage->size = 0;
	put_dotted(storage, bounded.class_name);
	buffer_add_text(storage, bounded.class_name.size ? "." : "");
	put_dotted(storage, bounded.name);
	shorten(storage, 0);
	buffer_add_byte(storage, 0);

	size_t start = storage->size;
	put_method(storage, &bounded);
	shorten(storage, start);

	const char *raw = buffer_text(storage);
	return (struct frame_text){ .kind = is_jdk(raw) ? FRAME_LIBRARY : FRAME_MANAGED,
				    .name = raw + start,
				    .raw_name = raw };
}

void java_class_name(struct buffer *out, struct slice class_name)
{
	struct slice name = slice_to(class_name, JAVA_MAX_NAME), array = name;
	size_t start = out->size;

	if (!slice_starts(name, "[") || !put_type(out, &array, true))
		put_class(out, without_address(name));
	shorten(out, start);
}

void java_raw_class_name(struct buffer *out, struct slice class_name)
{
	size_t start = out->size;

	put_dotted(out, class_name);
	shorten(out, start);
}
