/* The layouts are those of StackTraceMethodMappingNode.cs and ReflectionInvokeMapNode.cs. */
#include "runtime/aot/method_map.h"

/* What an entry of the stack trace map changes in the one before. */
enum {
	NEW_TYPE = 0x01,
	NEW_NAME = 0x02,
	NEW_SIGNATURE = 0x04,
	NEW_GENERIC_SIGNATURE = 0x08,
	IS_HIDDEN = 0x10, /* from exceptions' stack traces, but not from ours */
};

#define HAS_ENTRY_POINT 0x20

/* How many methods of one name are searched for a state machine's origin. */
#define MAX_OVERLOADS 2000

static void read_stack_trace_map(struct aot_method_map *map, const struct aot_blob *blob)
{
	struct cursor c = aot_cursor(blob, 0);
	struct aot_entry entry = { 0 };

	for (size_t count = cursor_count(&c, 5); count-- && map->entries.count < AOT_MAX_METHODS;) {
		uint8_t changes = cursor_u8(&c);

		if (changes & NEW_TYPE)
			entry.record.type = cursor_u32(&c);
		if (changes & NEW_NAME)
			entry.record.name = aot_unsigned(&c);
		if (changes & (NEW_SIGNATURE | NEW_GENERIC_SIGNATURE))
			entry.record.signature = aot_unsigned(&c);
		if (changes & NEW_GENERIC_SIGNATURE)
			aot_unsigned(&c); /* the names of its generic parameters */
		entry.start = aot_pointer(blob, &c);
		if (c.problem || changes >= 2 * IS_HIDDEN)
			return;
		if (entry.record.type)
			VEC_PUSH(&map->entries, entry);
	}
}

static void read_invoke_map(struct aot_method_map *map, const struct aot_image *image,
			    const struct elf_file *file)
{
	const struct aot_blob *blob = &image->tables[AOT_INVOKE_MAP];
	struct cursor slots = aot_table_slots(blob), c;
	struct extent stub;

	while (map->entries.count < AOT_MAX_METHODS && aot_table_next(blob, &slots, &c)) {
		uint32_t flags = aot_unsigned(&c), method = aot_unsigned(&c);
		struct aot_entry entry = { .owner = aot_unsigned(&c) + 1 };

		entry.start = aot_fixup(image, aot_unsigned(&c));
		if (!(flags & HAS_ENTRY_POINT) || c.problem)
			continue;
		/*
		 * A struct's methods are listed by their stubs, and a generic one's take a search.
		 */
		if (file && !aot_image_follow_stub(file, entry.start, &entry.start, &stub) &&
		    !aot_types_definition(&map->types, aot_fixup(image, entry.owner - 1)))
			aot_image_method(file, entry.start, &entry.start, &stub);
		aot_metadata_method(&map->metadata, method, &entry.record);
		VEC_PUSH(&map->entries, entry);
	}
}

static int by_start(const void *left, const void *right)
{
	const struct aot_entry *a = left, *b = right;

	return COMPARE(a->start, b->start)	   ?:
		       COMPARE(b->owner, a->owner) ?:
		       memcmp(&a->record, &b->record, sizeof(a->record));
}

void aot_method_map_init(struct aot_method_map *map, const struct aot_image *image,
			 const struct elf_file *file)
{
	*map = (struct aot_method_map){ 0 };
	aot_types_init(&map->types, image, file);
	read_stack_trace_map(map, &image->tables[AOT_STACK_TRACE_MAP]);
	map->has_stack_trace_data = map->entries.count;
	uint32_t some_type = map->entries.count		  ? map->entries.items->record.type :
			     map->types.definitions.count ? map->types.definitions.items->handle :
							    0;

	map->metadata = aot_metadata_of(image->tables[AOT_METADATA], some_type);
	read_invoke_map(map, image, file);
	VEC_SORT(&map->entries, by_start);
}

void aot_method_map_deinit(struct aot_method_map *map)
{
	aot_types_deinit(&map->types);
	free(map->entries.items);
}

static bool spell(struct aot_method_map *map, struct aot_entry *entry,
		  struct aot_spelling *spelling)
{
	if (entry->owner)
		entry->record.type =
			aot_types_find(&map->types, aot_fixup(map->types.image, entry->owner - 1));
	entry->owner = 0;
	return aot_metadata_spell(&map->metadata, entry->record, spelling);
}

static struct aot_entry *entry_at(const struct aot_method_map *map, uint64_t start)
{
	size_t end = VEC_COUNT_UP_TO(&map->entries, start, start);

	return end && map->entries.items[end - 1].start == start ? &map->entries.items[end - 1] :
								   NULL;
}

bool aot_method_map_has(const struct aot_method_map *map, uint64_t start)
{
	return entry_at(map, start);
}

bool aot_method_map_find(struct aot_method_map *map, uint64_t start, struct aot_spelling *spelling)
{
	struct aot_entry *entry = entry_at(map, start);

	return entry && spell(map, entry, spelling);
}

static bool equal(struct buffer *a, struct buffer *b)
{
	return !strcmp(buffer_text(a), buffer_text(b));
}

bool aot_method_map_origin(struct aot_method_map *map, struct aot_spelling *method,
			   struct aot_spelling *origin)
{
	SCOPED(buffer_deinit) struct buffer name = { 0 }, stem = { 0 }, other_stem = { 0 };
	SCOPED(aot_spelling_deinit) struct aot_spelling other = { 0 };
	struct dotnet_method_name machine = aot_spelling_name(method);
	struct aot_entry *found = NULL;
	size_t namesakes = 0;

	if (!csharp_state_machine_origin(&name, &machine))
		return false;
	csharp_stem(&stem, &machine);
	VEC_EACH (entry, &map->entries) {
		if (!aot_metadata_string_is(&map->metadata, entry->record.name, &name))
			continue;
		if (++namesakes > MAX_OVERLOADS)
			return false;
		if (!spell(map, entry, &other))
			continue;
		struct dotnet_method_name candidate = aot_spelling_name(&other);

		other_stem.size = 0;
		csharp_stem(&other_stem, &candidate);
		if (!equal(&stem, &other_stem))
			continue;
		if (found && found->record.signature != entry->record.signature)
			return false;
		found = entry;
	}
	return found && spell(map, found, origin);
}
