/* vmstructs.h: the tables in which HotSpot describes its own data structures to debuggers. */
#pragma once

#include "base/strtab.h"
#include "protocol/jvm/memory.h"
#include "symbols/binary.h"

#define VM_ABSENT UINT64_MAX

/** All zeroes is an empty one. */
struct vmstructs {
	struct strtab names;
	VEC(uint64_t) values; /* by the name's id */
};

void vmstructs_deinit(struct vmstructs *tables);

/** Replace @tables with what the JVM has so far: it fills them in while it loads. */
void vmstructs_read(struct vmstructs *tables, struct jvm_memory *memory,
		    const struct loaded_binary *libjvm);

/**
 * The offset of "Type::field", or its address if it is static; the size of "Type"; or VM_ABSENT.
 * @names may list several, parted by blanks: the first that this JVM has counts.
 */
uint64_t vmstructs_find(struct vmstructs *tables, const char *names);

/** The address of the value of the -XX flag called @name; 0 if this JVM has none. */
uint64_t vmstructs_find_flag(struct vmstructs *tables, struct jvm_memory *memory, const char *name);
