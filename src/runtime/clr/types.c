#include "runtime/clr/types.h"

#include "runtime/clr/peek.h"
#include "runtime/dotnet/csharp.h"

#define CATEGORY 0x000c0000
#define CATEGORY_STRUCT 0x00040000
#define CATEGORY_ARRAY 0x00080000
#define IS_VECTOR 0x00020000
#define IS_GENERIC 0x00000030
#define IS_COLLECTIBLE 0x00200000
#define IS_COLLECTIBLE_IN_8 0x10000000

/* In .NET 8 the low ->more_flags say which further pointers a type has, in this order. */
#define HAS_INTERFACES 0x02
#define HAS_OTHER_MODULE 0x10
#define INLINE_POINTERS 2

#define IS_TYPE_DESC 2 /* in the handle of a type that has no MethodTable */
#define ELEMENT_POINTER 0x0f
#define ELEMENT_STRUCT 0x11
#define ELEMENT_CLASS 0x12
#define FIELD_IS_LITERAL 0x40
#define ARRAY_BASE_SIZE 24

#define MAX_DEPTH 32
#define MAX_NAME_PARTS 256
#define MAX_PART_SIZE 512
#define MAX_FIELDS 65536
#define MAX_TYPES_IN_MODULE (1 << 20)

struct field_desc {
	uint64_t owner;
	uint32_t row : 24, is_static : 1, is_per_thread : 1, is_in_image : 1, : 5;
	uint32_t offset : 27, element : 5;
};

static uint64_t further_pointer(uint64_t address, const struct method_table *table, unsigned index)
{
	return address + sizeof(*table) + 8 * ((table->virtual_count + 7ULL) / 8) +
	       8ULL * (MAX(index, INLINE_POINTERS) - INLINE_POINTERS);
}

uint64_t coreclr_optional_members(const struct coreclr_type *type)
{
	unsigned count =
		(unsigned)__builtin_popcount(type->table.more_flags & (2 * HAS_OTHER_MODULE - 1));

	return further_pointer(type->address, &type->table, count);
}

static uint64_t module_in_8(const struct coreclr *clr, uint64_t canonical)
{
	struct method_table table;

	if (!process_read(clr->memory, canonical, &table, sizeof(table)))
		return 0;
	if (!(table.more_flags & HAS_OTHER_MODULE))
		return table.module;
	unsigned index = (unsigned)__builtin_popcount(table.more_flags & (HAS_OTHER_MODULE - 1));

	if (index >= INLINE_POINTERS)
		return peek_word(clr->memory, further_pointer(canonical, &table, index));
	return index && !(table.more_flags & HAS_INTERFACES) ? table.interfaces : table.parameters;
}

bool coreclr_type_read(const struct coreclr *clr, uint64_t address, struct coreclr_type *type_out)
{
	struct coreclr_type type = { .address = address, .canonical = address };
	const struct method_table *table = &type.table;

	if (address % 8 || !process_read(clr->memory, address, &type.table, sizeof(type.table)))
		return false;
	type.class = table->class_or_canonical;
	if (type.class & 3) {
		type.canonical = type.class & ~(uint64_t)3;
		type.class = peek_word(clr->memory, type.canonical + offsetof(struct method_table,
									      class_or_canonical));
	}
	uint64_t owner = peek_word(clr->memory, type.class + CLASS_TYPE_OFFSET);

	/* The continuations of .NET 11's async methods all share one EEClass. */
	if (owner != type.canonical &&
	    (clr->major < 11 || !owner ||
	     peek_word(clr->memory, owner + offsetof(struct method_table, class_or_canonical)) !=
		     type.class))
		return false;
	type.is_array = (table->flags & CATEGORY) == CATEGORY_ARRAY;
	type.is_struct = (table->flags & CATEGORY) == CATEGORY_STRUCT;
	type.is_generic = !(table->flags & TYPE_HAS_COMPONENTS) && table->flags & IS_GENERIC;
	if (clr->major == 8) {
		type.row = table->more_flags >> 16 == UINT16_MAX ? 0 : table->more_flags >> 16;
		type.loader_module = table->module;
		type.module = type.is_generic ? module_in_8(clr, type.canonical) : table->module;
		type.is_collectible = table->flags & IS_COLLECTIBLE_IN_8;
	} else {
		type.row = owner == type.canonical ? table->more_flags >> 8 : 0;
		type.loader_module = peek_word(clr->memory, table->auxiliary + 8);
		type.module = table->module;
		type.is_collectible = table->flags & IS_COLLECTIBLE;
	}
	*type_out = type;
	return true;
}

/* Names are first spelled as the runtime's events spell them, which csharp.h takes. */
struct speller {
	struct coreclr *clr;
	struct buffer out;
	unsigned parts;
};

static void put_string(struct speller *s, const struct ecma_metadata *metadata, uint32_t index)
{
	slice_print(&s->out, slice_to(ecma_string(metadata, index), MAX_PART_SIZE));
}

static void put_definition(struct speller *s, const struct ecma_metadata *metadata, uint32_t row,
			   unsigned depth)
{
	uint32_t nesting = ecma_find(metadata, ECMA_NESTED_CLASS, 0, row);
	size_t start = s->out.size;

	if (nesting && depth < MAX_DEPTH)
		put_definition(s, metadata, ecma_cell(metadata, ECMA_NESTED_CLASS, nesting, 1),
			       depth + 1);
	else
		put_string(s, metadata, ecma_cell(metadata, ECMA_TYPE_DEF, row, 2));
	if (s->out.size > start)
		buffer_add_byte(&s->out, nesting ? '+' : '.');
	put_string(s, metadata, ecma_cell(metadata, ECMA_TYPE_DEF, row, 1));
}

static void put_type(struct speller *s, uint64_t address, unsigned depth);

uint64_t coreclr_type_argument(const struct coreclr *clr, const struct coreclr_type *type,
			       size_t index)
{
	uint64_t dictionaries = type->table.parameters;
	uint64_t last = peek_u16(clr->memory, dictionaries - 4) - 1ULL;

	return peek_word(clr->memory, peek_word(clr->memory, dictionaries + 8 * last) + 8 * index);
}

static void put_arguments(struct speller *s, const struct coreclr_type *type, unsigned depth)
{
	buffer_add_byte(&s->out, '[');
	for (size_t i = 0, count = peek_u16(s->clr->memory, type->table.parameters - 2);
	     i < count && s->parts < MAX_NAME_PARTS; i++) {
		buffer_add_text(&s->out, i ? "," : "");
		put_type(s, coreclr_type_argument(s->clr, type, i), depth + 1);
	}
	buffer_add_byte(&s->out, ']');
}

static void put_array(struct speller *s, const struct coreclr_type *type, unsigned depth)
{
	/* Each dimension has a length and a lower bound. */
	uint32_t rank =
		type->table.flags & IS_VECTOR ? 1 : (type->table.base_size - ARRAY_BASE_SIZE) / 8;

	put_type(s, type->table.parameters, depth + 1);
	buffer_add_byte(&s->out, '[');
	for (uint32_t i = 1; i < MIN(rank, MAX_DEPTH); i++)
		buffer_add_byte(&s->out, ',');
	buffer_add_byte(&s->out, ']');
}

static void put_type(struct speller *s, uint64_t address, unsigned depth)
{
	const struct process_access *memory = s->clr->memory;
	struct coreclr_type type;

	if (++s->parts > MAX_NAME_PARTS || depth > MAX_DEPTH) {
		buffer_add_text(&s->out, "...");
	} else if (address & IS_TYPE_DESC) {
		if (peek_number(memory, address - IS_TYPE_DESC, 1) == ELEMENT_POINTER)
			put_type(s, peek_word(memory, address - IS_TYPE_DESC + 16), depth + 1);
		else
			buffer_add_text(&s->out, "delegate");
		buffer_add_byte(&s->out, '*');
	} else if (!coreclr_type_read(s->clr, address, &type)) {
		buffer_add_text(&s->out, "UnloadedType");
	} else if (type.is_array) {
		put_array(s, &type, depth);
	} else if (type.row - 1 >=
		   ecma_count(coreclr_metadata(s->clr, type.module), ECMA_TYPE_DEF)) {
		buffer_add_text(&s->out, "GeneratedType[");
		put_type(s, type.table.parent ?: s->clr->object_type, depth + 1);
		buffer_add_byte(&s->out, ']');
	} else {
		put_definition(s, coreclr_metadata(s->clr, type.module), type.row, 0);
		if (type.is_generic)
			put_arguments(s, &type, depth);
	}
}

void coreclr_spell_type(struct coreclr *clr, uint64_t address, struct buffer *out)
{
	struct speller s = { clr };

	put_type(&s, address, 0);
	buffer_add(out, s.out.data, s.out.size);
	buffer_deinit(&s.out);
}

void coreclr_spell_definition(struct coreclr *clr, const struct coreclr_type *type,
			      struct buffer *out)
{
	struct speller s = { clr, *out };

	if (!type->is_array)
		put_definition(&s, coreclr_metadata(clr, type->module), type->row, 0);
	*out = s.out;
}

void coreclr_name_type(struct coreclr *clr, uint64_t address, struct buffer *out)
{
	SCOPED(buffer_deinit) struct buffer spelling = { 0 };

	coreclr_spell_type(clr, address, &spelling);
	csharp_type(out, buffer_text(&spelling));
}

static struct slice field_name(const struct ecma_metadata *metadata, uint32_t row)
{
	struct slice name = ecma_string(metadata, ecma_cell(metadata, ECMA_FIELD, row, 1));

	return csharp_field(slice_to(name, MAX_PART_SIZE));
}

/* The runtime describes every field but the constants. */
static size_t count_fields(const struct ecma_metadata *metadata, uint32_t type_row)
{
	uint32_t first = ecma_cell(metadata, ECMA_TYPE_DEF, type_row, 4);
	uint32_t end = ecma_cell(metadata, ECMA_TYPE_DEF, type_row + 1, 4) ?:
			       ecma_count(metadata, ECMA_FIELD) + 1;
	size_t count = 0;

	for (uint32_t row = first; first && row < end && row - first < MAX_FIELDS; row++)
		count += !(ecma_cell(metadata, ECMA_FIELD, row, 0) & FIELD_IS_LITERAL);
	return count;
}

void coreclr_each_field(struct coreclr *clr, const struct coreclr_type *type,
			coreclr_field_visitor *visit, void *context)
{
	uint64_t list = peek_word(clr->memory, type->class + CLASS_FIELDS_OFFSET);

	if (!list)
		return;
	const struct ecma_metadata *metadata = coreclr_metadata(clr, type->module);
	size_t count = count_fields(metadata, type->row);
	SCOPED(mem_drop) struct field_desc *fields = mem_alloc(count + 1, sizeof(*fields));

	if (!process_read(clr->memory, list, fields, count * sizeof(*fields)))
		return;
	for (const struct field_desc *f = fields; f < fields + count; f++)
		if (f->owner == type->canonical && !f->is_in_image)
			visit(context, &(struct coreclr_field){
					       .name = field_name(metadata, f->row),
					       .offset = f->offset,
					       .is_static = f->is_static,
					       .is_per_thread = f->is_per_thread,
					       .is_reference = f->element == ELEMENT_CLASS,
					       .is_struct = f->element == ELEMENT_STRUCT,
				       });
}

struct field_search {
	const char *name;
	uint32_t offset;
};

static void match_field(void *context, const struct coreclr_field *field)
{
	struct field_search *search = context;

	if (!field->is_static && slice_is(field->name, search->name))
		search->offset = field->offset + 8;
}

uint32_t coreclr_field_offset(struct coreclr *clr, uint64_t address, const char *name)
{
	struct field_search search = { name };
	struct coreclr_type type = { .table.parent = address };

	for (unsigned depth = 0; !search.offset && depth < MAX_DEPTH &&
				 coreclr_type_read(clr, type.table.parent, &type);
	     depth++)
		coreclr_each_field(clr, &type, match_field, &search);
	return search.offset;
}

static void read_words(const struct coreclr *clr, uint64_t address, size_t count, address_list *out)
{
	VEC_RESERVE(out, count);
	out->count = process_read(clr->memory, address, out->items, 8 * count) ? count : 0;
}

void coreclr_each_type(const struct coreclr *clr, uint64_t module,
		       void (*visit)(void *context, const struct coreclr_type *type), void *context)
{
	SCOPED(address_list_deinit) address_list words = { 0 };
	uint64_t map = module + clr->layout.module_types;
	size_t room = MAX_TYPES_IN_MODULE;
	struct coreclr_type type;

	for (size_t count; map && (count = MIN(peek_u32(clr->memory, map + 16), room));
	     room -= count) {
		read_words(clr, peek_word(clr->memory, map + 8), count, &words);
		VEC_EACH (word, &words)
			if (*word && coreclr_type_read(clr, *word & ~(uint64_t)7, &type))
				visit(context, &type);
		map = peek_word(clr->memory, map);
	}
	/* Three words come before the buckets, the first being their count. An odd link ends a
	 * chain. */
	uint64_t table = peek_word(clr->memory, module + clr->layout.module_instances);
	uint64_t buckets = peek_word(clr->memory, table + 16), entry[2];

	read_words(clr, buckets + 24, MIN(peek_u32(clr->memory, buckets), room), &words);
	VEC_EACH (word, &words)
		for (uint64_t at = *word;
		     at && !(at & 1) && room && process_read(clr->memory, at, entry, sizeof(entry));
		     at = entry[1], room--)
			if (coreclr_type_read(clr, entry[0] & ~(uint64_t)1, &type))
				visit(context, &type);
}
