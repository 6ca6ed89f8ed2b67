#include "runtime/dotnet/symbol_name.h"

#include "base/text.h"

#include <ctype.h>

/* Words of a perf map's signatures, and what the runtime's events have for them. */
static const struct {
	const char *word, *replacement;
} words[] = {
	{ "native uint", "unsigned int" }, { "native int", "int" },
	{ "uint8", "unsigned int8" },	   { "uint16", "unsigned int16" },
	{ "uint32", "unsigned int32" },	   { "uint64", "unsigned int64" },
	{ "valuetype", "value class" },	   { "typedref", "refany" },
};

void dotnet_symbol_deinit(struct dotnet_symbol *symbol)
{
	buffer_deinit(&symbol->plain);
	buffer_deinit(&symbol->parts);
}

/* A dynamic method's types are followed by their addresses, in comments. */
static struct slice without_comments(struct buffer *out, const char *text)
{
	out->size = 0;
	for (const char *start, *end;
	     (start = strstr(text, " /* ")) && (end = strstr(start + 3, "*/"));) {
		buffer_add(out, text, (size_t)(start - text));
		text = end + 2;
	}
	buffer_add_text(out, text);
	return slice_of(buffer_text(out));
}

static bool is_in_name(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c == '.' || c & 0x80;
}

static bool respell_word(struct buffer *out, struct slice *s)
{
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		struct slice rest = *s;

		if (slice_eat(&rest, words[i].word) && !(rest.size && is_in_name(*rest.text))) {
			buffer_add_text(out, words[i].replacement);
			*s = rest;
			return true;
		}
	}
	return false;
}

static void add_signature(struct buffer *out, struct slice s)
{
	for (char last = ' '; s.size;) {
		bool starts_type = strchr(" ,(<", last);
		char c = *s.text;

		if (starts_type && c == '[') {
			slice_split(&s, ']'); /* an assembly */
		} else if (slice_starts(s, " modreq(") || slice_starts(s, " modopt(")) {
			slice_split(&s, ')');
		} else if (starts_type && respell_word(out, &s)) {
			last = 't';
		} else {
			if (c != '\'' && !(c == ' ' && last == ','))
				buffer_add_byte(out, c == '/' ? '+' : (uint8_t)c);
			last = c;
			s = slice_from(s, 1);
		}
	}
}

/* A ReadyToRun map has generic arguments in angle brackets, which generated names start with. */
static void add_type(struct buffer *out, struct slice s)
{
	uint64_t are_arguments = 0; /* a bit for each open bracket */

	for (size_t i = 0; i < s.size; i++) {
		char c = s.text[i];

		if (c == '<') {
			are_arguments = are_arguments << 1 |
					(i && isalnum((unsigned char)s.text[i - 1]));
			c = are_arguments & 1 ? '[' : '<';
		} else if (c == '>') {
			c = are_arguments & 1 ? ']' : '>';
			are_arguments >>= 1;
		}
		if (c != ' ')
			buffer_add_byte(out, (uint8_t)c);
	}
}

/* Take the last word of *@s. */
static struct slice take_last_word(struct slice *s)
{
	struct slice word = slice_after_last(*s, ' ');

	s->size -= MIN(word.size + 1, s->size);
	return word;
}

/* End a string in @out, and return where the next starts. */
static size_t end_part(struct buffer *out)
{
	buffer_add_byte(out, 0);
	return out->size;
}

bool dotnet_symbol_parse(struct dotnet_symbol *symbol, const char *text, const char *file, bool raw)
{
	struct slice rest = without_comments(&symbol->plain, text), head = slice_split(&rest, ':');
	struct buffer *out = &symbol->parts;

	if (!slice_eat(&rest, ":"))
		return false;
	struct slice name = slice_to(rest, slice_find_outer(rest, '('));
	struct slice parameters = slice_from(rest, name.size);
	struct slice type = take_last_word(&head), returned = head;
	struct slice module = take_last_word(&returned);

	/* What follows them is the tier. */
	parameters = slice_to(parameters, slice_find_outer(parameters, ')') + 1);
	if (slice_last(parameters) != ')')
		return false;
	if (slice_last(module) == ']' && slice_eat(&module, "[")) {
		module.size--;
	} else if (text_ends_with(file, ".dll") || text_ends_with(file, ".exe")) {
		module = slice_to(slice_of(file), strlen(file) - strlen(".dll"));
		returned = head;
	} else {
		return false;
	}

	out->size = 0;
	slice_print(out, module);
	size_t type_at = end_part(out);
	(raw ? slice_print : add_type)(out, type);
	size_t name_at = end_part(out);
	slice_print(out, name);
	size_t signature_at = end_part(out);
	if (raw) {
		slice_print(out, parameters);
	} else {
		add_signature(out, returned); /* it may be all that shows a method to be generic */
		add_signature(out, parameters);
	}
	symbol->module = buffer_text(out);
	symbol->method = (struct dotnet_method_name){ out->data + type_at, out->data + name_at,
						      out->data + signature_at };
	return true;
}
