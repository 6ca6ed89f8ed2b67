#include "model/statement.h"

#include "base/slice.h"
#include "base/text.h"

#include <ctype.h>
#include <strings.h>

struct scrubber {
	struct buffer *out;
	size_t start; /* of the statement in ->out */
	const char *at; /* NULL if the rest must be left out */
	bool needs_space;
	bool expects_value; /* the last token was an operator */
	bool lists_values; /* after VALUES or IN, up to the next word */
};

static bool is_in_word(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c == '$' || c & 0x80;
}

static const char *word_end(const char *at)
{
	while (is_in_word(*at))
		at++;
	return at;
}

static bool is_word(struct slice token, const char *word)
{
	return token.size == strlen(word) && !strncasecmp(token.text, word, token.size);
}

static void add_token(struct scrubber *s, struct slice token)
{
	if (s->needs_space && s->out->size > s->start)
		buffer_add_byte(s->out, ' ');
	slice_print(s->out, token);
	s->needs_space = s->expects_value = false;
}

static void keep_up_to(struct scrubber *s, const char *end)
{
	add_token(s, (struct slice){ s->at, (size_t)(end - s->at) });
	s->at = end;
}

/* Lists of different lengths become one statement. */
static void hide_up_to(struct scrubber *s, const char *end)
{
	if (text_ends_with(buffer_text(s->out) + s->start, "?,"))
		s->out->size--;
	else
		add_token(s, slice_of("?"));
	s->needs_space = s->expects_value = false;
	s->at = end;
}

/*
 * NULL if it does not end, or if that depends on whether a backslash escapes. Likewise if a word
 * follows at once: then its first quote was in a name or a comment, and its last begins a literal.
 */
static const char *quoted_end(const char *at)
{
	for (const char *end = at; (end = strchr(end + 1, *at)); end++) {
		if (end[-1] == '\\')
			return NULL;
		if (end[1] != *at)
			return is_in_word(end[1]) ? NULL : end + 1;
	}
	return NULL;
}

/* Some dialects nest comments, and some do not: the longer reading hides more. */
static const char *comment_end(const char *at)
{
	for (int depth = 0; *at;) {
		int change = text_starts_with(at, "/*") - text_starts_with(at, "*/");

		at += change ? 2 : 1;
		if (!(depth += change))
			return at;
	}
	return NULL;
}

/* PostgreSQL's $tag$text$tag$; or a parameter, such as $1. */
static void take_dollar(struct scrubber *s)
{
	const char *end = word_end(s->at + 1), *second = memchr(s->at + 1, '$', end - s->at - 1);

	if (!second) {
		keep_up_to(s, end);
		return;
	}
	size_t size = (size_t)(second + 1 - s->at);

	for (end = second + 1; (end = strchr(end, '$')) && strncmp(end, s->at, size) != 0;)
		end++;
	hide_up_to(s, end ? end + size : NULL);
}

/* In MySQL and SQLite, these may be strings. */
static void take_double_quoted(struct scrubber *s)
{
	const char *end = quoted_end(s->at);
	bool is_name = end && word_end(s->at + 1) == end - 1 &&
		       (*end == '.' || !(s->expects_value || s->lists_values));

	(is_name ? keep_up_to : hide_up_to)(s, end);
}

static void take_number(struct scrubber *s)
{
	const char *end = s->at;

	while (is_in_word(*end) || *end == '.' ||
	       ((*end == '-' || *end == '+') && tolower((unsigned char)end[-1]) == 'e'))
		end++;
	hide_up_to(s, end);
}

static void take_word(struct scrubber *s)
{
	const char *end = word_end(s->at);
	struct slice word = { s->at, (size_t)(end - s->at) };
	bool is_column = s->out->size > s->start && s->out->data[s->out->size - 1] == '.';

	/*
	 * Oracle's q'[text]' has other ends. Any other letter before a quote is part of a literal.
	 */
	if (*end == '\'' && (is_word(word, "q") || is_word(word, "nq"))) {
		hide_up_to(s, NULL);
	} else if (*end == '\'' && word.size == 1) {
		hide_up_to(s, quoted_end(end));
	} else {
		keep_up_to(s, end);
		s->lists_values = is_word(word, "values") || is_word(word, "in") ||
				  (s->lists_values && !is_word(word, "select") &&
				   !is_word(word, "returning") && !is_word(word, "and") &&
				   !is_word(word, "or") && !is_word(word, "order"));
		s->expects_value = is_word(word, "like") || is_word(word, "between");
		/* A password need not be quoted. */
		if (is_word(word, "identified") ||
		    (is_word(word, "password") && !is_column && *end == ' ' &&
		     (end[1] == '"' || end[1] == '`')))
			s->at = NULL;
	}
}

static void take_token(struct scrubber *s)
{
	const char *at = s->at;

	if (isspace((unsigned char)*at)) {
		s->at++;
		s->needs_space = true;
	} else if (text_starts_with(at, "--") || text_starts_with(at, "# ")) {
		s->at = strchrnul(at, '\n');
	} else if (text_starts_with(at, "/*")) {
		s->at = comment_end(at);
		s->needs_space = true;
	} else if (*at == '\'') {
		hide_up_to(s, quoted_end(at));
	} else if (*at == '"') {
		take_double_quoted(s);
	} else if (*at == '$') {
		take_dollar(s);
	} else if (isdigit((unsigned char)at[*at == '.'])) {
		take_number(s);
	} else if (is_in_word(*at)) {
		take_word(s);
	} else {
		keep_up_to(s, at + 1);
		s->expects_value = strchr("=<>|+", *at);
	}
}

void statement_scrub(struct buffer *out, const char *sql)
{
	struct scrubber s = { out, out->size, sql };

	while (s.at && *s.at && out->size - s.start < STATEMENT_MAX_SIZE)
		take_token(&s);
	out->size = MIN(out->size, s.start + STATEMENT_MAX_SIZE);
	if (!s.at || *s.at)
		buffer_add_text(out, " ...");
}
