/* json.h: write indented JSON into a buffer. A key is NULL inside an array and at the top. */
#pragma once

#include "base/buffer.h"

struct json {
	struct buffer *out;
	int depth;
	bool has_items; /* in the innermost open object or array */
	bool is_one_line;
};

/** Open an object or array; @bracket is '{' or '['. */
void json_open(struct json *json, const char *key, char bracket);

/** Close it; @bracket is '}' or ']'. */
void json_close(struct json *json, char bracket);

/** A NULL @value is written as null. */
void json_string(struct json *json, const char *key, const char *value);
void json_number(struct json *json, const char *key, uint64_t value);
void json_number_or_null(struct json *json, const char *key, uint64_t value); /* null for 0 */
void json_real(struct json *json, const char *key, double value);
void json_bool(struct json *json, const char *key, bool value);
void json_null(struct json *json, const char *key);
