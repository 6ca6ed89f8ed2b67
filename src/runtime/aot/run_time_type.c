/* The layouts are those of MethodTable.cs and DehydratedData.cs in dotnet/runtime. */
#include "runtime/aot/run_time_type.h"

#define MAX_TYPES 1000000

#define TYPE_HEADER_SIZE 24
#define TYPE_COUNTS_OFFSET \
	16 /* of virtual methods and interfaces, each a pointer after the header */
#define MAX_OPTIONAL_FIELDS 8

enum command {
	COPY,
	ZEROES,
	LISTED_DISTANCE, /* to an address that follows the commands */
	LISTED_POINTER,
	DISTANCES,
	POINTERS,
};

#define MAX_SHORT_ARGUMENT 28
#define BOOKMARK_SPACING KIB

/* The part of memory that is wanted. */
struct window {
	uint64_t address;
	uint8_t *data;
	size_t size;
};

uint64_t aot_fixup(const struct aot_image *image, uint32_t index)
{
	const struct aot_blob *fixups = &image->tables[AOT_FIXUPS];
	struct cursor c = aot_cursor(fixups, index * sizeof(int32_t));
	uint64_t address = aot_pointer(fixups, &c);

	return c.problem ? 0 : address;
}

static int by_address(const void *left, const void *right)
{
	const struct aot_type *a = left, *b = right;

	return COMPARE(a->address, b->address) ?: COMPARE(a->handle, b->handle);
}

static void write_into(const struct window *w, uint64_t address, const void *data, size_t size)
{
	uint64_t start = MAX(address, w->address), end = MIN(address + size, w->address + w->size);

	if (data && start < end)
		memcpy(w->data + (start - w->address), (const char *)data + (start - address),
		       end - start);
}

static void write_distance(const struct aot_types *types, const struct window *w, uint64_t address,
			   uint64_t source)
{
	int32_t distance;

	if (address - w->address >= w->size || !types->file ||
	    !elf_file_read_at(types->file, source, &distance, sizeof(distance)))
		return;
	distance = (int32_t)(source + (uint64_t)distance - address);
	write_into(w, address, &distance, sizeof(distance));
}

static void write_pointer(const struct aot_types *types, const struct window *w, uint64_t address,
			  uint64_t source)
{
	int32_t distance;

	if (address - w->address < w->size && types->file &&
	    elf_file_read_at(types->file, source, &distance, sizeof(distance)))
		write_into(w, address, &(uint64_t){ source + (uint64_t)distance },
			   sizeof(uint64_t));
}

/* Run one command as the program would at start-up, and return how many bytes it produces. */
static uint64_t run_command(const struct aot_types *types, struct cursor *c, uint64_t at,
			    const struct window *w)
{
	const struct aot_blob *blob = &types->image->tables[AOT_DEHYDRATED];
	uint8_t first = cursor_u8(c);
	uint64_t argument = first >> 3;

	if (argument > MAX_SHORT_ARGUMENT)
		argument = MAX_SHORT_ARGUMENT + cursor_le(c, argument - MAX_SHORT_ARGUMENT);
	uint64_t source = blob->address + c->pos;

	switch ((enum command)(first & 7)) {
	case COPY:
		write_into(w, at, cursor_bytes(c, argument), argument);
		return argument;
	case ZEROES:
		return argument;
	case LISTED_DISTANCE:
		write_distance(types, w, at, blob->address + blob->size + 4 * argument);
		return 4;
	case LISTED_POINTER:
		write_pointer(types, w, at, blob->address + blob->size + 4 * argument);
		return 8;
	case DISTANCES:
		for (uint64_t place = w->address; place - w->address < w->size; place += 4)
			if (place - at < 4 * argument)
				write_distance(types, w, place, source + (place - at));
		cursor_bytes(c, 4 * argument);
		return 4 * argument;
	case POINTERS:
		for (uint64_t place = w->address; place - w->address < w->size; place += 4)
			if (place - at < 8 * argument && !((place - at) % 8))
				write_pointer(types, w, place, source + (place - at) / 2);
		cursor_bytes(c, 4 * argument);
		return 8 * argument;
	}
	cursor_fail(c, "a command is unknown");
	return 0;
}

static void set_bookmarks(struct aot_types *types)
{
	const struct aot_blob *blob = &types->image->tables[AOT_DEHYDRATED];
	struct cursor c = aot_cursor(blob, 0);

	for (uint64_t at = aot_pointer(blob, &c), due = 0; cursor_left(&c);) {
		if (c.pos >= due) {
			VEC_PUSH(&types->bookmarks, (struct aot_bookmark){ at, c.pos });
			due = c.pos + BOOKMARK_SPACING;
		}
		at += run_command(types, &c, at, &(struct window){ 0 });
	}
}

static void hydrate(const struct aot_types *types, const struct window *w)
{
	size_t end = VEC_COUNT_UP_TO(&types->bookmarks, address, w->address);

	if (!end)
		return;
	struct aot_bookmark mark = types->bookmarks.items[end - 1];
	struct cursor c = aot_cursor(&types->image->tables[AOT_DEHYDRATED], mark.offset);

	/* Empty commands could go on for megabytes; a window takes a few dozen. */
	for (size_t steps = 0;
	     steps < 2 * BOOKMARK_SPACING && cursor_left(&c) && mark.address < w->address + w->size;
	     steps++)
		mark.address += run_command(types, &c, mark.address, w);
}

void aot_types_init(struct aot_types *types, const struct aot_image *image,
		    const struct elf_file *file)
{
	const struct aot_blob *map = &image->tables[AOT_TYPE_MAP];
	struct cursor slots = aot_table_slots(map), entry;

	*types = (struct aot_types){ image, file };
	while (types->definitions.count < MAX_TYPES && aot_table_next(map, &slots, &entry)) {
		struct aot_type type = { aot_fixup(image, aot_unsigned(&entry)) };

		type.handle = aot_unsigned(&entry);
		if (type.address && !entry.problem)
			VEC_PUSH(&types->definitions, type);
	}
	VEC_SORT(&types->definitions, by_address);
	set_bookmarks(types);
}

void aot_types_deinit(struct aot_types *types)
{
	free(types->definitions.items);
	free(types->bookmarks.items);
}

void aot_types_read(const struct aot_types *types, uint64_t address, void *data, size_t size)
{
	memset(data, 0, size);
	if (!types->file || !elf_file_read_at(types->file, address, data, size))
		hydrate(types, &(struct window){ address, data, size });
}

uint32_t aot_types_definition(const struct aot_types *types, uint64_t address)
{
	size_t end = VEC_COUNT_UP_TO(&types->definitions, address, address);

	return end && types->definitions.items[end - 1].address == address ?
		       types->definitions.items[end - 1].handle :
		       0;
}

/* Each release has other optional fields, but the first that points to a type is the definition. */
uint32_t aot_types_find(const struct aot_types *types, uint64_t address)
{
	uint32_t handle = aot_types_definition(types, address);
	int32_t fields[MAX_OPTIONAL_FIELDS] = { 0 };
	uint16_t counts[2] = { 0 };

	if (handle)
		return handle;
	aot_types_read(types, address + TYPE_COUNTS_OFFSET, counts, sizeof(counts));
	address += TYPE_HEADER_SIZE + sizeof(uint64_t) * (counts[0] + counts[1]);
	aot_types_read(types, address, fields, sizeof(fields));
	for (size_t i = 0; i < MAX_OPTIONAL_FIELDS && !handle; i++)
		if (fields[i])
			handle = aot_types_definition(types, address + i * sizeof(*fields) +
								     (uint64_t)fields[i]);
	return handle;
}
