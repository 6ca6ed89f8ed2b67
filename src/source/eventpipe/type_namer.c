#include "source/eventpipe/type_namer.h"

#include "base/text.h"
#include "runtime/clr/types.h"
#include "runtime/dotnet/csharp.h"
#include "runtime/dotnet/events.h"
#include "runtime/runtime_file.h"

#define MAX_TYPES 65536
#define MAX_NAME_SIZE 4096

struct type_namer {
	const struct target *target;
	const struct process_access *memory;
	type_visitor *visit;
	void *context;

	bool has_tried, is_readable;
	struct runtime_file file;
	struct clr_image image;
	struct coreclr clr;
	struct idmap types;
	struct buffer text;
};

struct type_namer *type_namer_create(const struct target *target,
				     const struct process_access *memory, type_visitor *visit,
				     void *context)
{
	struct type_namer *namer = NEW(struct type_namer);

	*namer = (struct type_namer){ target, memory, visit, context };
	return namer;
}

void type_namer_destroy(struct type_namer *namer)
{
	if (!namer)
		return;
	coreclr_deinit(&namer->clr);
	runtime_file_deinit(&namer->file);
	idmap_deinit(&namer->types);
	buffer_deinit(&namer->text);
	free(namer);
}

static bool open_runtime(struct type_namer *namer)
{
	struct process process = { (struct target *)namer->target,
				   runtime_identify(namer->target, true) };

	if (!process.runtime.open_clr || !runtime_file_init(&namer->file, &process))
		return false;
	namer->image = (struct clr_image){ namer->memory, namer->memory, namer->file.file,
					   namer->file.path, namer->file.bias };
	namer->image.wants_only_types = true;
	return !error_ignore(coreclr_init(&namer->clr, &namer->image,
					  (unsigned)strtoul(process.runtime.version, NULL, 10)));
}

static void name_type(struct type_namer *namer, uint64_t address)
{
	SCOPED(buffer_deinit) struct buffer name = { 0 };
	struct coreclr_type type;

	if (!namer->has_tried)
		namer->is_readable = open_runtime(namer);
	namer->has_tried = true;
	/* The address of a type that can be unloaded may be another's later. */
	if (!namer->is_readable || !coreclr_type_read(&namer->clr, address, &type) ||
	    type.is_collectible)
		return;
	coreclr_spell_type(&namer->clr, address, &name);
	/* The signature has a generic type's arguments itself. */
	name.size = strcspn(buffer_text(&name), "[");
	if (!type.is_array && name.size <= MAX_NAME_SIZE)
		namer->visit(namer->context, address, buffer_text(&name));
}

void type_namer_rest(struct type_namer *namer)
{
	if (!namer || !namer->is_readable)
		return;
	coreclr_deinit(&namer->clr);
	memset(&namer->clr.modules, 0, sizeof(namer->clr.modules));
	namer->clr.metadata_size = 0;
}

void type_namer_take(struct type_namer *namer, const struct event *event)
{
	struct cursor c = cursor_over(event->payload, event->payload_size);
	uint32_t role = event->schema->role;

	cursor_bytes(&c, 32); /* ids, start, size, token */
	if (!namer || (role != DOTNET_METHOD_LOADED && role != DOTNET_METHOD_PRESENT) ||
	    !(cursor_u32(&c) & DOTNET_METHOD_IS_DYNAMIC))
		return;
	cursor_utf16z(&c); /* its class */
	/* Every process has these, and their parameters explain nothing. */
	if (text_starts_with(text_read_utf16z(&c, &namer->text), "IL_STUB_"))
		return;
	for (const char *at = text_read_utf16z(&c, &namer->text);
	     (at = strstr(at, CSHARP_TYPE_ADDRESS));) {
		at += strlen(CSHARP_TYPE_ADDRESS);
		uint64_t address = strtoull(at, NULL, 16);
		size_t known = namer->types.keys.count;

		if (known < MAX_TYPES && idmap_intern(&namer->types, address) == known)
			name_type(namer, address);
	}
}
