/* strtab.h: strings stored once and known by number. All zeroes is an empty table; id 0 is "". */
#pragma once

#include "base/arena.h"
#include "base/idmap.h"

struct strtab {
	struct idmap by_hash;
	VEC(const char *) strings;
	struct arena arena;
};

void strtab_deinit(struct strtab *table);

/** The id of the @length bytes at @text, which are copied if new. They hold no zero byte. */
uint32_t strtab_intern(struct strtab *table, const char *text, size_t length);

/** The string of @id, which lasts as long as the table. */
static inline const char *strtab_get(const struct strtab *table, uint32_t id)
{
	return id ? table->strings.items[id - 1] : "";
}

/** One more than the highest id. */
static inline size_t strtab_count(const struct strtab *table)
{
	return table->strings.count + 1;
}
