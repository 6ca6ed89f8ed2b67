/*
 * Statics lie in arrays of objects; a struct is boxed.
 *
 * From .NET 9 on, a block's place is in front of its type's auxiliary data. It holds the address of
 * the shared fields, or an index into an array of arrays that each thread has.
 *
 * In .NET 8 the place is a DomainLocalModule, and each thread has a ThreadLocalModule beside it.
 * Both lead to one array for all plain types, and through a table to one for each generic type.
 */
#include "runtime/clr/statics.h"

#include "base/text.h"
#include "runtime/clr/peek.h"

#define ARRAY_DATA 16
#define MAX_FIELDS 1000000
#define MAX_LOCATED 10000000 /* for all threads */

#define HAS_STATICS 0x2 /* in ->more_flags */
#define SHARED_PLACE (-24)
#define THREAD_PLACE (-36)
#define UNUSED_INDEXES 2

/* .NET 8 */
#define STATICS_KIND 0x6 /* in ->flags */
#define STATICS_OF_GENERIC 0x4
#define DOMAIN_TABLE 8
#define DOMAIN_ARRAY 32
#define DOMAIN_INDEX 40
#define THREAD_ARRAY 16

struct search {
	struct coreclr_statics *statics;
	struct coreclr *clr;
	const struct coreclr_type *type;
	struct static_block block;
	struct buffer name;
	size_t prefix_size;
};

void coreclr_statics_deinit(struct coreclr_statics *statics)
{
	free(statics->blocks.items);
	free(statics->fields.items);
	strtab_deinit(&statics->names);
}

static void add_field(void *context, const struct coreclr_field *field)
{
	struct search *s = context;

	if (!field->is_static || field->is_per_thread != s->block.is_per_thread ||
	    !(field->is_reference || field->is_struct) || s->statics->fields.count == MAX_FIELDS)
		return;
	s->name.size = s->prefix_size;
	if (!s->prefix_size) {
		coreclr_name_type(s->clr, s->type->address, &s->name);
		buffer_add_byte(&s->name, '.');
		s->prefix_size = s->name.size;
	}
	slice_print(&s->name, field->name);
	VEC_PUSH(&s->statics->fields,
		 (struct static_field){ field->offset, strtab_intern(&s->statics->names,
								     s->name.data, s->name.size) });
	s->block.count++;
}

static void add_type(void *context, const struct coreclr_type *type)
{
	struct search *s = context;
	const struct coreclr *clr = s->clr;
	uint64_t shared = type->table.auxiliary + SHARED_PLACE, entry = CLR_ABSENT;
	uint64_t per_thread = type->table.auxiliary + THREAD_PLACE;

	if (type->is_array || type->is_collectible || type->table.flags & TYPE_IS_OPEN)
		return;
	if (clr->major == 8) {
		shared = per_thread =
			peek_word(clr->memory, type->loader_module + clr->layout.module_statics);
		if (type->is_generic && (type->table.flags & STATICS_KIND) < STATICS_OF_GENERIC)
			return;
		if (type->is_generic)
			entry = peek_word(clr->memory, coreclr_optional_members(type) + 8);
	}
	s->type = type;
	s->prefix_size = 0;
	for (int is_per_thread = 0; is_per_thread < 2; is_per_thread++) {
		if (!is_per_thread && clr->major > 8 && !(type->table.more_flags & HAS_STATICS))
			continue;
		s->block = (struct static_block){ is_per_thread ? per_thread : shared, entry,
						  s->statics->fields.count, 0, is_per_thread };
		coreclr_each_field(s->clr, type, add_field, s);
		if (s->block.count)
			VEC_PUSH(&s->statics->blocks, s->block);
	}
}

void coreclr_statics_add_type(struct coreclr_statics *statics, struct coreclr *clr,
			      const struct coreclr_type *type)
{
	struct search s = { statics, clr };

	add_type(&s, type);
	buffer_deinit(&s.name);
}

static bool is_of_framework(const struct coreclr *clr, const struct mappings *mappings,
			    uint64_t module)
{
	const struct mapping *mapping = mappings_at(mappings, coreclr_module_base(clr, module));
	const char *name = mapping ? text_basename(mapping->path) : "";

	return text_starts_with(name, "System.") || text_starts_with(name, "Microsoft.");
}

void coreclr_statics_find(struct coreclr_statics *statics, struct coreclr *clr,
			  const struct mappings *without_framework)
{
	SCOPED(address_list_deinit) address_list modules = { 0 };
	SCOPED(idmap_deinit) struct idmap seen = { 0 };
	struct search s = { statics, clr };

	coreclr_list_modules(clr, &modules);
	VEC_EACH (module, &modules)
		if (!without_framework || !is_of_framework(clr, without_framework, *module))
			idmap_intern(&seen, *module);
	VEC_EACH (module, &seen.keys)
		coreclr_each_type(clr, *module, add_type, &s);
	buffer_deinit(&s.name);
}

void coreclr_statics_find_in(struct coreclr_statics *statics, struct coreclr *clr, uint64_t address)
{
	struct search s = { statics, clr };
	struct coreclr_type type;

	if (coreclr_type_read(clr, address, &type))
		add_type(&s, &type);
	buffer_deinit(&s.name);
}

/* The item @index of a table whose address and length lie at @table. */
static uint64_t table_item(const struct coreclr *clr, uint64_t table, uint64_t index, size_t size)
{
	uint64_t header[2];

	if (!process_read(clr->memory, table, header, sizeof(header)) || index >= header[1])
		return 0;
	return peek_word(clr->memory, header[0] + index * size);
}

static uint64_t array_in_8(const struct coreclr *clr, const struct static_block *block,
			   uint64_t table, uint64_t plain)
{
	return peek_word(clr->memory, block->entry == CLR_ABSENT ?
					      plain :
					      table_item(clr, table, block->entry, 16));
}

static void add_block(const struct coreclr_statics *statics, const struct static_block *block,
		      uint64_t start, struct clr_roots *roots)
{
	for (size_t i = 0; i < block->count && start && roots->statics.count < MAX_LOCATED; i++) {
		const struct static_field *field = &statics->fields.items[block->first + i];

		VEC_PUSH(&roots->statics,
			 (struct clr_static){ start + field->offset,
					      strtab_get(&statics->names, field->name),
					      block->is_per_thread });
	}
}

void coreclr_statics_locate(const struct coreclr_statics *statics, const struct coreclr *clr,
			    struct clr_roots *roots)
{
	VEC_EACH (block, &statics->blocks) {
		if (block->is_per_thread)
			continue;
		/* The low bit says that the type is not initialized. */
		uint64_t start = clr->major > 8 ?
					 peek_word(clr->memory, block->place) & ~(uint64_t)1 :
					 array_in_8(clr, block, block->place + DOMAIN_TABLE,
						    block->place + DOMAIN_ARRAY);

		add_block(statics, block, start, roots);
	}
}

static uint64_t thread_block_in_8(const struct coreclr *clr, const struct static_block *block,
				  uint64_t thread)
{
	uint64_t module = table_item(clr, thread + clr->layout.thread_statics,
				     peek_word(clr->memory, block->place + DOMAIN_INDEX), 8);
	uint64_t handle = module ? array_in_8(clr, block, module, module + THREAD_ARRAY) : 0;
	uint64_t array = handle ? peek_word(clr->memory, handle) : 0;

	return array ? array + ARRAY_DATA : 0;
}

static uint64_t thread_block(const struct coreclr *clr, const struct static_block *block,
			     uint64_t arrays, uint32_t array_count)
{
	uint32_t index = peek_u32(clr->memory, block->place) - UNUSED_INDEXES;

	return index < array_count ? peek_word(clr->memory, arrays + ARRAY_DATA + 8ULL * index) : 0;
}

void coreclr_statics_locate_thread(const struct coreclr_statics *statics, const struct coreclr *clr,
				   uint64_t thread, struct clr_roots *roots)
{
	uint64_t data = peek_word(clr->memory, thread + clr->layout.thread_statics);
	uint64_t arrays = clr->major > 8 ? peek_word(clr->memory, data + 8) : 0;
	uint32_t array_count = peek_u32(clr->memory, arrays + 8);

	if (!data)
		return;
	if (arrays)
		VEC_PUSH(&roots->thread_locals, arrays);
	VEC_EACH (block, &statics->blocks)
		if (block->is_per_thread)
			add_block(statics, block,
				  clr->major > 8 ? thread_block(clr, block, arrays, array_count) :
						   thread_block_in_8(clr, block, thread),
				  roots);
}
