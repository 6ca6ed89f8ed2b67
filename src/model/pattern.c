#include "model/pattern.h"

#include "base/mem.h"
#include "base/slice.h"
#include "base/text.h"

#include <ctype.h>

struct error *pattern_init(struct pattern *pattern, const char *text)
{
	size_t length = strlen(text);
	bool is_search = length > 2 && text[0] == '/' && text[length - 1] == '/';
	char problem[100];

	*pattern = (struct pattern){ text };
	if (!length)
		return error_create(ERROR_USAGE, "the name of a frame cannot be empty");
	if (!is_search && !text_starts_with(text, ".*"))
		return NULL;
	SCOPED(mem_drop)
	char *source = is_search ? mem_strndup(text + 1, length - 2) : mem_printf("^(%s)$", text);
	SCOPED(mem_drop) regex_t *regex = NEW(regex_t);
	int code = regcomp(regex, source, REG_EXTENDED | REG_NOSUB);

	if (!code) {
		pattern->regex = MOVE(regex);
		return NULL;
	}
	regerror(code, regex, problem, sizeof(problem));
	return error_create(ERROR_USAGE, "'%s' is no regular expression: %s", text, problem);
}

void pattern_deinit(struct pattern *pattern)
{
	if (pattern->regex)
		regfree(pattern->regex);
	free(pattern->regex);
}

/* async-profiler writes java/util/HashMap.get. */
static bool is_same(char a, char b)
{
	return (a == '/' ? '.' : a) == (b == '/' ? '.' : b);
}

static bool is_in_word(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c & 0x80;
}

static bool has_words(struct slice name, struct slice words)
{
	for (size_t at = 0, end = words.size; end <= name.size; at++, end++) {
		size_t same = 0;

		while (same < words.size && is_same(name.text[at + same], words.text[same]))
			same++;
		if (same == words.size &&
		    !(at && is_in_word(name.text[at - 1]) && is_in_word(name.text[at])) &&
		    !(end < name.size && is_in_word(name.text[end - 1]) &&
		      is_in_word(name.text[end])))
			return true;
	}
	return false;
}

static bool fits_stars(struct slice name, const char *text)
{
	const char *after_star = NULL;

	for (size_t at = 0, retry = 0; at < name.size;) {
		if (*text == '*') {
			after_star = ++text;
			retry = at;
		} else if (*text && is_same(*text, name.text[at])) {
			text++;
			at++;
		} else if (after_star) {
			text = after_star;
			at = ++retry;
		} else {
			return false;
		}
	}
	return !text[strspn(text, "*")];
}

/* A bracket after a space opens a remark, as in "Process 17 (nginx)". */
static struct slice without_parameters(struct slice name)
{
	size_t depth = 0;

	for (size_t i = name.size; i-- > 1 && slice_last(name) == ')';) {
		depth += name.text[i] == ')';
		if (name.text[i] == '(' && !--depth)
			return name.text[i - 1] == ' ' ? name : slice_to(name, i);
	}
	return name;
}

bool pattern_matches(const struct pattern *pattern, const char *name)
{
	struct slice whole = slice_of(name), stem = without_parameters(whole);

	if (pattern->regex)
		return !regexec(pattern->regex, name, 0, NULL, 0);
	if (strchr(pattern->text, '('))
		return has_words(whole, slice_of(pattern->text)) ||
		       fits_stars(whole, pattern->text) || fits_stars(stem, pattern->text);
	return has_words(stem, slice_of(pattern->text)) || fits_stars(stem, pattern->text);
}
