#include "base/strtab.h"

#include <string.h>
#include <xxhash.h>

void strtab_deinit(struct strtab *table)
{
	idmap_deinit(&table->by_hash);
	free(table->strings.items);
	arena_deinit(&table->arena);
	*table = (struct strtab){ 0 };
}

uint32_t strtab_intern(struct strtab *table, const char *text, size_t length)
{
	if (!length)
		return 0;
	/* Two strings with one hash take successive keys. */
	for (uint64_t key = XXH3_64bits(text, length);; key++) {
		uint32_t index = idmap_intern(&table->by_hash, key);

		if (index >= table->strings.count) {
			VEC_PUSH(&table->strings, arena_strndup(&table->arena, text, length));
			return index + 1;
		}
		const char *known = table->strings.items[index];
		if (!strncmp(known, text, length) && !known[length])
			return index + 1;
	}
}
