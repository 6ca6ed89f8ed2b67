/* slice.h: a part of a string, borrowed. */
#pragma once

#include "base/buffer.h"

struct slice {
	const char *text;
	size_t size;
};

static inline struct slice slice_of(const char *text)
{
	return (struct slice){ text, strlen(text) };
}

static inline struct slice slice_to(struct slice s, size_t end)
{
	return (struct slice){ s.text, MIN(end, s.size) };
}

static inline struct slice slice_from(struct slice s, size_t start)
{
	start = MIN(start, s.size);
	return (struct slice){ s.text + start, s.size - start };
}

static inline bool slice_starts(struct slice s, const char *prefix)
{
	return s.size >= strlen(prefix) && !memcmp(s.text, prefix, strlen(prefix));
}

static inline bool slice_is(struct slice s, const char *text)
{
	return s.size == strlen(text) && slice_starts(s, text);
}

/** Remove @prefix if *@s starts with it, and say whether it did. */
static inline bool slice_eat(struct slice *s, const char *prefix)
{
	bool found = slice_starts(*s, prefix);

	if (found)
		*s = slice_from(*s, strlen(prefix));
	return found;
}

/** What follows the first @mark in @s; or nothing. */
static inline struct slice slice_after(struct slice s, const char *mark)
{
	const char *found = memmem(s.text, s.size, mark, strlen(mark));

	return slice_from(s, found ? (size_t)(found - s.text) + strlen(mark) : s.size);
}

/** The last character, or 0 if there is none. */
static inline int slice_last(struct slice s)
{
	return s.size ? s.text[s.size - 1] : 0;
}

static inline void slice_print(struct buffer *out, struct slice s)
{
	buffer_add(out, s.text, s.size);
}

/** The position of the first @wanted outside any <>, [] or (); or the size. */
static inline size_t slice_find_outer(struct slice s, char wanted)
{
	int depth = 0;

	for (size_t i = 0; i < s.size; i++) {
		char c = s.text[i];

		depth -= depth && (c == '>' || c == ']' || c == ')');
		if (c == wanted && !depth)
			return i;
		depth += c == '<' || c == '[' || c == '(';
	}
	return s.size;
}

/** Take what comes before the first outer @separator, leaving what follows it in *@s. */
static inline struct slice slice_split(struct slice *s, char separator)
{
	struct slice part = slice_to(*s, slice_find_outer(*s, separator));

	*s = slice_from(*s, part.size + 1);
	return part;
}

/** What follows the last outer @separator; all of @s if there is none. */
static inline struct slice slice_after_last(struct slice s, char separator)
{
	for (size_t at; (at = slice_find_outer(s, separator)) < s.size;)
		s = slice_from(s, at + 1);
	return s;
}
