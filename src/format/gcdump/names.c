#include "format/gcdump/names.h"

#include "base/text.h"
#include "format/gcdump/layout.h"
#include "runtime/dotnet/csharp.h"

/* As everywhere else, a type argument is shown without its namespace. */
static void add_identifier(struct buffer *out, struct slice identifier, bool is_argument)
{
	SCOPED(mem_drop) char *text = mem_strndup(identifier.text, identifier.size);
	SCOPED(buffer_deinit) struct buffer name = { 0 };

	csharp_type(&name, text);
	struct slice whole = slice_of(buffer_text(&name));

	slice_print(out, is_argument ? slice_after_last(whole, '.') : whole);
}

/* Its recorder swaps the brackets of "<>c" and of "int[,]" along with those of generic types. */
char *gcdump_type_name(const char *stored)
{
	const char *end = strstr(stored, " (Bytes > ") ?: stored + strlen(stored);
	struct buffer out = { 0 };
	size_t depth = 0;

	for (const char *at = stored; at < end;) {
		size_t size = MIN(strcspn(at, "<>[],"), (size_t)(end - at));

		if (size) {
			add_identifier(&out, (struct slice){ at, size }, depth);
		} else if (text_starts_with(at, "[]c")) {
			buffer_add_text(&out, "<>");
			size = 2;
		} else if (text_starts_with(at, "<,")) {
			size = strspn(at + 1, ",") + 2;
			buffer_printf(&out, "[%.*s]", (int)size - 2, at + 1);
		} else {
			depth += (size_t)(*at == '<') - (depth && *at == '>');
			buffer_printf(&out, *at == ',' ? "%c " : "%c", *at);
			size = 1;
		}
		at += MIN(size, (size_t)(end - at));
	}
	return buffer_take(&out);
}

char *gcdump_root_name(const char *label, uint32_t depth, bool is_ours, enum heap_root_kind *kind)
{
	struct slice name = slice_of(label);

	if (!depth)
		return NULL;
	slice_eat(&name, "[");
	name = slice_to(name, name.size - (slice_last(name) == ']'));
	for (enum heap_root_kind group = 0; depth == 1 && group < HEAP_ROOT_KINDS; group++)
		if (slice_is(name, gcdump_root_groups[group])) {
			*kind = group;
			return NULL;
		}
	/* dotnet-gcdump puts the type of the field's value where its class would be expected. */
	if (slice_eat(&name, GCDUMP_STATIC_PREFIX) && !is_ours)
		name = slice_after_last(name, '.');
	if (!is_ours && slice_is(name, "finalizer Handles")) {
		*kind = HEAP_ROOT_FINALIZER;
		return NULL;
	}
	if (!is_ours && text_ends_with(label, " Handles]")) {
		*kind = HEAP_ROOT_HANDLE;
		name = slice_to(name, name.size - strlen(" Handles"));
	}
	return mem_strndup(name.text, name.size);
}
