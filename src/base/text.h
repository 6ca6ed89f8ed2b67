/* text.h: converting, cleaning and escaping text that came from a trace or a process. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

/** Append @text as UTF-8. An unpaired surrogate or a zero unit becomes U+FFFD. */
void text_from_utf16(struct buffer *out, struct utf16 text);

/** Replace @out with the zero-ended UTF-16 string at @c, and return its buffer_text(). */
const char *text_read_utf16z(struct cursor *c, struct buffer *out);

/** Append @text, in UTF-8 or in the JVM's modified UTF-8, as the former. Zero becomes U+FFFD. */
void text_from_modified_utf8(struct buffer *out, const char *text, size_t length);

/** Append @text as UTF-16 units, with the closing zero unit. */
void text_to_utf16z(struct buffer *out, const char *text);

/**
 * Append @length bytes as one line of valid UTF-8 that no terminal or XML parser acts on.
 * Control and direction-changing characters and bad bytes become U+FFFD; white space, a space.
 */
void text_clean(struct buffer *out, const char *text, size_t length);

/** text_clean() into a new heap string. */
char *text_clean_copy(const char *text);

/** Append @text as a quoted JSON string that is also safe inside an HTML script element. */
void text_json(struct buffer *out, const char *text);

/** Append @length bytes in quotes, with escapes that C and JSON share, and safe for a terminal. */
void text_quote(struct buffer *out, const char *text, size_t length);

/** text_quote() of what text_from_utf16() gives. */
void text_quote_utf16(struct buffer *out, struct utf16 text);

/** Append clean @text, escaped for XML and HTML content and attributes. */
void text_xml(struct buffer *out, const char *text);

/** The number of characters in the UTF-8 string @text. */
size_t text_characters(const char *text);

/** The number of bytes in the first @characters characters of @text. */
size_t text_prefix_size(const char *text, size_t characters);

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/** What follows the last slash of @path. */
const char *text_basename(const char *path);

/** Cut white space from both ends of @text, in place. */
char *text_trim(char *text);

/** In "key value" lines as /proc has them, the text after @key and its blanks; or NULL. */
const char *text_find_key(const char *lines, const char *key);

/** The number after @key in such lines, or @absent. */
uint64_t text_find_number(const char *lines, const char *key, int base, uint64_t absent);

/** The start of the line after @line, or the end of the string. */
const char *text_next_line(const char *line);
