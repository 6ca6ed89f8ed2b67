#include "source/eventpipe/aot_namer.h"

#include "base/fd.h"
#include "base/strtab.h"
#include "base/text.h"
#include "format/nettrace/rows.h"
#include "protocol/own_events.h"
#include "runtime/aot/names.h"
#include "runtime/dotnet/events.h"
#include "target/access.h"
#include "target/mappings.h"
#include "target/memory.h"

#define MAX_ADDRESSES 1000000

/* Where GCAllocationTick and AllocationSampled have the type's address. */
#define TICK_TYPE_OFFSET 18
#define SAMPLED_TYPE_OFFSET 6

/* As CoreCLR declares its rundown's events; see ClrEtwAll.man. */
#define METHOD_VERSION 1
#define METHOD_KEYWORDS 0x30
#define MODULE_VERSION 3
#define MODULE_KEYWORDS 0x8
#define LEVEL 4
#define PDB_WORDS 11 /* a GUID, an age and an empty path */

struct aot_namer {
	struct splice *splice;
	struct process_access access;
	struct binary *binary;
	struct aot_names *names;
	uint64_t bias; /* from link-time addresses to the process's */

	int memory_fd; /* or -1: only types that are made at run time need it */
	struct idmap addresses, methods, types;
	struct strtab modules;
	bool has_explained;
	struct buffer payload;
};

static int open_file(void *target, const char *path)
{
	return target_open_file(target, path);
}

/* It is the program, unless a native one has loaded it as a library. */
static bool find_binary(struct aot_namer *namer, const struct target *target,
			const struct symbol_options *options)
{
	SCOPED(mappings_deinit) struct mappings mappings;
	uint64_t address;

	if (!mappings_read(&mappings, target) || mappings_find(&mappings, "libcoreclr.so"))
		return false;
	VEC_EACH (mapping, &mappings.list) {
		if (!mapping->is_executable)
			continue;
		struct binary *binary = binary_open(mapping_open(target, mapping), mapping->path,
						    &namer->access, options);

		/* The first page may start before the code's segment; the last is inside it. */
		uint64_t last = mapping->end - mapping->start - 4 * KIB;

		if (binary && binary_address(binary, mapping->offset + last, &address) &&
		    (namer->names = aot_names_open(binary))) {
			namer->binary = binary;
			namer->bias = mapping->start + last - address;
			return true;
		}
		binary_close(binary);
	}
	return false;
}

static void emit_own(struct aot_namer *namer, enum own_event id)
{
	struct event_schema schema = own_event_schema(id);

	splice_event(namer->splice, &schema, 0, namer->payload.data, namer->payload.size);
}

/* At once, for a recording that is killed; and again at the end, where TraceEvent looks. */
static void emit_rundown(struct aot_namer *namer, bool is_method)
{
	struct event_schema schema = {
		.provider = DOTNET_RUNDOWN_PROVIDER,
		.name = "",
		.id = is_method ? RUNDOWN_METHOD_START : RUNDOWN_MODULE_START,
		.version = is_method ? METHOD_VERSION : MODULE_VERSION,
		.level = LEVEL,
		.keywords = is_method ? METHOD_KEYWORDS : MODULE_KEYWORDS,
	};

	splice_event(namer->splice, &schema, 0, namer->payload.data, namer->payload.size);
	schema.id = is_method ? RUNDOWN_METHOD_END : RUNDOWN_MODULE_END;
	splice_keep(namer->splice, &schema, namer->payload.data, namer->payload.size);
}

/* An assembly; or with @build_id the program itself, as its runtime tells of it only at the end. */
static void emit_module(struct aot_namer *namer, uint64_t id, const char *path,
			const char *build_id)
{
	struct buffer *out = &namer->payload;

	out->size = 0;
	buffer_add_le(out, id, 8);
	buffer_add_le(out, build_id ? 0 : id, 8); /* assembly */
	buffer_add_le(out, build_id ? DOTNET_MODULE_IS_NATIVE : 0, 8);
	text_to_utf16z(out, build_id ? "" : path);
	text_to_utf16z(out, build_id ? path : "");
	for (int i = 0; i < 1 + 2 * PDB_WORDS; i++) /* the instance, and two PDBs */
		buffer_add_le(out, 0, 2);
	text_to_utf16z(out, build_id ?: "");
	emit_rundown(namer, false);
}

static uint64_t assembly_id(struct aot_namer *namer, const char *name)
{
	SCOPED(mem_drop) char *file = mem_printf("%s.dll", name);
	size_t known = strtab_count(&namer->modules);
	uint64_t id = strtab_intern(&namer->modules, file, strlen(file));

	if (id >= known)
		emit_module(namer, id, file, NULL);
	return id;
}

static void emit_method(struct aot_namer *namer, uint64_t module,
			const struct dotnet_method_name *name, uint64_t start, uint64_t size)
{
	struct buffer *out = &namer->payload;

	out->size = 0;
	buffer_add_le(out, start, 8); /* its id */
	buffer_add_le(out, module, 8);
	buffer_add_le(out, start, 8);
	buffer_add_le(out, size, 4);
	buffer_add_le(out, 0, 4); /* token */
	buffer_add_le(out, DOTNET_METHOD_IS_COMPILED, 4);
	text_to_utf16z(out, name->type);
	text_to_utf16z(out, name->name);
	text_to_utf16z(out, name->signature);
	buffer_add_le(out, 0, 2); /* instance */
	emit_rundown(namer, true);
}

static void explain(struct aot_namer *namer)
{
	if (namer->has_explained)
		return;
	namer->has_explained = true;
	own_event_property(&namer->payload, OWN_KEY_UNNAMED,
			   aot_names_unnamed_reason(namer->names));
	emit_own(namer, OWN_PROPERTY);
}

static void name_address(struct aot_namer *namer, uint64_t address, bool is_return)
{
	uint64_t place = address - namer->bias - is_return;
	struct aot_method method;
	struct frame_text frame = { 0 };

	if (!aot_names_method(namer->names, place, &method)) {
		explain(namer);
		return;
	}
	if (idmap_find(&namer->methods, method.code.start) == IDMAP_NONE) {
		uint64_t module = assembly_id(namer, method.module);

		idmap_add(&namer->methods, method.code.start);
		/* With no code: it is there to give its state machine parameters. */
		if (method.origin.name)
			emit_method(namer, module, &method.origin, 0, 0);
		emit_method(namer, module, &method.name, method.code.start + namer->bias,
			    method.code.end - method.code.start);
	}
	if (binary_line(namer->binary, place, &frame.file, &frame.line)) {
		own_event_line(&namer->payload, address, &frame);
		emit_own(namer, OWN_LINE);
	}
}

struct aot_namer *aot_namer_create(const struct target *target,
				   const struct symbol_options *options, struct splice *splice)
{
	SCOPED(mem_drop) struct aot_namer *namer = NEW(struct aot_namer);

	namer->splice = splice;
	namer->access = (struct process_access){ .open = open_file, .context = (void *)target };
	if (!target || !find_binary(namer, target, options))
		return NULL;
	namer->memory_fd = target_memory_open(target);
	if (!splice)
		return MOVE(namer);
	binary_symbols(namer->binary); /* its debug file can be reached only while it lives */
	emit_module(namer, namer->bias + binary_file(namer->binary)->base,
		    binary_path(namer->binary), binary_build_id(namer->binary));
	return MOVE(namer);
}

void aot_namer_destroy(struct aot_namer *namer)
{
	if (!namer)
		return;
	aot_names_close(namer->names);
	binary_close(namer->binary);
	idmap_deinit(&namer->addresses);
	idmap_deinit(&namer->methods);
	idmap_deinit(&namer->types);
	fd_close(&namer->memory_fd);
	strtab_deinit(&namer->modules);
	buffer_deinit(&namer->payload);
	free(namer);
}

const struct buffer *aot_namer_name_type(struct aot_namer *namer, const struct event *event)
{
	uint32_t role = event->schema->role;

	if (!namer || (role != DOTNET_ALLOCATION && role != DOTNET_ALLOCATION_SAMPLED))
		return NULL;
	struct cursor c = cursor_over(event->payload, event->payload_size);

	cursor_bytes(&c, role == DOTNET_ALLOCATION ? TICK_TYPE_OFFSET : SAMPLED_TYPE_OFFSET);
	uint64_t type = cursor_u64(&c);
	size_t known = namer->types.keys.count;

	if (!type || known >= MAX_ADDRESSES || idmap_intern(&namer->types, type) < known)
		return NULL;
	struct process_access memory = target_memory_access(&namer->memory_fd);
	const char *name = aot_names_type(namer->names, &memory, namer->bias, type);

	if (name)
		own_event_thread_name(&namer->payload, type, name);
	return name ? &namer->payload : NULL;
}

void aot_namer_forget_types(struct aot_namer *namer)
{
	if (namer)
		idmap_deinit(&namer->types);
}

static void take_events(struct aot_namer *namer, const struct nettrace_metadata *metadata,
			const struct nettrace_block *block)
{
	for (struct nettrace_rows rows = nettrace_rows_begin(block); nettrace_rows_next(&rows);) {
		struct event event = { nettrace_metadata_find(metadata, rows.row.metadata_id), 0, 0,
				       rows.row.payload, rows.row.payload_size };

		if (event.schema && aot_namer_name_type(namer, &event))
			emit_own(namer, OWN_TYPE_NAME);
	}
}

void aot_namer_take_stack(struct aot_namer *namer, struct cursor stack)
{
	while (namer && cursor_left(&stack) && namer->addresses.keys.count < MAX_ADDRESSES) {
		bool is_return = stack.pos;
		uint64_t address = cursor_u64(&stack);

		if (idmap_find(&namer->addresses, address) != IDMAP_NONE)
			continue;
		idmap_add(&namer->addresses, address);
		name_address(namer, address, is_return);
	}
}

static void take_stacks(struct aot_namer *namer, const struct nettrace_block *block)
{
	struct cursor c = cursor_over(block->data, block->size);

	cursor_u32(&c); /* the first stack's id */
	for (size_t count = cursor_count(&c, 4); count--;)
		aot_namer_take_stack(namer, cursor_sub(&c, cursor_u32(&c)));
}

void aot_namer_take(struct aot_namer *namer, const struct nettrace_metadata *metadata,
		    const struct nettrace_block *block)
{
	if (namer && block->kind == NETTRACE_STACKS)
		take_stacks(namer, block);
	if (namer && block->kind == NETTRACE_EVENTS)
		take_events(namer, metadata, block);
}
