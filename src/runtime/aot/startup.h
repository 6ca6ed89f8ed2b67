/*
 * startup.h: the two methods that the compiler makes to call Main. They are in no table, and are
 * the root of every stack of the main thread.
 */
#pragma once

#include "runtime/aot/method_map.h"

/** Where each starts; 0 if it was not found. */
struct aot_startup {
	uint64_t entry, wrapper;
};

struct aot_startup aot_startup_find(const struct elf_file *file, const struct aot_method_map *map);

/** Spell the one that starts at @start, as its symbol would. @program stands for its assembly. */
bool aot_startup_spell(const struct aot_startup *startup, uint64_t start, const char *program,
		       struct aot_spelling *spelling);
