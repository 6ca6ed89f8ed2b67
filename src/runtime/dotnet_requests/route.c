#include "runtime/dotnet_requests/route.h"

#include "base/mem.h"
#include "base/slice.h"

#include <ctype.h>

#define MAX_PATH_SIZE 2048
#define MAX_VALUES 32
#define MAX_FOLDER_SIZE 20
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

struct value {
	struct slice key, text;
	bool is_placed;
};

struct template
{
	struct slice path;
	struct value values[MAX_VALUES];
	size_t count;
	const struct value *owners[MAX_PATH_SIZE]; /* for each byte of the path; NULL if literal */
};

/* Clients choose the method's name too. */
static const char *known_method(const char *method)
{
	static const char *const known[] = { "GET",  "POST",	"PUT",	   "DELETE", "PATCH",
					     "HEAD", "OPTIONS", "CONNECT", "TRACE",  "QUERY" };

	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (!strcasecmp(method, known[i]))
			return known[i];
	return "OTHER";
}

static bool is_plain(struct slice text)
{
	for (size_t i = 0; i < text.size; i++)
		if (!isalnum((unsigned char)text.text[i]) && !strchr("-_.:~$@()", text.text[i]))
			return false;
	return true;
}

/* Read "[key, value],[key, value]". Fails if it is not that, as when a value has brackets. */
static bool read_values(struct template *t, const char *text)
{
	for (const char *end; *text; text = end + strspn(end, "]") + (end[1] == ',')) {
		const char *comma = strstr(text, ", ");

		end = strstr(text, "],[") ?: text + strlen(text) - 1;
		if (*text != '[' || *end != ']' || !comma || comma > end || t->count == MAX_VALUES)
			return false;
		t->values[t->count] = (struct value){ { text + 1, (size_t)(comma - text - 1) },
						      { comma + 2, (size_t)(end - comma - 2) } };
		if (!is_plain(t->values[t->count++].key))
			return false;
	}
	return true;
}

static bool has_key(const struct template *t, const char *key)
{
	for (size_t i = 0; i < t->count; i++)
		if (slice_is(t->values[i].key, key))
			return true;
	return false;
}

/* The names of MVC's controllers and actions, and of Razor's pages, tell routes apart. */
static bool names_code(const struct template *t, const struct value *value)
{
	bool is_action = has_key(t, "controller") && has_key(t, "action");

	if (slice_is(value->key, "page"))
		return slice_starts(value->text, "/");
	return is_action && (slice_is(value->key, "controller") || slice_is(value->key, "action") ||
			     slice_is(value->key, "area"));
}

static bool fits_at(const struct template *t, const struct value *value, size_t at, bool is_whole)
{
	size_t end = at + value->text.size;

	if (is_whole && (!at || t->path.text[at - 1] != '/' ||
			 (end < t->path.size && t->path.text[end] != '/')))
		return false;
	for (size_t i = at; i < end; i++)
		if (t->owners[i] || t->path.text[i] != value->text.text[i - at])
			return false;
	return true;
}

/* From the right, since values mostly follow the literals that they may equal. */
static void place_values(struct template *t, bool is_whole)
{
	for (struct value *value = t->values + t->count; value-- > t->values;) {
		size_t size = value->text.size;

		if (!size || size > t->path.size || names_code(t, value))
			continue;
		for (size_t at = t->path.size - size + 1; !value->is_placed && at--;) {
			value->is_placed = fits_at(t, value, at, is_whole);
			for (size_t i = 0; value->is_placed && i < size; i++)
				t->owners[at + i] = value;
		}
	}
}

/* Routing ignores letter case, and a closing slash. */
static bool print_template(struct buffer *out, const struct template *t)
{
	for (size_t i = 0; i < t->path.size; i++) {
		const struct value *owner = t->owners[i];
		char c = t->path.text[i];

		if (owner && (!i || t->owners[i - 1] != owner))
			buffer_printf(out, "{%.*s}", (int)owner->key.size, owner->key.text);
		else if (!owner && c != '/' && !(c & 0x80) && !is_plain((struct slice){ &c, 1 }))
			return false;
		else if (!owner && (c != '/' || !i || i + 1 < t->path.size))
			buffer_add_byte(out, (uint8_t)tolower((unsigned char)c));
	}
	return true;
}

char *route_of_endpoint(const char *method, const char *path, const char *values)
{
	struct template t = { slice_of(*path ? path : "/") };
	SCOPED(buffer_deinit) struct buffer out = { 0 };

	if (t.path.size > MAX_PATH_SIZE || !read_values(&t, values))
		return route_of_path(method, path);
	place_values(&t, true);
	place_values(&t, false);
	buffer_printf(&out, "%s ", known_method(method));
	return print_template(&out, &t) ? buffer_take(&out) : route_of_path(method, path);
}

char *route_of_path(const char *method, const char *path)
{
	path += *path == '/';
	size_t size = strspn(path, LETTERS);

	if (size > MAX_FOLDER_SIZE || (path[size] && path[size] != '/'))
		return mem_printf("%s /...", known_method(method));
	return mem_printf("%s /%.*s%s", known_method(method), (int)size, path,
			  path[size] ? "/..." : "");
}

char *route_of_unknown(const char *route)
{
	return mem_printf("%.*s [no route]", (int)strcspn(route, " "), route);
}
