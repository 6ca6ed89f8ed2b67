#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#define REPLACEMENT 0xfffd

static char *encode(char *at, uint32_t code)
{
	if (code < 0x80) {
		*at++ = (char)code;
		return at;
	}
	int more = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;

	*at++ = (char)(0xff80 >> more | code >> (6 * more));
	while (more--)
		*at++ = (char)(0x80 | (code >> (6 * more) & 0x3f));
	return at;
}

static void add_code(struct buffer *out, uint32_t code)
{
	char *end = encode(buffer_reserve(out, 4), code);

	out->size = (size_t)(end - out->data);
}

static bool is_surrogate(uint32_t code)
{
	return code >= 0xd800 && code <= 0xdfff;
}

/* Take one character from *@text. A byte that starts no valid sequence yields U+FFFD. */
static uint32_t decode(const char **text, const char *end)
{
	static const uint32_t smallest[] = { 0, 0x80, 0x800, 0x10000 };
	uint32_t code = (uint8_t)(*text)[0];

	++*text;
	if (code < 0x80)
		return code;
	int more = code >= 0xf8 ? 0 : code >= 0xf0 ? 3 : code >= 0xe0 ? 2 : code >= 0xc0;
	if (!more || end - *text < more)
		return REPLACEMENT;
	code &= 0x3fU >> more;
	for (int i = 0; i < more; i++) {
		if (((*text)[i] & 0xc0) != 0x80)
			return REPLACEMENT;
		code = code << 6 | ((*text)[i] & 0x3f);
	}
	if (code < smallest[more] || code > 0x10ffff || is_surrogate(code))
		return REPLACEMENT;
	*text += more;
	return code;
}

static uint32_t unit_at(struct utf16 text, size_t i)
{
	return text.data[2 * i] | (uint32_t)text.data[2 * i + 1] << 8;
}

/* Take the character at unit *@i. A zero or an unpaired surrogate yields U+FFFD. */
static uint32_t take_character(struct utf16 text, size_t *i)
{
	uint32_t code = unit_at(text, (*i)++);

	if ((code & 0xfc00) == 0xd800 && *i < text.units && (unit_at(text, *i) & 0xfc00) == 0xdc00)
		return 0x10000 + ((code & 0x3ff) << 10 | (unit_at(text, (*i)++) & 0x3ff));
	return !code || is_surrogate(code) ? REPLACEMENT : code;
}

/* Copy eight units as bytes, and say whether they were all plain. */
static ALWAYS_INLINE bool put_eight(char *at, const uint8_t *data)
{
	typedef int16_t units __attribute__((vector_size(16)));
	typedef int8_t bytes __attribute__((vector_size(8)));
	units wide;

	memcpy(&wide, data, sizeof(wide));
	bytes narrow = __builtin_convertvector(wide, bytes);

	memcpy(at, &narrow, sizeof(narrow));
	return !(uint64_t) __builtin_convertvector(
		(wide < ' ') | (wide > '~') | (wide == '"') | (wide == '\\'), bytes);
}

void text_from_utf16(struct buffer *out, struct utf16 text)
{
	char *at = buffer_reserve(out, 3 * text.units);

	for (size_t i = 0; i < text.units;) {
		if (i + 8 <= text.units && put_eight(at, text.data + 2 * i)) {
			at += 8;
			i += 8;
		} else if (LIKELY(unit_at(text, i) - 1 < 0x7f)) {
			*at++ = (char)unit_at(text, i++);
		} else {
			at = encode(at, take_character(text, &i));
		}
	}
	out->size = (size_t)(at - out->data);
}

const char *text_read_utf16z(struct cursor *c, struct buffer *out)
{
	out->size = 0;
	text_from_utf16(out, cursor_utf16z(c));
	return buffer_text(out);
}

/* It spells zero in two bytes, and a character beyond U+FFFF as two surrogates of three each. */
void text_from_modified_utf8(struct buffer *out, const char *text, size_t length)
{
	const uint8_t *at = (const uint8_t *)text;
	size_t start = 0;

	for (size_t i = 0; i < length; i++) {
		bool is_pair = at[i] == 0xed && length - i >= 6 && at[i + 1] >> 4 == 0xa &&
			       at[i + 3] == 0xed && at[i + 4] >> 4 == 0xb;
		bool is_long_zero = at[i] == 0xc0 && length - i >= 2 && at[i + 1] == 0x80;

		if (LIKELY(at[i] && !is_pair && !is_long_zero))
			continue;
		buffer_add(out, text + start, i - start);
		add_code(out,
			 is_pair ? 0x10000 + ((at[i + 1] & 0xfU) << 16 | (at[i + 2] & 0x3fU) << 10 |
					      (at[i + 4] & 0xfU) << 6 | (at[i + 5] & 0x3fU)) :
				   REPLACEMENT);
		i += is_pair ? 5 : is_long_zero;
		start = i + 1;
	}
	if (start < length)
		buffer_add(out, text + start, length - start);
}

void text_to_utf16z(struct buffer *out, const char *text)
{
	for (const char *end = text + strlen(text); text < end;) {
		uint32_t code = decode(&text, end);

		if (code >= 0x10000) {
			buffer_add_le(out, 0xd800 | (code - 0x10000) >> 10, 2);
			code = 0xdc00 | (code & 0x3ff);
		}
		buffer_add_le(out, code, 2);
	}
	buffer_add_le(out, 0, 2);
}

static bool is_harmful(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0) || /* C0 and C1 controls */
	       (code >= 0x2028 && code <= 0x202e) || /* line breaks, direction overrides */
	       (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff;
}

/* Append the printable ASCII that *@text begins with, up to any of three @stops. Returns whether
 * more follows. */
static ALWAYS_INLINE bool add_plain(struct buffer *out, const char **text, const char *end,
				    const char stops[3])
{
	const char *at = *text;

	while (at < end && (uint8_t)(*at - ' ') <= '~' - ' ' && *at != stops[0] &&
	       *at != stops[1] && *at != stops[2])
		at++;
	buffer_add(out, *text, (size_t)(at - *text));
	*text = at;
	return at < end;
}

void text_clean(struct buffer *out, const char *text, size_t length)
{
	for (const char *end = text + length; add_plain(out, &text, end, "\0\0");) {
		uint32_t code = decode(&text, end);

		if (code == '\t' || code == '\n' || code == '\r')
			code = ' ';
		add_code(out, is_harmful(code) ? REPLACEMENT : code);
	}
}

char *text_clean_copy(const char *text)
{
	struct buffer clean = { 0 };

	text_clean(&clean, text, strlen(text));
	return buffer_take(&clean);
}

void text_json(struct buffer *out, const char *text)
{
	buffer_add_byte(out, '"');
	for (const char *end = text + strlen(text); add_plain(out, &text, end, "\"\\<");) {
		uint32_t code = decode(&text, end);
		/* Only "</" and "<!" can end or derail a script element. */
		bool opens_markup = code == '<' && (*text == '/' || *text == '!');

		if (code == '"' || code == '\\')
			buffer_add_byte(out, '\\');
		if (opens_markup || is_harmful(code))
			buffer_printf(out, "\\u%04x", code);
		else
			add_code(out, code);
	}
	buffer_add_byte(out, '"');
}

/* It takes at most six bytes. */
static char *put_quoted(char *at, uint32_t code)
{
	static const char special[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
	const char *found = code && code < 0x80 ? strchr(special, (int)code) : NULL;

	if (!found)
		return is_harmful(code) ? at + sprintf(at, "\\u%04x", code) : encode(at, code);
	*at++ = '\\';
	*at++ = letters[found - special];
	return at;
}

static bool needs_care(uint32_t code)
{
	return code < ' ' || code > '~' || code == '"' || code == '\\';
}

void text_quote(struct buffer *out, const char *text, size_t length)
{
	char *at = buffer_reserve(out, 6 * length + 2);

	*at++ = '"';
	for (const char *end = text + length; text < end;) {
		if (UNLIKELY(needs_care((uint8_t)*text)))
			at = put_quoted(at, decode(&text, end));
		else
			*at++ = *text++;
	}
	*at++ = '"';
	out->size = (size_t)(at - out->data);
}

void text_quote_utf16(struct buffer *out, struct utf16 text)
{
	char *at = buffer_reserve(out, 6 * text.units + 2);

	*at++ = '"';
	for (size_t i = 0; i < text.units;) {
		if (i + 8 <= text.units && put_eight(at, text.data + 2 * i)) {
			at += 8;
			i += 8;
		} else if (needs_care(unit_at(text, i))) {
			at = put_quoted(at, take_character(text, &i));
		} else {
			*at++ = (char)unit_at(text, i++);
		}
	}
	*at++ = '"';
	out->size = (size_t)(at - out->data);
}

void text_xml(struct buffer *out, const char *text)
{
	for (const char *end = text + strlen(text); text < end;) {
		uint32_t code = decode(&text, end);

		if (code == '<')
			buffer_add_text(out, "&lt;");
		else if (code == '>')
			buffer_add_text(out, "&gt;");
		else if (code == '&' || code == '"' || code == '\'')
			buffer_printf(out, "&#%u;", code);
		else
			add_code(out, is_harmful(code) ? REPLACEMENT : code);
	}
}

size_t text_characters(const char *text)
{
	size_t count = 0;

	for (; *text; text++)
		count += (*text & 0xc0) != 0x80;
	return count;
}

size_t text_prefix_size(const char *text, size_t characters)
{
	size_t size = 0;

	for (; text[size]; size++)
		if ((text[size] & 0xc0) != 0x80 && !characters--)
			break;
	return size;
}

bool text_starts_with(const char *text, const char *prefix)
{
	while (*prefix && *text == *prefix) {
		text++;
		prefix++;
	}
	return !*prefix;
}

bool text_ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), suffix_length = strlen(suffix);

	return length >= suffix_length && !strcmp(text + length - suffix_length, suffix);
}

const char *text_basename(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

char *text_trim(char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	for (size_t length = strlen(text); length && isspace((unsigned char)text[length - 1]);)
		text[--length] = '\0';
	return text;
}

const char *text_find_key(const char *lines, const char *key)
{
	size_t length = strlen(key);

	for (const char *line = lines; *line; line = text_next_line(line))
		if (!strncmp(line, key, length) && isblank((unsigned char)line[length]))
			return line + length + strspn(line + length, " \t");
	return NULL;
}

uint64_t text_find_number(const char *lines, const char *key, int base, uint64_t absent)
{
	const char *value = text_find_key(lines, key);

	return value ? strtoull(value, NULL, base) : absent;
}

const char *text_next_line(const char *line)
{
	const char *end = strchrnul(line, '\n');

	return *end ? end + 1 : end;
}
