/* shape.h: the size of a type's objects and where their references are, as the GC sees them. */
#pragma once

#include "runtime/clr/runtime.h"

/** An object's address is that of its MethodTable pointer. A word of header lies before it. */
#define OBJECT_HEADER_SIZE 8
#define OBJECT_MIN_SIZE 24

struct shape {
	uint32_t base_size, component_size;
	uint32_t first, count; /* in the list of offsets */
	uint64_t loader; /* see ->loader_of of struct clr_runtime */
};

/** Offsets of references, ascending: in the object, or in each element of an array. */
typedef VEC(uint32_t) offset_list;

/** Fails if what is at @type makes no sense as a type. */
bool shape_read(const struct clr_runtime *runtime, uint64_t type, offset_list *offsets,
		struct shape *shape_out);
