/*
 * A type comes in reflection's spelling, Outer`1+Inner[System.Int32], and a signature in IL's,
 * "void  (class List`1<int32>,!0&)". The names that the compiler makes up are those of Roslyn's
 * GeneratedNames.cs.
 */
#include "runtime/dotnet/csharp.h"

#include <ctype.h>
#include <stdio.h>

#define MAX_NESTING 24
#define MAX_HALF (CSHARP_MAX_NAME / 2 - sizeof("..."))

struct printer {
	struct buffer *out;
	size_t limit; /* of out->size */
	int depth;
	bool dashes_are_dots; /* as in the name of a state machine */
	bool names_closures; /* they are objects here, and not the home of a lambda */
	struct slice type_arguments; /* of the method's own type, for !0 */
	size_t method_arity; /* for !!0 */
};

static const struct {
	const char *reflection, *il, *csharp;
} keywords[] = {
	{ "System.Boolean", "bool", "bool" },
	{ "System.Char", "wchar", "char" },
	{ "System.SByte", "int8", "sbyte" },
	{ "System.Byte", "unsigned int8", "byte" },
	{ "System.Int16", "int16", "short" },
	{ "System.UInt16", "unsigned int16", "ushort" },
	{ "System.Int32", "int32", "int" },
	{ "System.UInt32", "unsigned int32", "uint" },
	{ "System.Int64", "int64", "long" },
	{ "System.UInt64", "unsigned int64", "ulong" },
	{ "System.IntPtr", "int", "nint" },
	{ "System.UIntPtr", "unsigned int", "nuint" },
	{ "System.Single", "float32", "float" },
	{ "System.Double", "float64", "double" },
	{ "System.Decimal", "System.Decimal", "decimal" },
	{ "System.String", "System.String", "string" },
	{ "System.Object", "System.Object", "object" },
	{ "System.TypedReference", "refany", "TypedReference" },
};

static void put_slice(struct printer *p, struct slice s)
{
	if (p->out->size >= p->limit)
		return;
	if (s.size < p->limit - p->out->size) {
		slice_print(p->out, s);
		return;
	}
	size_t size = p->limit - p->out->size;

	/* Cut between characters; the dots make up for the bytes that costs. */
	for (int back = 0; back < 3 && size && size < s.size && (s.text[size] & 0xc0) == 0x80;
	     back++)
		size--;
	slice_print(p->out, slice_to(s, size));
	buffer_add_text(p->out, "...");
}

static void put(struct printer *p, const char *text)
{
	put_slice(p, slice_of(text));
}

/* Every recursion passes through here, so a hostile name ends soon. */
static bool enter(struct printer *p)
{
	if (p->depth >= MAX_NESTING || p->out->size >= p->limit) {
		put(p, "...");
		return false;
	}
	p->depth++;
	return true;
}

static bool put_keyword(struct printer *p, struct slice s, bool is_il)
{
	for (size_t i = 0; i < ARRAY_SIZE(keywords); i++) {
		if (slice_is(s, is_il ? keywords[i].il : keywords[i].reflection)) {
			put(p, keywords[i].csharp);
			return true;
		}
	}
	return false;
}

const char *csharp_il_keyword(struct slice type)
{
	for (size_t i = 0; i < ARRAY_SIZE(keywords); i++)
		if (slice_is(type, keywords[i].reflection))
			return keywords[i].il;
	return slice_is(type, "System.Void") ? "void" : NULL;
}

static size_t number_at(struct slice s)
{
	size_t value = 0;

	for (size_t i = 0; i < MIN(s.size, 4) && isdigit((unsigned char)s.text[i]); i++)
		value = value * 10 + (size_t)(s.text[i] - '0');
	return value;
}

static size_t count_items(struct slice list)
{
	size_t count = 0;

	for (; list.size; count++)
		slice_split(&list, ',');
	return count;
}

/* T, or T1, T2... where there are several. */
static void put_placeholder(struct printer *p, const char *letter, size_t index, size_t count)
{
	put(p, letter);
	if (count > 1 || index) {
		char number[24];

		snprintf(number, sizeof(number), "%zu", index + 1);
		put(p, number);
	}
}

/* Split "<inner>rest", the shape of every generated name. */
static bool split_generated(struct slice s, struct slice *inner_out, struct slice *rest_out)
{
	size_t end = slice_find_outer(s, '>');

	if (!slice_starts(s, "<") || end == s.size)
		return false;
	*inner_out = slice_from(slice_to(s, end), 1);
	*rest_out = slice_from(s, end + 1);
	return true;
}

static bool is_state_machine(struct slice segment, struct slice *origin_out)
{
	struct slice rest;

	return split_generated(segment, origin_out, &rest) && origin_out->size &&
	       (slice_is(slice_split(&(struct slice){ rest.text, rest.size }, '`'), "d") ||
		slice_starts(rest, "d__"));
}

/* An explicit implementation keeps its interface's name and loses the namespace. */
static void put_plain_member(struct printer *p, struct slice name)
{
	char separator = p->dashes_are_dots && slice_find_outer(name, '.') == name.size ? '-' : '.';
	struct slice member = slice_after_last(name, separator);

	if (member.size + 1 < name.size) {
		struct slice interface =
			slice_after_last(slice_to(name, name.size - member.size - 1), separator);
		put_slice(p, slice_to(interface, slice_find_outer(interface, '<')));
		put(p, ".");
		name = member;
	}
	put_slice(p, name);
}

static void put_member(struct printer *p, struct slice name, struct slice class_name)
{
	struct slice inner, rest;

	if (!enter(p))
		return;
	if (slice_is(name, ".ctor") || slice_is(name, "-ctor")) {
		put_slice(p, class_name);
	} else if (slice_is(name, ".cctor") || slice_is(name, "-cctor")) {
		put(p, "static ");
		put_slice(p, class_name);
	} else if (!split_generated(name, &inner, &rest) || !inner.size) {
		put_plain_member(p, name);
	} else if (slice_eat(&rest, "b__")) {
		put_member(p, inner, class_name);
		put(p, ".lambda#");
		put_slice(p, slice_after_last(rest, '_'));
	} else if (slice_eat(&rest, "g__")) {
		put_member(p, inner, class_name);
		put(p, ".");
		put_slice(p, slice_split(&rest, '|'));
	} else {
		put_slice(p, !rest.size || slice_is(rest, "$") ? inner : name);
	}
	p->depth--;
}

/* One part of a nested type's name, less the compiler's decoration. */
static struct slice plain_segment(struct slice segment)
{
	struct slice inner, rest;

	segment = slice_split(&segment, '`');
	slice_eat(&segment, "<>f__");
	if (split_generated(segment, &inner, &rest) && slice_starts(rest, "F")) {
		const char *name = memmem(rest.text, rest.size, "__", 2); /* a file-local type */

		if (name)
			return slice_from(rest, (size_t)(name + 2 - rest.text));
	}
	return segment;
}

static void put_type(struct printer *p, struct slice type);

/* Print the @count arguments at the front of *@arguments, of which *@index came before. */
static void put_arguments(struct printer *p, struct slice *arguments, size_t count, size_t *index,
			  size_t total)
{
	for (size_t i = 0; i < count && arguments->size; i++, ++*index) {
		struct slice argument = slice_split(arguments, ',');

		put(p, i ? ", " : "<");
		if (slice_is(argument, "System.__Canon"))
			put_placeholder(p, "T", *index, total);
		else
			put_type(p, argument);
		if (i + 1 == count || !arguments->size)
			put(p, ">");
	}
}

/* Split a type into its name, its generic arguments, and array or pointer marks. */
static struct slice split_type(struct slice type, struct slice *arguments_out,
			       struct slice *suffix_out)
{
	struct slice name = slice_to(type, slice_find_outer(type, '['));
	struct slice rest = slice_from(type, name.size);

	*arguments_out = slice_to(rest, 0);
	if (rest.size > 1 && !strchr("],*", rest.text[1]))
		*arguments_out = slice_from(slice_split(&rest, ']'), 1);
	*suffix_out = rest;
	return name;
}

/* Returns the innermost class that the source names. */
static struct slice put_nested(struct printer *p, struct slice name, struct slice arguments,
			       bool is_qualified)
{
	size_t index = 0, total = count_items(arguments), start = p->out->size;
	struct slice class_name = slice_to(name, 0), origin;

	for (bool first = true; name.size; first = false) {
		struct slice segment = slice_split(&name, '+');
		struct slice simple = first ? slice_after_last(segment, '.') : segment;

		if (!first && slice_starts(segment, "<>c")) {
			put(p, p->names_closures && !name.size ? ".closure" : "");
			continue;
		}
		if (p->out->size > start)
			put(p, ".");
		if (is_state_machine(simple, &origin)) {
			p->dashes_are_dots = true;
			put_member(p, origin, class_name);
			p->dashes_are_dots = false;
			continue;
		}
		if (is_qualified)
			put_slice(p, slice_to(segment, segment.size - simple.size));
		class_name = plain_segment(simple);
		put_slice(p, class_name);
		put_arguments(p, &arguments,
			      number_at(slice_from(simple, slice_find_outer(simple, '`') + 1)),
			      &index, total);
	}
	return class_name;
}

static void put_type(struct printer *p, struct slice type)
{
	struct slice arguments, suffix, name = split_type(type, &arguments, &suffix);

	if (!enter(p))
		return;
	if (slice_is(name, "System.__Canon"))
		put(p, "T");
	else if (!put_keyword(p, name, false))
		put_nested(p, name, arguments, false);
	put_slice(p, suffix);
	p->depth--;
}

void csharp_type(struct buffer *out, const char *type)
{
	struct printer p = { .out = out, .limit = out->size + MAX_HALF, .names_closures = true };
	struct slice arguments, suffix, name = split_type(slice_of(type), &arguments, &suffix);

	if (!put_keyword(&p, name, false))
		put_nested(&p, name, arguments, true);
	put_slice(&p, suffix);
}

struct slice csharp_field(struct slice name)
{
	struct slice inner, rest;

	if (slice_is(name, "<>4__this"))
		return slice_of("this");
	return split_generated(name, &inner, &rest) && inner.size ? inner : name;
}

static void put_il_type(struct printer *p, struct slice type);

/* A local function gets the variables that it captures in a struct, as a hidden parameter. */
static bool is_captured_variables(struct slice type)
{
	slice_eat(&type, "value class ");
	return slice_last(type) == '&' &&
	       slice_starts(slice_after_last(type, '+'), "<>c__DisplayClass");
}

static void put_il_list(struct printer *p, struct slice list, const char *open, const char *close)
{
	put(p, open);
	for (const char *separator = ""; list.size && p->out->size < p->limit;) {
		struct slice type = slice_split(&list, ',');

		if (is_captured_variables(type))
			continue;
		put(p, separator);
		put_il_type(p, type);
		separator = ", ";
	}
	put(p, close);
}

static void put_type_variable(struct printer *p, size_t index)
{
	struct slice arguments = p->type_arguments, argument = slice_split(&arguments, ',');

	for (size_t i = 0; i < index && argument.size; i++)
		argument = slice_split(&arguments, ',');
	if (!argument.size || slice_is(argument, "System.__Canon"))
		put_placeholder(p, "T", index, count_items(p->type_arguments));
	else
		put_type(p, argument);
}

static void put_method_variable(struct printer *p, size_t index)
{
	put_placeholder(p, p->type_arguments.size ? "U" : "T", index, p->method_arity);
}

/* The position of the bracket that @s's last character closes; 0 if there is none. */
static size_t opening_bracket(struct slice s, char open)
{
	size_t i = s.size;

	for (int depth = 0; i--;) {
		depth += (s.text[i] == slice_last(s)) - (s.text[i] == open);
		if (!depth)
			return i;
	}
	return 0;
}

static void put_il_named(struct printer *p, struct slice type)
{
	size_t open = slice_last(type) == '>' ? opening_bracket(type, '<') : 0;
	struct slice name = open ? slice_to(type, open) : type;
	struct slice arguments = slice_from(slice_to(type, type.size - 1), open + 1);

	if (open && slice_is(name, "System.Nullable`1")) {
		put_il_list(p, arguments, "", "?");
	} else if (open && slice_starts(name, "System.ValueTuple`")) {
		put_il_list(p, arguments, "(", ")");
	} else {
		put_nested(p, name, slice_to(name, 0), false);
		if (open)
			put_il_list(p, arguments, "<", ">");
	}
}

static void put_il_type(struct printer *p, struct slice type)
{
	if (!enter(p))
		return;
	while (slice_eat(&type, "required_modifier ") || slice_eat(&type, "optional_modifier "))
		slice_split(&type, ' ');
	if (!slice_eat(&type, "class "))
		slice_eat(&type, "value class ");

	int last = slice_last(type);
	size_t suffix = last == ']' ? opening_bracket(type, '[') : last == '*' ? type.size - 1 : 0;
	if (last == '&') {
		put(p, "ref ");
		put_il_type(p, slice_to(type, type.size - 1));
	} else if (suffix) {
		put_il_type(p, slice_to(type, suffix));
		put_slice(p, slice_from(type, suffix));
	} else if (slice_eat(&type, "!!")) {
		put_method_variable(p, number_at(type));
	} else if (slice_eat(&type, "!")) {
		put_type_variable(p, number_at(type));
	} else if (slice_starts(type, "fnptr ") || slice_starts(type, "method ")) {
		put(p, "delegate*");
	} else if (slice_is(type, "...")) {
		put(p, "..."); /* not known */
	} else if (slice_starts(type, CSHARP_TYPE_ADDRESS)) {
		put(p, "?"); /* a dynamic method tells only the type's address */
	} else if (!put_keyword(p, type, true) && !put_keyword(p, type, false)) {
		put_il_named(p, type);
	}
	p->depth--;
}

static bool find_origin(const struct dotnet_method_name *method, struct slice *origin_out)
{
	struct slice arguments, suffix,
		name = split_type(slice_of(method->type), &arguments, &suffix);

	return !strcmp(method->name, "MoveNext") &&
	       is_state_machine(slice_after_last(name, '+'), origin_out);
}

bool csharp_state_machine_origin(struct buffer *out, const struct dotnet_method_name *method)
{
	struct slice origin;

	if (!find_origin(method, &origin))
		return false;
	for (size_t i = 0; i < origin.size; i++)
		buffer_add_byte(out, origin.text[i] == '-' ? '.' : (uint8_t)origin.text[i]);
	return true;
}

bool csharp_starts_state_machine(const struct dotnet_method_name *method)
{
	return !strcmp(method->name, "Start") &&
	       slice_starts(slice_of(method->type), "System.Runtime.CompilerServices.") &&
	       strstr(method->type, "MethodBuilder");
}

void csharp_stem(struct buffer *out, const struct dotnet_method_name *method)
{
	struct printer p = { .out = out, .limit = out->size + MAX_HALF };
	struct slice arguments, suffix,
		name = split_type(slice_of(method->type), &arguments, &suffix);
	struct slice origin;
	size_t start = out->size;

	if (slice_is(name, "dynamicClass"))
		name.size = 0;
	struct slice class_name = put_nested(&p, name, arguments, true);
	if (find_origin(method, &origin))
		return;
	put(&p, out->size > start ? "." : "");
	put_member(&p, slice_of(method->name), class_name);
}

void csharp_parameters(struct buffer *out, const struct dotnet_method_name *method)
{
	struct printer p = { .out = out, .limit = out->size + MAX_HALF };
	struct slice signature = slice_of(method->signature), suffix;

	split_type(slice_of(method->type), &p.type_arguments, &suffix);
	for (const char *at = signature.text; (at = strstr(at, "!!")); at += 2)
		p.method_arity = MAX(p.method_arity,
				     number_at((struct slice){ at + 2, strnlen(at + 2, 4) }) + 1);
	for (size_t i = 0; i < p.method_arity; i++) {
		put(&p, i ? ", " : "<");
		put_method_variable(&p, i);
	}
	put(&p, p.method_arity ? ">" : "");

	size_t open = slice_last(signature) == ')' ? opening_bracket(signature, '(') :
						     signature.size;
	struct slice list = slice_from(slice_to(signature, signature.size - 1), open);

	slice_eat(&list, "(");
	put_il_list(&p, list, "(", ")");
}
