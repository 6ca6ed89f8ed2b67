/* The tables are those of readytorun-format.md and debuginfostore.cpp in dotnet/runtime. */
#include "runtime/dotnet/r2r_methods.h"

#include "runtime/dotnet/native_format.h"
#include "symbols/ecma335.h"

/* In the CLI header. */
#define METADATA_POINTER 8
#define NATIVE_HEADER_POINTER 64

#define SIGNATURE 0x525452 /* "RTR" */
#define MAX_SECTIONS 64

#define SECTION_METHODS 103
#define SECTION_DEBUG_INFO 105
#define SECTION_GENERIC_METHODS 109

/* Major versions of the format. */
#define FIRST_WITH_PACKED_BOUNDS 16
#define FIRST_WITH_ASYNC_BOUNDS 17

#define ARRAY_BLOCK 16
#define MAX_ENTRIES 2000000
#define MAX_TYPE_DEPTH 64

/* Flags of a method's signature. */
#define METHOD_HAS_ARGUMENTS 0x04
#define METHOD_IS_SLOT 0x08
#define METHOD_IS_REFERENCE 0x10
#define METHOD_HAS_CONSTRAINT 0x20
#define METHOD_HAS_OWNER 0x40
#define METHOD_HAS_MODULE 0x80
#define METHOD_IS_ASYNC_VARIANT 0x100

/* Among the implementation flags of a MethodDef row. */
#define IMPLEMENTED_AS_ASYNC 0x2000

enum element {
	ELEMENT_POINTER = 0x0f,
	ELEMENT_BY_REFERENCE = 0x10,
	ELEMENT_STRUCT = 0x11,
	ELEMENT_CLASS = 0x12,
	ELEMENT_TYPE_VARIABLE = 0x13,
	ELEMENT_ARRAY = 0x14,
	ELEMENT_INSTANCE = 0x15,
	ELEMENT_FUNCTION = 0x1b,
	ELEMENT_VECTOR = 0x1d,
	ELEMENT_METHOD_VARIABLE = 0x1e,
	ELEMENT_IN_MODULE = 0x3f,
};

struct header {
	uint32_t signature;
	uint16_t major_version, minor_version;
	uint32_t flags, section_count;
	struct {
		uint32_t type;
		struct pe_range range;
	} sections[MAX_SECTIONS];
};

/* Numbers in half bytes: three bits each, and one that says that more follow. */
struct nibbles {
	struct cursor c;
	unsigned rest; /* the other half of the last byte, plus 16; or 0 */
};

static struct aot_blob blob_at(const struct r2r_methods *m, size_t offset)
{
	offset = MIN(offset, m->data.size);
	return (struct aot_blob){ 0, (const uint8_t *)m->data.data + offset,
				  m->data.size - offset };
}

/* A sparse array: each block of 16 items is a binary tree. */
static bool array_item(const struct aot_blob *array, uint32_t index, struct cursor *item_out)
{
	struct cursor c = aot_cursor(array, 0);
	uint32_t header = aot_unsigned(&c);
	size_t base = c.pos, width = (size_t)1 << (header & 3);

	if (index >= header >> 2)
		return false;
	cursor_bytes(&c, index / ARRAY_BLOCK * width);
	c = aot_cursor(array, base + cursor_le(&c, width));
	for (uint32_t bit = ARRAY_BLOCK / 2; bit; bit /= 2) {
		size_t start = c.pos;
		uint32_t node = aot_unsigned(&c);

		if (node == index % ARRAY_BLOCK << 2) /* the only item of its subtree */
			break;
		if (!(node & (index & bit ? 2 : 1)))
			return false;
		if (index & bit)
			c = aot_cursor(array, start + (node >> 2));
	}
	*item_out = c;
	return !c.problem;
}

static void add_entry(struct r2r_methods *m, struct cursor *c, struct r2r_entry entry)
{
	uint32_t id = aot_unsigned(c);

	entry.function = id >> (id & 1 ? 2 : 1);
	VEC_PUSH(&m->entries, entry);
}

static void read_methods(struct r2r_methods *m, const struct aot_blob *array)
{
	struct cursor c = aot_cursor(array, 0);
	uint32_t claimed = aot_unsigned(&c) >> 2;
	size_t count = MIN(claimed, array->size * ARRAY_BLOCK);

	for (uint32_t i = 0; i < MIN(count, MAX_ENTRIES); i++)
		if (array_item(array, i, &c))
			add_entry(m, &c, (struct r2r_entry){ .row = i + 1 });
}

static void skip_numbers(struct cursor *c)
{
	for (uint32_t count = ecma_unsigned(c); count && !c->problem; count--)
		ecma_unsigned(c);
}

static void skip_types(struct cursor *c, uint32_t count, int depth)
{
	if (depth > MAX_TYPE_DEPTH)
		cursor_fail(c, "a type is nested too deeply");
	for (; count && !c->problem; count--) {
		switch (cursor_u8(c)) {
		case ELEMENT_STRUCT:
		case ELEMENT_CLASS:
		case ELEMENT_TYPE_VARIABLE:
		case ELEMENT_METHOD_VARIABLE:
			ecma_unsigned(c);
			break;
		case ELEMENT_IN_MODULE:
			ecma_unsigned(c);
			skip_types(c, 1, depth + 1);
			break;
		case ELEMENT_POINTER:
		case ELEMENT_BY_REFERENCE:
		case ELEMENT_VECTOR:
			skip_types(c, 1, depth + 1);
			break;
		case ELEMENT_ARRAY:
			skip_types(c, 1, depth + 1);
			if (!ecma_unsigned(c)) /* its rank */
				break;
			skip_numbers(c); /* sizes */
			skip_numbers(c); /* lower bounds */
			break;
		case ELEMENT_INSTANCE:
			skip_types(c, 1, depth + 1);
			skip_types(c, ecma_unsigned(c), depth + 1);
			break;
		case ELEMENT_FUNCTION:
			cursor_u8(c); /* its calling convention */
			skip_types(c, ecma_unsigned(c) + 1, depth + 1);
			break;
		default:
			break;
		}
	}
}

static struct r2r_entry read_signature(struct cursor *c)
{
	uint32_t flags = ecma_unsigned(c);
	bool is_foreign = flags & (METHOD_HAS_MODULE | METHOD_IS_REFERENCE | METHOD_IS_SLOT);

	if (flags & METHOD_HAS_MODULE)
		ecma_unsigned(c);
	if (flags & METHOD_HAS_OWNER) {
		is_foreign |= cursor_left(c) && c->data[c->pos] == ELEMENT_IN_MODULE;
		skip_types(c, 1, 0);
	}
	uint32_t row = ecma_unsigned(c);

	if (flags & METHOD_HAS_ARGUMENTS)
		skip_types(c, ecma_unsigned(c), 0);
	if (flags & METHOD_HAS_CONSTRAINT)
		skip_types(c, 1, 0);
	return (struct r2r_entry){ 0, is_foreign ? 0 : row, flags & METHOD_IS_ASYNC_VARIANT };
}

static void read_generic_methods(struct r2r_methods *m, const struct aot_blob *table)
{
	struct cursor slots = aot_table_slots(table), c;
	size_t work = 0; /* entries do not overlap, unless the table is damaged */

	while (work < table->size && m->entries.count < MAX_ENTRIES &&
	       aot_table_next(table, &slots, &c)) {
		size_t start = c.pos;

		add_entry(m, &c, read_signature(&c));
		work += c.pos - start;
	}
}

/*
 * From .NET 11 on, a method that returns a task can have two entries. One has its body. The other
 * only converts between the two ways of awaiting, with IL that no PDB describes.
 */
static void forget_thunks(struct r2r_methods *m, int fd, size_t limit)
{
	const struct pe_file *file = &m->image.file;
	SCOPED(buffer_deinit) struct buffer bytes = { 0 };
	struct ecma_metadata metadata;
	struct pe_range range = { 0 };

	pe_file_read(file, fd, file->directories[PE_CLI_HEADER].address + METADATA_POINTER, &range,
		     sizeof(range));
	size_t size = MIN(range.size, limit);

	bytes.size = pe_file_read(file, fd, range.address, buffer_reserve(&bytes, size), size);
	bool is_damaged = ecma_init(&metadata, bytes.data, bytes.size);

	VEC_EACH (entry, &m->entries) {
		bool is_async = ecma_cell(&metadata, ECMA_METHOD_DEF, entry->row, 1) &
				IMPLEMENTED_AS_ASYNC;

		if (is_damaged || is_async != entry->is_async_variant)
			entry->row = 0;
	}
}

static int by_function(const void *left, const void *right)
{
	const struct r2r_entry *a = left, *b = right;

	return COMPARE(a->function, b->function);
}

/* Returns the address of ->data. The tables point at data around them, so it is all loaded. */
static uint32_t load_section(struct r2r_methods *m, int fd, uint32_t address, size_t limit)
{
	VEC_EACH (section, &m->image.file.sections) {
		if (address - section->address >= section->file_size || section->file_size > limit)
			continue;
		m->data.size = pe_file_read(&m->image.file, fd, section->address,
					    buffer_reserve(&m->data, section->file_size),
					    section->file_size);
		return section->address;
	}
	return 0;
}

static uint32_t find_table(const struct header *header, uint32_t type)
{
	for (size_t i = 0; i < MIN(header->section_count, MAX_SECTIONS); i++)
		if (header->sections[i].type == type)
			return header->sections[i].range.address;
	return 0;
}

void r2r_methods_init(struct r2r_methods *methods, int fd, size_t limit)
{
	const struct pe_file *file = &methods->image.file;
	struct header header = { 0 };
	uint32_t address = 0;

	*methods = (struct r2r_methods){ 0 };
	r2r_image_init(&methods->image, fd);
	pe_file_read(file, fd, file->directories[PE_CLI_HEADER].address + NATIVE_HEADER_POINTER,
		     &address, sizeof(address));
	pe_file_read(file, fd, address, &header, sizeof(header));
	uint32_t debug_info = find_table(&header, SECTION_DEBUG_INFO);
	uint32_t base =
		header.signature == SIGNATURE ? load_section(methods, fd, debug_info, limit) : 0;

	if (!base)
		return;
	struct aot_blob plain = blob_at(methods, find_table(&header, SECTION_METHODS) - base);
	struct aot_blob generic =
		blob_at(methods, find_table(&header, SECTION_GENERIC_METHODS) - base);

	methods->version = header.major_version;
	methods->debug_info = debug_info - base;
	read_methods(methods, &plain);
	read_generic_methods(methods, &generic);
	if (methods->version >= FIRST_WITH_ASYNC_BOUNDS)
		forget_thunks(methods, fd, limit);
	VEC_SORT(&methods->entries, by_function);
}

void r2r_methods_deinit(struct r2r_methods *methods)
{
	r2r_image_deinit(&methods->image);
	buffer_deinit(&methods->data);
	free(methods->entries.items);
}

static uint32_t nibbles_next(struct nibbles *n)
{
	uint32_t value = 0;

	for (unsigned half = 8; half & 8; value = value << 3 | (half & 7)) {
		half = n->rest ?: cursor_u8(&n->c) | 0x100U;
		n->rest = half >> 8 ? half >> 4 : 0;
	}
	return value;
}

/* The bytes of the method's bounds, which are rows of a code offset and an IL offset. */
static struct cursor find_bounds(const struct r2r_methods *m, uint32_t function)
{
	struct aot_blob array = blob_at(m, m->debug_info), all = blob_at(m, 0);
	struct nibbles n = { 0 };

	if (!array_item(&array, function, &n.c))
		return (struct cursor){ 0 };
	size_t start = m->debug_info + n.c.pos;
	uint32_t back = aot_unsigned(&n.c); /* to an equal item */

	if (back)
		n.c = aot_cursor(&all, start - back);
	uint32_t size = nibbles_next(&n);
	int other_sizes = 1;

	if (!size && m->version >= FIRST_WITH_ASYNC_BOUNDS) {
		size = nibbles_next(&n);
		other_sizes = 5;
	}
	while (other_sizes--)
		nibbles_next(&n);
	return cursor_sub(&n.c, size);
}

static uint32_t read_bits(const struct cursor *c, uint64_t *position, uint32_t count)
{
	struct cursor at = *c;

	cursor_bytes(&at, *position / 8);
	uint64_t bits = cursor_le(&at, MIN(cursor_left(&at), 8)) >> *position % 8;

	*position += count;
	return (uint32_t)(bits & (((uint64_t)1 << count) - 1));
}

static void read_packed_bounds(struct nibbles *n, uint32_t count, unsigned version,
			       struct il_search *search)
{
	uint32_t code_bits = nibbles_next(n) % 32 + 1, il_bits = nibbles_next(n) % 32 + 1;
	uint32_t offset = 0;

	for (uint64_t position = 0; count && position / 8 < cursor_left(&n->c); count--) {
		position += version >= FIRST_WITH_ASYNC_BOUNDS ? 3 : 2; /* flags */
		offset += read_bits(&n->c, &position, code_bits);
		il_search_add(search, offset, read_bits(&n->c, &position, il_bits) + IL_EPILOGUE);
	}
}

static void read_bounds(struct nibbles *n, uint32_t count, struct il_search *search)
{
	for (uint32_t offset = 0; count && !n->c.problem; count--) {
		offset += nibbles_next(n);
		il_search_add(search, offset, nibbles_next(n) + IL_EPILOGUE);
		nibbles_next(n); /* flags */
	}
}

bool r2r_methods_find(const struct r2r_methods *methods, uint64_t file_offset,
		      struct il_place *place_out)
{
	const struct r2r_function *functions = methods->image.functions.items;
	uint64_t distance;
	const struct r2r_function *function =
		r2r_image_find(&methods->image, file_offset, &distance);
	/* A method's handlers are functions that follow it. */
	size_t before = function ? VEC_COUNT_UP_TO(&methods->entries, function,
						   (uint32_t)(function - functions)) :
				   0;

	if (!before || !methods->entries.items[before - 1].row)
		return false;
	const struct r2r_entry *entry = &methods->entries.items[before - 1];
	struct il_search search = { (uint32_t)distance + function->start -
				    functions[entry->function].start };
	struct nibbles n = { find_bounds(methods, entry->function) };
	uint32_t count = nibbles_next(&n);

	if (methods->version >= FIRST_WITH_PACKED_BOUNDS)
		read_packed_bounds(&n, count, methods->version, &search);
	else
		read_bounds(&n, count, &search);
	place_out->row = entry->row;
	return !n.c.problem && il_search_result(&search, &place_out->offset);
}
