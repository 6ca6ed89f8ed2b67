#include "runtime/mono/names.h"

#include <ctype.h>

#define SHARED_SUFFIX "_REF" /* T_REF stands for any class, in code that they share */

static const struct {
	const char *mono, *reflection;
} keywords[] = {
	{ "bool", "Boolean" },
	{ "char", "Char" },
	{ "sbyte", "SByte" },
	{ "byte", "Byte" },
	{ "int16", "Int16" },
	{ "uint16", "UInt16" },
	{ "int", "Int32" },
	{ "uint", "UInt32" },
	{ "long", "Int64" },
	{ "ulong", "UInt64" },
	{ "intptr", "IntPtr" },
	{ "uintptr", "UIntPtr" },
	{ "single", "Single" },
	{ "double", "Double" },
	{ "string", "String" },
	{ "object", "Object" },
	{ "typedbyref", "TypedReference" },
};

void mono_name_deinit(struct mono_name *name)
{
	buffer_deinit(&name->parts);
}

static bool is_word_character(char c)
{
	return isalnum((unsigned char)c) || (c & 0x80) || (c && strchr("_.`", c));
}

static void add_word(struct buffer *out, struct slice word)
{
	for (size_t i = 0; i < ARRAY_SIZE(keywords); i++) {
		if (slice_is(word, keywords[i].mono)) {
			buffer_printf(out, "System.%s", keywords[i].reflection);
			return;
		}
	}
	size_t stem = word.size - MIN(word.size, strlen(SHARED_SUFFIX));

	slice_print(out, stem && slice_is(slice_from(word, stem), SHARED_SUFFIX) ?
				 slice_to(word, stem) :
				 word);
}

/* A "<" after a name opens generic arguments; any other opens a name that the compiler made up. */
static void add_types(struct buffer *out, struct slice text, const char *brackets)
{
	uint64_t opens_arguments = 0; /* a stack of bits */

	for (bool follows_word = false; text.size;) {
		size_t size = 0;
		char c = *text.text;

		while (size < text.size && is_word_character(text.text[size]))
			size++;
		if (slice_eat(&text, ">c__async") || slice_eat(&text, ">c__Iterator")) {
			buffer_add_text(out, ">d__"); /* mcs's state machines as Roslyn's */
			opens_arguments >>= 1;
			continue;
		}
		if (size) {
			add_word(out, slice_to(text, size));
		} else if (c == '<') {
			opens_arguments = opens_arguments << 1 | follows_word;
			buffer_add_byte(out, follows_word ? (uint8_t)brackets[0] : '<');
		} else if (c == '>') {
			buffer_add_byte(out, opens_arguments & 1 ? (uint8_t)brackets[1] : '>');
			opens_arguments >>= 1;
		} else if (c != ' ') {
			buffer_add_byte(out, c == '/' ? '+' : (uint8_t)c);
		}
		follows_word = size;
		text = slice_from(text, MAX(size, 1));
	}
}

/* Precompiled code that all classes share goes by the bare "List`1". */
static void add_placeholders(struct buffer *out, struct slice type)
{
	size_t count = 0;

	for (size_t i = 1; i < type.size; i++)
		if (type.text[i - 1] == '`' && isdigit((unsigned char)type.text[i]))
			count += (size_t)(type.text[i] - '0');
	for (size_t i = 0; i < count; i++)
		buffer_printf(out, "%sSystem.__Canon%s", i ? "," : "[", i + 1 < count ? "" : "]");
}

/* mcs names a lambda "<Origin>m__N", or "<>m__N" in a class "<Origin>c__AnonStoreyN". */
static void add_type_and_name(struct buffer *out, struct slice type, struct slice name)
{
	struct slice inner = slice_after_last(type, '/'), origin = slice_to(name, 0);
	size_t close = slice_find_outer(name, '>'), inner_close = slice_find_outer(inner, '>');
	bool is_lambda = slice_starts(name, "<") && slice_starts(slice_from(name, close), ">m__");

	if (is_lambda)
		origin = slice_to(name, close);
	if (is_lambda && origin.size == 1 && inner.size < type.size && slice_starts(inner, "<") &&
	    slice_starts(slice_from(inner, inner_close), ">c__")) {
		origin = slice_to(inner, inner_close);
		type = slice_to(type, type.size - inner.size - 1);
	}
	add_types(out, type, "[]");
	if (slice_last(type) != '>')
		add_placeholders(out, type);
	buffer_add_byte(out, 0);
	if (is_lambda) {
		slice_print(out, origin);
		buffer_add_text(out, ">b__");
		slice_print(out, slice_from(name, close + strlen(">m__")));
	} else if (slice_last(name) == '>' && !slice_starts(name, "<")) {
		add_types(out, name, "<>");
	} else {
		slice_print(out, name);
	}
	buffer_add_byte(out, 0);
}

void mono_name_parse(struct mono_name *name, const char *text)
{
	struct buffer *parts = &name->parts;
	struct slice rest = slice_of(text), wrapper = slice_to(rest, 0);

	if (slice_eat(&rest, "(wrapper ")) {
		wrapper = slice_split(&rest, ')');
		slice_eat(&rest, " ");
	}
	struct slice type = slice_split(&rest, ':');
	const char *open = memmem(rest.text, rest.size, " (", 2);
	struct slice member = slice_to(rest, open ? (size_t)(open - rest.text) : rest.size);
	bool is_dynamic = slice_is(wrapper, "dynamic-method");

	parts->size = 0;
	slice_print(parts, slice_to(wrapper, is_dynamic ? 0 : wrapper.size));
	buffer_add_byte(parts, 0);
	add_type_and_name(parts, is_dynamic ? slice_of("dynamicClass") : type, member);
	add_types(parts, slice_from(rest, member.size), "<>");
	/* A dynamic method's name may have been cut to fit its slot. */
	if (!open || slice_last(rest) != ')')
		buffer_add_text(parts, open ? "...)" : "(...)");

	name->wrapper = buffer_text(parts);
	name->method.type = strchr(name->wrapper, 0) + 1;
	name->method.name = strchr(name->method.type, 0) + 1;
	name->method.signature = strchr(name->method.name, 0) + 1;
}
