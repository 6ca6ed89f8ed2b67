/* This undoes NativeAotNameMangler.cs of dotnet/runtime, and the names of Roslyn's
 * GeneratedNames.cs. */
#include "runtime/aot/mangled.h"

#include <ctype.h>

/* The types that go without assembly and namespace. */
static const struct {
	const char *symbol, *name;
} primitives[] = {
	{ "Bool", "Boolean" }, { "UInt8", "Byte" }, { "Int8", "SByte" }, { "UInt16" },
	{ "Int16" },	       { "UInt32" },	    { "Int32" },	 { "UInt64" },
	{ "Int64" },	       { "Char" },	    { "Double" },	 { "Single" },
	{ "UIntPtr" },	       { "IntPtr" },	    { "Object" },	 { "String" },
};

static size_t find(struct slice s, const char *text)
{
	const char *at = memmem(s.text, s.size, text, strlen(text));

	return at ? (size_t)(at - s.text) : s.size;
}

static bool eat_digits(struct slice *s)
{
	size_t size = s->size;

	while (s->size && isdigit((unsigned char)*s->text))
		*s = slice_from(*s, 1);
	return s->size < size;
}

static bool is_number(struct slice s)
{
	return eat_digits(&s) && !s.size;
}

/* Take "_12" from the front. */
static bool eat_number(struct slice *s)
{
	struct slice rest = *s;

	if (!slice_eat(&rest, "_") || !eat_digits(&rest))
		return false;
	*s = rest;
	return true;
}

/* Take "_12" from the end. */
static struct slice without_number(struct slice s)
{
	struct slice last = slice_after_last(s, '_');

	return is_number(last) && last.size + 1 < s.size ? slice_to(s, s.size - last.size - 1) : s;
}

static void put_assembly(struct buffer *out, struct slice s)
{
	if (slice_eat(&s, "S_P_"))
		buffer_add_text(out, "System.Private.");
	for (size_t i = 0; i < s.size; i++)
		buffer_add_byte(out, s.text[i] == '_' ? '.' : (uint8_t)s.text[i]);
}

/* Two underscores part generic arguments, and are in every name that a compiler makes up too. */
static bool starts_argument(struct slice before, struct slice after)
{
	if (slice_last(before) == '_' || !slice_eat(&after, "__"))
		return false;
	if (slice_starts(after, "__Array") || slice_starts(after, "__MDArray"))
		return true;
	struct slice word = slice_to(after, find(after, "_"));

	return word.size && isupper((unsigned char)*word.text) &&
	       !slice_starts(slice_from(before, before.size - 2), "_g") &&
	       !slice_starts(word, "DisplayClass") &&
	       !slice_starts(slice_from(after, word.size), "_d__");
}

/* Copy @s without its generic arguments, and return how many the last list has if it ends @s. */
static size_t drop_arguments(struct buffer *out, struct slice s)
{
	size_t depth = 0, count = 0;

	for (size_t i = 0; i < s.size; i++) {
		if (s.text[i] == '<') {
			count = depth++ ? count : 1;
		} else if (s.text[i] == '>') {
			depth -= depth > 0;
		} else if (!depth) {
			buffer_add_byte(out, (uint8_t)s.text[i]);
			count = 0;
		} else if (depth == 1) {
			count += starts_argument(slice_to(s, i), slice_from(s, i));
		}
	}
	return count;
}

static bool is_namespace_root(struct slice word)
{
	return slice_is(word, "System") || slice_is(word, "Microsoft") ||
	       slice_is(word, "Internal") || slice_is(word, "Interop");
}

static size_t program_prefix_size(struct slice type, const char *program)
{
	size_t size = strlen(program);

	for (size_t i = 0; i < size; i++)
		if (i >= type.size ||
		    type.text[i] != (isalnum((unsigned char)program[i]) ? program[i] : '_'))
			return 0;
	return size < type.size && type.text[size] == '_' ? size : 0;
}

/* Nothing marks where the assembly's name ends, but a namespace mostly starts as that does. */
static size_t assembly_size(struct slice type, const char *program)
{
	struct slice rest = type, first = slice_split(&rest, '_');
	size_t own = program_prefix_size(type, program);

	while (rest.size) {
		struct slice word = slice_split(&rest, '_');
		bool repeats = word.size == first.size && !memcmp(word.text, first.text, word.size);

		if ((repeats && rest.size) || (!own && is_namespace_root(word)))
			return (size_t)(word.text - type.text) - 1;
	}
	return own ?: first.size;
}

static void put_type(struct aot_spelling *spelling, struct slice type, const char *program)
{
	for (size_t i = 0; i < ARRAY_SIZE(primitives); i++) {
		struct slice rest = type;

		if (slice_eat(&rest, primitives[i].symbol) && !rest.size) {
			buffer_add_text(&spelling->module, "System.Private.CoreLib");
			buffer_printf(&spelling->type, "System.%s",
				      primitives[i].name ?: primitives[i].symbol);
			return;
		}
	}
	struct slice assembly = slice_to(type, assembly_size(type, program));
	struct slice rest = assembly.size < type.size ? slice_from(type, assembly.size + 1) : type;
	const char *separator = ".";

	put_assembly(&spelling->module, assembly);
	while (rest.size) {
		struct slice word = slice_split(&rest, '_');

		if (spelling->type.size)
			buffer_add_text(&spelling->type, is_number(word) ? "`" : separator);
		slice_print(&spelling->type, word);
		if (is_number(word) || slice_is(word, "Interop"))
			separator = "+";
	}
}

static bool is_interface(struct slice word)
{
	return word.size > 2 && word.text[0] == 'I' && isupper((unsigned char)word.text[1]);
}

/* "System_IDisposable_Dispose", where the compiler had dots. */
static bool put_explicit(struct buffer *out, struct slice name, const char *dot)
{
	struct slice rest = name, word = slice_split(&rest, '_');
	struct slice member = slice_after_last(name, '_');

	if (slice_is(word, "get") || slice_is(word, "set"))
		return false;
	while (rest.size && !is_interface(word))
		word = slice_split(&rest, '_');
	if (!rest.size || word.text == name.text || !member.size)
		return false;
	struct slice accessor = slice_after_last(slice_to(name, name.size - member.size - 1), '_');

	if (slice_is(accessor, "get") || slice_is(accessor, "set") || slice_is(accessor, "add") ||
	    slice_is(accessor, "remove"))
		member = slice_from(name, (size_t)(accessor.text - name.text));
	slice_print(out, word);
	buffer_add_text(out, dot);
	slice_print(out, member);
	return true;
}

/* In the name of a state machine, @dot is a dash. */
static void put_declared(struct buffer *out, struct slice name, const char *dot)
{
	if (slice_is(name, "_ctor") || slice_is(name, "_cctor")) {
		buffer_add_text(out, dot);
		slice_print(out, slice_from(name, 1));
	} else if (slice_is(name, "_Main_") || slice_is(name, "_Main__")) {
		buffer_add_text(out, "<Main>$");
	} else if (!put_explicit(out, name, dot)) {
		slice_print(out, name);
	}
}

static void put_member(struct buffer *out, struct slice name, const char *dot)
{
	size_t lambda = find(name, "_b__"), local = find(name, "_g__"), mark = MIN(lambda, local);

	if (mark == name.size || !slice_starts(name, "_")) {
		put_declared(out, without_number(name), dot); /* overloads are numbered */
		return;
	}
	struct slice rest = slice_from(name, mark + strlen("_b__"));

	buffer_add_byte(out, '<');
	put_declared(out, slice_from(slice_to(name, mark), 1), dot);
	buffer_add_text(out, mark == lambda ? ">b__" : ">g__");
	slice_print(out, mark == lambda ? rest : without_number(without_number(rest)));
	buffer_add_text(out, mark == lambda ? "" : "|0");
}

/* "<>c", "<>c__3`1" and "<>c__DisplayClass3_0", less the underscore that was taken already. */
static bool eat_closure(struct slice *s)
{
	struct slice rest = *s;

	if (!slice_eat(&rest, "_c__"))
		return false;
	slice_eat(&rest, "DisplayClass");
	if (eat_digits(&rest)) {
		while (eat_number(&rest))
			continue;
		slice_eat(&rest, "__");
	}
	*s = rest;
	return true;
}

/* A type such as "__DTString", less the underscore that was taken already. */
static bool eat_reserved_type(struct slice *s, struct slice *name_out)
{
	struct slice name = slice_to(*s, find(*s, "__")), rest = slice_from(*s, name.size + 2);

	if (name.size < 2 || *name.text != '_' || !isupper((unsigned char)name.text[1]) ||
	    find(slice_from(name, 1), "_") + 1 < name.size || !rest.size || slice_is(name, "_Main"))
		return false;
	*name_out = name;
	*s = rest;
	return true;
}

/* "ORIGIN_d__3__MEMBER"; that of a lambda or a local function has no number. */
static bool eat_state_machine(struct slice *s, struct slice *origin_out)
{
	for (size_t at = 1; (at += find(slice_from(*s, at), "_d_")) < s->size; at++) {
		struct slice rest = slice_from(*s, at + 2), numbered = slice_from(rest, 1);

		if (eat_number(&numbered))
			rest = numbered;
		eat_number(&rest); /* generic parameters */
		if (slice_eat(&rest, "__")) {
			*origin_out = slice_to(*s, at);
			*s = rest;
			return true;
		}
	}
	return false;
}

bool aot_unmangle(const char *symbol, const char *program, struct aot_spelling *spelling)
{
	SCOPED(buffer_deinit) struct buffer plain = { 0 };
	const char *unboxed = strstr(symbol, "__<unbox>");
	struct slice rest = slice_of(unboxed ? unboxed + strlen("__<unbox>") : symbol), origin;

	slice_eat(&rest, "unbox_");
	size_t arity = drop_arguments(&plain, rest);

	rest = slice_of(buffer_text(&plain));
	struct slice type = slice_to(rest, find(rest, "__"));

	rest = slice_from(rest, type.size + 2);
	if (!type.size || !rest.size)
		return false;
	aot_spelling_clear(spelling);
	/* What a compiler adds to an assembly is in no namespace. */
	if (slice_starts(rest, "Module___") ||
	    slice_starts(rest, "PrivateImplementationDetails___")) {
		put_assembly(&spelling->module, type);
		buffer_printf(&spelling->type, "<%.*s>", (int)find(rest, "_"), rest.text);
		rest = slice_from(rest, find(rest, "_") + strlen("___"));
	} else if (slice_starts(rest, "_f__") || slice_starts(rest, "_z__")) {
		struct slice name = slice_to(rest, 4 + find(slice_from(rest, 4), "__"));

		put_assembly(&spelling->module, type);
		buffer_add_text(&spelling->type, "<>");
		slice_print(&spelling->type, slice_from(without_number(name), 1));
		if (without_number(name).size < name.size) {
			buffer_add_byte(&spelling->type, '`');
			slice_print(&spelling->type, slice_after_last(name, '_'));
		}
		rest = slice_from(rest, name.size + 2);
	} else {
		put_type(spelling, type, program);
	}
	if (eat_reserved_type(&rest, &origin))
		buffer_printf(&spelling->type, "._%.*s", (int)origin.size, origin.text);
	if (eat_closure(&rest))
		buffer_add_text(&spelling->type, "+<>c");
	if (eat_state_machine(&rest, &origin)) {
		buffer_add_text(&spelling->type, "+<");
		put_member(&spelling->type, origin, "-");
		buffer_add_text(&spelling->type, ">d");
	}
	aot_spelling_add_arguments(spelling);
	put_member(&spelling->name, rest, ".");
	aot_spelling_add_arity(spelling, arity);
	buffer_add_text(&spelling->signature, "(...)");
	return spelling->name.size;
}
