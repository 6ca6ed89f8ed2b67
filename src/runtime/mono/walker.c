#include "runtime/mono/walker.h"

#include "base/fd.h"
#include "base/units.h"
#include "base/wait.h"
#include "runtime/dotnet/methods.h"
#include "runtime/mono/layout.h"
#include "runtime/mono/names.h"
#include "symbols/code_space.h"
#include "target/access.h"
#include "target/mappings.h"

#include <fcntl.h>
#include <unistd.h>

#define CHUNK_SIZE (256 * KIB)
#define MAX_PIECES 2000000
#define NO_FRAME UINT32_MAX
#define TABLE_PATH "/" MONO_TABLE_FILE

struct piece {
	struct code_entry entry;
	uint32_t module, name; /* in ->strings */
	uint32_t frame;
};

struct mono_walker {
	struct runtime_walker walker;
	int table;
	struct code_table_header seen;
	uint64_t read_ns; /* all code from before this is in ->code */
	bool has_other_version; /* the table is of another version */

	struct code_map code; /* its ids are indexes of ->pieces */
	VEC(struct piece) pieces;
	struct strtab strings;
	struct dotnet_methods methods;
	struct mono_name name;
	char chunk[CHUNK_SIZE];
};

/* Returns the entry's size; 0 if the @size bytes at @data do not hold a whole one. */
static size_t add_entry(struct mono_walker *w, const char *data, size_t size)
{
	struct piece piece = { .frame = NO_FRAME };
	const struct code_entry *entry = &piece.entry;

	if (size <= sizeof(*entry))
		return 0;
	memcpy(&piece.entry, data, sizeof(*entry));
	if (entry->entry_size <= sizeof(*entry) || entry->entry_size > size)
		return 0;
	const char *module = data + sizeof(*entry);
	size_t room = entry->entry_size - sizeof(*entry), length = strnlen(module, room - 1);

	if (!entry->size || w->pieces.count == MAX_PIECES)
		return entry->entry_size;
	piece.module = strtab_intern(&w->strings, module, length);
	piece.name = strtab_intern(&w->strings, module + length + 1,
				   strnlen(module + length + 1, room - length - 1));
	code_map_add(&w->code, (struct code_range){ entry->start, entry->time_ns, entry->size,
						    (uint32_t)w->pieces.count, CODE_LOADED });
	VEC_PUSH(&w->pieces, piece);
	return entry->entry_size;
}

static size_t read_chunk(struct mono_walker *w, uint64_t offset, uint64_t size)
{
	ssize_t done = pread(w->table, w->chunk, MIN(size, CHUNK_SIZE), (off_t)offset);

	return (size_t)MAX(done, 0);
}

static void read_log(struct mono_walker *w, uint64_t end)
{
	for (size_t used = 1; used && w->seen.log_size < end; w->seen.log_size += used) {
		size_t size =
			read_chunk(w, CODE_TABLE_LOG_AT + w->seen.log_size, end - w->seen.log_size);

		used = 0;
		for (size_t step; (step = add_entry(w, w->chunk + used, size - used));)
			used += step;
	}
}

/* Slots are first used in order, so there are no more of them than there were writes. */
static void read_slots(struct mono_walker *w, uint64_t writes)
{
	uint64_t end = MIN(writes, CODE_TABLE_SLOTS) * CODE_TABLE_SLOT_SIZE, serial;

	for (uint64_t offset = 0; offset < end; offset += CHUNK_SIZE) {
		size_t size = read_chunk(w, CODE_TABLE_SLOTS_AT + offset, end - offset);

		for (size_t at = 0; at + CODE_TABLE_SLOT_SIZE <= size; at += CODE_TABLE_SLOT_SIZE) {
			memcpy(&serial, w->chunk + at, sizeof(serial));
			if (serial > w->seen.slot_writes && serial <= writes)
				add_entry(w, w->chunk + at, CODE_TABLE_SLOT_SIZE);
		}
	}
	w->seen.slot_writes = writes;
}

static void read_news(struct mono_walker *w)
{
	struct code_table_header header;

	w->read_ns = wait_now_ns();
	if (pread(w->table, &header, sizeof(header), 0) != sizeof(header) || !header.magic)
		return;
	w->has_other_version = header.magic != CODE_TABLE_MAGIC;
	if (w->has_other_version)
		return;
	w->seen.dropped = header.dropped;
	read_log(w, MIN(header.log_size, CODE_TABLE_LOG_SIZE));
	if (header.slot_writes > w->seen.slot_writes)
		read_slots(w, header.slot_writes);
}

static uint32_t make_frame(struct mono_walker *w, const struct piece *piece, struct walk *walk)
{
	const char *module = strtab_get(&w->strings, piece->module);
	const char *text = strtab_get(&w->strings, piece->name);

	if (piece->entry.kind != CODE_ENTRY_METHOD) {
		SCOPED(mem_drop) char *name = mem_printf("[%s]", text);

		return walk_intern(walk,
				   &(struct frame_text){ .kind = FRAME_NATIVE, .name = name });
	}
	mono_name_parse(&w->name, text);
	uint32_t plain = dotnet_methods_intern(
		&w->methods, dotnet_methods_add(&w->methods, module, &w->name.method), "",
		walk->table);
	struct frame_text frame = *frame_table_get(walk->table, plain);
	SCOPED(mem_drop) char *raw = mem_printf("%s%s%s", module, *module ? "!" : "", text);
	SCOPED(mem_drop)
	char *name = *w->name.wrapper ? mem_printf("%s [%s]", frame.name, w->name.wrapper) :
					mem_strdup(frame.name);

	frame.name = name;
	frame.raw_name = raw;
	frame.module = module;
	frame.kind = *w->name.wrapper ? FRAME_LIBRARY : frame.kind;
	return walk_intern(walk, &frame);
}

/*
 * The module gets no event for trampolines that Mono made before loading it, through which a first
 * call enters the JIT, nor for the two-instruction stubs that jump to them.
 */
static enum step step_unknown(struct mono_walker *w, struct walk *walk)
{
	const struct code_region *region = code_space_find(walk->space, walk_address(walk));

	if (!region || region->module || !w->pieces.count || w->seen.dropped)
		return STEP_NOT_MINE;
	walk_push(walk, walk_intern(walk, &(struct frame_text){ .kind = FRAME_NATIVE,
								.name = "[trampoline]" }));
	return frame_rule_guess(walk) ? STEP_CALLER : STEP_LOST;
}

static enum step step(struct runtime_walker *self, struct walk *walk)
{
	struct mono_walker *w = (struct mono_walker *)self;

	if (walk->capture->time_ns >= w->read_ns)
		read_news(w);
	uint32_t index = code_map_find(&w->code, walk_address(walk), walk->capture->time_ns);

	if (index == CODE_NONE)
		return step_unknown(w, walk);
	struct piece *piece = &w->pieces.items[index];
	struct frame_rule rule =
		mono_layout_at(&piece->entry, walk->registers.value[CPU_IP] - piece->entry.start);

	if (piece->frame == NO_FRAME)
		piece->frame = make_frame(w, piece, walk);
	walk_push(walk, piece->frame);
	if (rule.kind != RULE_NONE && frame_rule_apply(&rule, walk))
		return STEP_CALLER;
	/* As at a tail call, where the frame is gone. */
	return !walk->ran_out && walk->is_interrupted && frame_rule_guess(walk) ? STEP_CALLER :
										  STEP_LOST;
}

static char *warning(struct runtime_walker *self)
{
	const struct mono_walker *w = (struct mono_walker *)self;

	if (w->has_other_version)
		return mem_strdup(
			"Mono's methods have no names, since its module is of another version "
			"of sideflame; 'sideflame mono-module' writes this one's");
	return w->seen.dropped ?
		       mem_printf(
			       "%s of Mono's methods may have no names, since the module's table was full",
			       units_count(w->seen.dropped).text) :
		       NULL;
}

static void destroy(struct runtime_walker *self)
{
	struct mono_walker *w = (struct mono_walker *)self;

	fd_close(&w->table);
	code_map_deinit(&w->code);
	free(w->pieces.items);
	strtab_deinit(&w->strings);
	dotnet_methods_deinit(&w->methods);
	mono_name_deinit(&w->name);
	free(w);
}

static int table_opener(const struct target *target, const void *unused)
{
	SCOPED(fd_close_folder) DIR *folder = fd_open_folder(target->proc_fd, "fd");

	(void)unused;
	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		char link[sizeof(TABLE_PATH)] = { 0 };

		if (readlinkat(dirfd(folder), entry->d_name, link, sizeof(link) - 1) > 0 &&
		    !strcmp(link, TABLE_PATH))
			return fd_open_regular(
				openat(dirfd(folder), entry->d_name, O_PATH | O_CLOEXEC));
	}
	return -1;
}

static int open_table(const struct target *target)
{
	int fd = target_acquire(target, table_opener, NULL);

	if (fd >= 0)
		return fd;
	/* A daemon may have closed every descriptor. */
	SCOPED(mappings_deinit) struct mappings mappings;
	const struct mapping *mapping = mappings_read(&mappings, target) ?
						mappings_find_data(&mappings, MONO_TABLE_FILE) :
						NULL;

	return mapping ? mapping_open(target, mapping) : -1;
}

struct runtime_walker *mono_walker_create(const struct walker_input *input, char **problem_out)
{
	int table = open_table(input->target);

	(void)problem_out;
	if (table < 0)
		return NULL;
	struct mono_walker *w = NEW(struct mono_walker);

	w->walker = (struct runtime_walker){ .step = step, .warning = warning, .destroy = destroy };
	w->table = table;
	return &w->walker;
}
