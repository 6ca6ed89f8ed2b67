#include "symbols/frame_table.h"

#include <string.h>
#include <xxhash.h>

/* All the strings of a frame must fit in one event of 64 KiB. */
#define MAX_STRING 8000

void frame_table_deinit(struct frame_table *table)
{
	strtab_deinit(&table->strings);
	idmap_deinit(&table->by_hash);
	free(table->frames.items);
}

uint32_t frame_table_intern(struct frame_table *table, const struct frame_text *frame)
{
	struct frame_text copy = *frame;
	const char **strings[] = { &copy.name, &copy.raw_name, &copy.module,
				   &copy.file, &copy.path,     &copy.build_id };
	uint64_t key[ARRAY_SIZE(strings) + 4] = { copy.kind, copy.role, copy.line, copy.offset };

	for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
		const char *text = *strings[i] ?: "";
		uint32_t id = strtab_intern(&table->strings, text, strnlen(text, MAX_STRING));

		*strings[i] = strtab_get(&table->strings, id);
		key[4 + i] = id;
	}
	uint32_t id = idmap_intern(&table->by_hash, XXH3_64bits(key, sizeof(key)));

	if (id == table->frames.count)
		VEC_PUSH(&table->frames, copy);
	return id;
}
