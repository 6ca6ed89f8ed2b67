/* live_types.h: the names of a running NativeAOT program's types. A type is a MethodTable's
 * address. */
#pragma once

#include "runtime/aot/method_map.h"
#include "runtime/clr/descriptor.h"

/** As MethodTable.cs in dotnet/runtime has it. */
struct aot_method_table {
	uint32_t flags, base_size;
	uint64_t related; /* the base type, or that of an array's elements */
	uint16_t virtual_count, interface_count;
};

#define AOT_TYPE_IS_DYNAMIC 0x00080000 /* made at run time */

/** What stands in a name for a type that has none, before its address. */
#define AOT_UNNAMED_TYPE "UnnamedType_"

struct aot_live_types {
	const struct clr_image *image;
	struct aot_method_map *map;
};

/** The type of @type's elements; 0 unless it is an array. */
uint64_t aot_live_element(const struct aot_live_types *types, uint64_t type);

bool aot_live_is_struct(const struct aot_live_types *types, uint64_t type);

/** Append the name as C# reads. */
void aot_live_name(const struct aot_live_types *types, uint64_t type, struct buffer *out);
