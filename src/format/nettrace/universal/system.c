#include "format/nettrace/universal/system.h"

#include "base/text.h"
#include "format/nettrace/universal/trace.h"
#include "model/value.h"
#include "protocol/own_events.h"
#include "runtime/dotnet/events.h"

/* Counted in pages, a mapping of up to 64 GiB fits in a code map. */
#define PAGE_BITS 12

void universal_system_deinit(struct universal_system *system)
{
	VEC_EACH (process, &system->processes) {
		code_map_deinit(&process->pages);
		code_map_deinit(&process->symbols);
		dotnet_methods_deinit(&process->methods);
		address_stacks_deinit(&process->stacks);
	}
	VEC_EACH (image, &system->images)
		code_map_deinit(&image->symbols);
	strtab_deinit(&system->strings);
	idmap_deinit(&system->pids);
	idmap_deinit(&system->mapping_ids);
	free(system->processes.items);
	free(system->images.items);
	free(system->mappings.items);
	free(system->symbols.items);
	frame_table_deinit(&system->own_frames);
	idmap_deinit(&system->own_addresses);
	id_list_deinit(&system->own_ids);
	buffer_deinit(&system->scratch);
}

struct universal_process *universal_system_process(struct universal_system *system, uint64_t pid)
{
	struct universal_process *process = IDMAP_ITEM(&system->pids, &system->processes, pid);

	process->pid = pid;
	return process;
}

static uint32_t intern(struct universal_system *system, struct slice text)
{
	return strtab_intern(&system->strings, text.text, text.size);
}

static uint32_t read_image(struct universal_system *system, struct cursor *c)
{
	uint64_t id = cursor_varint(c);
	const struct universal_image *image = IDMAP_ITEM(&system->mapping_ids, &system->images, id);

	return (uint32_t)(image - system->images.items);
}

static uint32_t read_module(struct universal_system *system, struct cursor *c)
{
	static const char deleted[] = " (deleted)";
	struct slice text = own_event_text(c);
	SCOPED(mem_drop) char *path = mem_strndup(text.text, text.size);
	struct slice name = slice_of(text_basename(path));

	/* The first is where .NET keeps the code that it compiles. */
	if (slice_starts(text, "/memfd:doublemapper") || slice_is(text, "//anon"))
		return 0;
	if (text_ends_with(name.text, deleted))
		name.size -= strlen(deleted);
	return intern(system, name);
}

static void code_changed(struct universal_process *process, uint64_t start, uint64_t size,
			 uint64_t time_ns)
{
	if (process->stacks.addresses.count)
		address_stacks_code_changed(&process->stacks, start, size, time_ns);
}

static void read_mapping(struct universal_system *system, struct universal_process *process,
			 const struct event *event, struct cursor c)
{
	struct universal_mapping mapping;

	mapping.image = read_image(system, &c);
	/* The specification has this field; neither one-collect nor TraceEvent does. */
	if (event_schema_has_field(event->schema, "ProcessId"))
		cursor_varint(&c);
	mapping.start = cursor_varint(&c);
	mapping.end = cursor_varint(&c);
	mapping.file_offset = cursor_varint(&c);
	uint32_t module = read_module(system, &c);
	if (c.problem || mapping.end <= mapping.start)
		return;

	uint64_t first = mapping.start >> PAGE_BITS;
	uint64_t pages = ((mapping.end - 1) >> PAGE_BITS) - first + 1;
	system->images.items[mapping.image].module = module;
	code_map_add(&process->pages,
		     (struct code_range){ first, event->time_ns,
					  (uint32_t)MIN(pages, CODE_MAX_SIZE),
					  (uint32_t)system->mappings.count, CODE_PRESENT });
	VEC_PUSH(&system->mappings, mapping);
	code_changed(process, mapping.start, MIN(mapping.end - mapping.start, CODE_MAX_SIZE),
		     event->time_ns);
}

static void read_symbol(struct universal_system *system, struct universal_process *process,
			const struct event *event, struct cursor c)
{
	cursor_varint(&c); /* its id */
	uint32_t image = read_image(system, &c);
	uint64_t start = cursor_varint(&c), end = cursor_varint(&c);
	uint32_t name = intern(system, own_event_text(&c));

	/* Without privilege kallsyms has only zeroes, which gives a symbol all of memory. */
	if (c.problem || !name || end < start || end - start > CODE_MAX_SIZE)
		return;
	struct code_range range = { start, event->time_ns, (uint32_t)MAX(end - start, 1),
				    (uint32_t)system->symbols.count, CODE_PRESENT };

	code_map_add(&process->symbols, range);
	code_map_add(&system->images.items[image].symbols, range);
	VEC_PUSH(&system->symbols, (struct universal_symbol){ name, image });
	code_changed(process, start, range.size + 1, event->time_ns);
}

static void read_own_frame(struct universal_system *system, struct cursor c)
{
	struct frame_text frame;
	uint64_t address = own_event_read_frame(&c, &system->scratch, &frame);

	if (address)
		*IDMAP_ITEM(&system->own_addresses, &system->own_ids, address) =
			frame_table_intern(&system->own_frames, &frame);
}

void universal_system_read(struct universal_system *system, struct universal_process *process,
			   const struct event *event)
{
	struct cursor c = cursor_over(event->payload, event->payload_size);
	uint32_t role = event->schema->role;

	if (role == UNIVERSAL_PROCESS) {
		cursor_varint(&c); /* its id in its own namespace */
		process->name = intern(system, own_event_text(&c));
	} else if (role == UNIVERSAL_MAPPING) {
		read_mapping(system, process, event, c);
	} else if (role == UNIVERSAL_OWN_FRAME) {
		read_own_frame(system, c);
	} else if (role == UNIVERSAL_SYMBOL && !system->own_ids.count) {
		read_symbol(system, process, event, c);
	} else if (dotnet_role_names_code(role)) {
		struct code_range code = dotnet_methods_read(&process->methods, event);

		if (code.size && code.sighting != CODE_PRESENT)
			code_changed(process, code.start, code.size, event->time_ns);
	}
}

const struct universal_mapping *universal_system_mapping(const struct universal_system *system,
							 struct universal_process *process,
							 uint64_t address, uint64_t time_ns)
{
	uint32_t index = code_map_find(&process->pages, address >> PAGE_BITS, time_ns);

	if (index == CODE_NONE)
		return NULL;
	const struct universal_mapping *mapping = &system->mappings.items[index];

	return address >= mapping->start && address <= mapping->end ? mapping : NULL;
}

/* A symbol's end is its last byte if it came from kallsyms, and the next if from a perf map. */
static uint32_t find_symbol(struct code_map *symbols, uint64_t address, uint64_t time_ns)
{
	uint32_t index = code_map_find(symbols, address, time_ns);

	return index != CODE_NONE ? index : code_map_find(symbols, address - 1, time_ns);
}

uint32_t universal_system_symbol(struct universal_system *system, struct universal_process *process,
				 uint64_t address, uint64_t time_ns)
{
	const struct universal_mapping *mapping =
		universal_system_mapping(system, process, address, time_ns);
	uint32_t index = find_symbol(&process->symbols, address, time_ns);

	if (!mapping)
		return index;
	struct universal_image *image = &system->images.items[mapping->image];

	if (index != CODE_NONE) {
		const struct universal_symbol *symbol = &system->symbols.items[index];

		/* Otherwise it is of a file that was there before or after. */
		if (system->images.items[symbol->image].module == image->module)
			return index;
	}
	return find_symbol(&image->symbols, address, time_ns);
}
