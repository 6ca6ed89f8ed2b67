#include "base/json.h"

#include "base/text.h"

#include <inttypes.h>

static void start_item(struct json *json, const char *key)
{
	if (json->depth && json->is_one_line)
		buffer_add_text(json->out, json->has_items ? ", " : "");
	else if (json->depth)
		buffer_printf(json->out, "%s\n%*s", json->has_items ? "," : "", 2 * json->depth,
			      "");
	json->has_items = true;
	if (key) {
		text_json(json->out, key);
		buffer_add_text(json->out, ": ");
	}
}

void json_open(struct json *json, const char *key, char bracket)
{
	start_item(json, key);
	buffer_add(json->out, &bracket, 1);
	json->depth++;
	json->has_items = false;
}

void json_close(struct json *json, char bracket)
{
	json->depth--;
	if (json->has_items && !json->is_one_line)
		buffer_printf(json->out, "\n%*s", 2 * json->depth, "");
	buffer_printf(json->out, "%c%s", bracket, json->depth ? "" : "\n");
	json->has_items = true;
}

void json_string(struct json *json, const char *key, const char *value)
{
	start_item(json, key);
	if (value)
		text_json(json->out, value);
	else
		buffer_add_text(json->out, "null");
}

void json_number(struct json *json, const char *key, uint64_t value)
{
	start_item(json, key);
	buffer_printf(json->out, "%" PRIu64, value);
}

void json_number_or_null(struct json *json, const char *key, uint64_t value)
{
	if (value)
		json_number(json, key, value);
	else
		json_null(json, key);
}

void json_real(struct json *json, const char *key, double value)
{
	start_item(json, key);
	buffer_printf(json->out, "%.9g", value);
}

void json_bool(struct json *json, const char *key, bool value)
{
	start_item(json, key);
	buffer_add_text(json->out, value ? "true" : "false");
}

void json_null(struct json *json, const char *key)
{
	json_string(json, key, NULL);
}
