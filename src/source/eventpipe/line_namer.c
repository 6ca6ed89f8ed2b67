#include "source/eventpipe/line_namer.h"

#include "base/fd.h"
#include "base/text.h"
#include "base/wait.h"
#include "format/nettrace/rows.h"
#include "protocol/own_events.h"
#include "runtime/dotnet/events.h"
#include "runtime/dotnet/lines.h"
#include "runtime/dotnet/methods.h"
#include "source/eventpipe/type_namer.h"
#include "symbols/cpu.h"
#include "symbols/machine_code.h"
#include "target/access.h"
#include "target/mappings.h"
#include "target/memory.h"

#define MAX_ADDRESSES 1000000
#define MAX_METHODS 2000000
#define PAGE (4 * KIB)

/* The events that name code come through another session, which may lag. */
#define PATIENCE_NS (2 * NS_PER_S)

struct new_address {
	uint64_t address, seen_ns;
	bool is_leaf;
};

struct line_namer {
	const struct target *target;
	struct splice *splice;
	struct process_access access;
	int memory_fd;
	bool has_tried_memory;

	struct type_namer *types;
	struct dotnet_lines lines;
	struct code_map jitted; /* the code that has IL in a module */
	struct mappings mappings;
	bool has_new_modules, has_explained;

	struct idmap addresses, freed_pages, reused_pages;
	VEC(bool) has_line; /* by address */
	VEC(struct new_address) waiting;
	struct buffer payload;
};

static int open_file(void *context, const char *path)
{
	const struct line_namer *namer = context;

	return target_open_file(namer->target, path);
}

/* A launched command is opened late, since the descriptor reads nothing after an exec. */
static bool read_memory(void *context, uint64_t address, void *data, size_t size)
{
	struct line_namer *namer = context;

	if (!namer->has_tried_memory)
		namer->memory_fd = target_memory_open(namer->target);
	namer->has_tried_memory = true;
	return target_memory_read(namer->memory_fd, address, data, size) == size;
}

static void emit(struct line_namer *namer, enum own_event id)
{
	struct event_schema schema = own_event_schema(id);

	splice_event(namer->splice, &schema, 0, namer->payload.data, namer->payload.size);
}

static void emit_type(void *context, uint64_t type, const char *name)
{
	struct line_namer *namer = context;

	own_event_thread_name(&namer->payload, type, name);
	emit(namer, OWN_TYPE_NAME);
}

struct line_namer *line_namer_create(const struct target *target,
				     const struct symbol_options *options, struct splice *splice)
{
	struct line_namer *namer = NEW(struct line_namer);

	*namer = (struct line_namer){ target, splice, { read_memory, open_file, namer }, -1 };
	namer->lines.pdbs = (struct pdb_files){ &namer->access, options };
	namer->types = type_namer_create(target, &namer->access, emit_type, namer);
	return namer;
}

void line_namer_destroy(struct line_namer *namer)
{
	if (!namer)
		return;
	fd_close(&namer->memory_fd);
	type_namer_destroy(namer->types);
	dotnet_lines_deinit(&namer->lines);
	code_map_deinit(&namer->jitted);
	mappings_deinit(&namer->mappings);
	idmap_deinit(&namer->addresses);
	idmap_deinit(&namer->freed_pages);
	idmap_deinit(&namer->reused_pages);
	free(namer->has_line.items);
	free(namer->waiting.items);
	buffer_deinit(&namer->payload);
	free(namer);
}

static void set_line(struct line_namer *namer, uint64_t address, const struct frame_text *frame)
{
	bool *has_line = IDMAP_LOOKUP(&namer->addresses, &namer->has_line, address);
	bool is_known = frame->line || frame->build_id;

	if (!has_line || (!is_known && !*has_line))
		return;
	*has_line = is_known;
	own_event_line(&namer->payload, address, frame);
	emit(namer, OWN_LINE);
}

/* A Line event holds for the whole recording, so an address that has had two methods gets none. */
static void note_reuse(struct line_namer *namer, const struct code_range *code, bool is_jitted)
{
	uint64_t end = code->start + code->size;

	for (uint64_t page = code->start / PAGE; page <= end / PAGE; page++) {
		if (code->sighting == CODE_UNLOADED && is_jitted)
			idmap_intern(&namer->freed_pages, page);
		if (code->sighting != CODE_LOADED ||
		    idmap_find(&namer->freed_pages, page) == IDMAP_NONE ||
		    idmap_find(&namer->reused_pages, page) != IDMAP_NONE)
			continue;
		idmap_add(&namer->reused_pages, page);
		for (uint64_t offset = 0; offset < PAGE; offset++)
			set_line(namer, page * PAGE + offset, &(struct frame_text){ 0 });
	}
}

static void read_event(struct line_namer *namer, const struct event *event)
{
	struct code_range code = dotnet_code_of(event);

	type_namer_take(namer->types, event);
	namer->has_new_modules |= event->schema->role == DOTNET_MODULE;
	if (code.size > CODE_MAX_SIZE || namer->jitted.ranges.count >= MAX_METHODS)
		return;
	dotnet_lines_read(&namer->lines, event, &code);
	if (!code.size)
		return;
	bool is_jitted = il_maps_body(&namer->lines.maps, code.start, 0);

	note_reuse(namer, &code, is_jitted);
	if (is_jitted && code.sighting != CODE_UNLOADED)
		code_map_add(&namer->jitted,
			     (struct code_range){ code.start, 0, code.size, 0, CODE_PRESENT });
}

void line_namer_take_stack(struct line_namer *namer, struct cursor stack)
{
	while (namer && cursor_left(&stack) && namer->has_line.count < MAX_ADDRESSES) {
		bool is_leaf = !stack.pos;
		uint64_t address = cursor_u64(&stack);

		if (idmap_intern(&namer->addresses, address) < namer->has_line.count)
			continue;
		VEC_PUSH(&namer->has_line, false);
		VEC_PUSH(&namer->waiting, (struct new_address){ address, wait_now_ns(), is_leaf });
	}
}

static void take_stacks(struct line_namer *namer, const struct nettrace_block *block)
{
	struct cursor c = cursor_over(block->data, block->size);

	cursor_u32(&c); /* the first stack's id */
	for (size_t count = cursor_count(&c, 4); count--;)
		line_namer_take_stack(namer, cursor_sub(&c, cursor_u32(&c)));
}

void line_namer_take(struct line_namer *namer, const struct eventpipe_session *session,
		     const struct nettrace_block *block)
{
	if (namer && block->kind == NETTRACE_STACKS && session->slot == SESSION_MAIN)
		take_stacks(namer, block);
	if (!namer || block->kind != NETTRACE_EVENTS)
		return;
	for (struct nettrace_rows rows = nettrace_rows_begin(block); nettrace_rows_next(&rows);) {
		const struct nettrace_row *row = &rows.row;
		/*
		 * Two sessions may tell of one thread's methods; their events must not be paired.
		 */
		struct event event = { nettrace_metadata_find(&session->metadata, row->metadata_id),
				       0, row->tid * SESSION_SLOTS + session->slot, row->payload,
				       row->payload_size };

		if (event.schema && dotnet_role_names_code(event.schema->role))
			read_event(namer, &event);
	}
}

/* Fails if the code at @address is not known yet. */
static bool find_line(struct line_namer *namer, uint64_t address, struct frame_text *frame)
{
	const struct code_range *code = code_map_find_range(&namer->jitted, address, 0);

	if (code)
		return dotnet_lines_jitted(&namer->lines, code->start, 0, address, frame);
	size_t before = VEC_COUNT_UP_TO(&namer->mappings.list, start, address);
	const struct mapping *mapping = before ? &namer->mappings.list.items[before - 1] : NULL;

	if (!mapping || address >= mapping->end || !text_ends_with(mapping->path, ".dll"))
		return false;
	dotnet_lines_precompiled(&namer->lines, mapping->path, mapping->inode,
				 address - mapping->start + mapping->offset, frame);
	return true;
}

/*
 * A return address belongs to the call before it, and may already be in the next statement. A stack
 * does not say which of its addresses are such, so the code must.
 */
static bool name_address(struct line_namer *namer, const struct new_address *new)
{
	struct frame_text before = { 0 }, at = { 0 };
	uint8_t code[LONGEST_CALL + 1];

	if (idmap_find(&namer->reused_pages, new->address / PAGE) != IDMAP_NONE)
		return true;
	bool is_known = find_line(namer, new->address, &at);

	if (!find_line(namer, new->address - 1, &before) && !is_known)
		return false;
	if (at.line != before.line || at.offset != before.offset) {
		if (!read_memory(namer, new->address - LONGEST_CALL, code, sizeof(code))) {
			if (new->is_leaf)
				return true;
		} else if (!machine_ends_in_call(CPU_MACHINE, code)) {
			before = (struct frame_text){ 0 };
			find_line(namer, new->address, &before);
		}
	}
	set_line(namer, new->address, &before);
	return true;
}

/* A process that has ended has no mappings, and the last ones still hold. */
static void read_mappings(struct line_namer *namer)
{
	SCOPED(mappings_deinit) struct mappings mappings;

	namer->has_new_modules = false;
	if (mappings_read_code(&mappings, namer->target) && mappings.list.count)
		SWAP(mappings, namer->mappings);
}

void line_namer_flush(struct line_namer *namer)
{
	if (!namer || !namer->waiting.count)
		return;
	uint64_t now_ns = wait_now_ns();
	size_t kept = 0;

	if (namer->has_new_modules)
		read_mappings(namer);
	VEC_EACH (new, &namer->waiting)
		if (!name_address(namer, new) && now_ns - new->seen_ns < PATIENCE_NS)
			namer->waiting.items[kept++] = *new;
	namer->waiting.count = kept;
	if (namer->lines.pdbs.refusal && !namer->has_explained) {
		namer->has_explained = true;
		own_event_property(&namer->payload, OWN_KEY_CAVEAT, namer->lines.pdbs.refusal);
		emit(namer, OWN_PROPERTY);
	}
}
