/* r2r_methods.h: from the code in a precompiled assembly to methods and their IL offsets. */
#pragma once

#include "runtime/dotnet/il_maps.h"
#include "runtime/dotnet/ready_to_run.h"

struct r2r_entry {
	uint32_t function; /* the method's first, as an index */
	uint32_t row; /* in the MethodDef table; 0 if the IL is not this assembly's */
	bool is_async_variant;
};

/** All zeroes is none. */
struct r2r_methods {
	struct r2r_image image;
	struct buffer data; /* the section of the file that has the tables */
	uint32_t debug_info; /* where that table is in ->data */
	unsigned version;
	VEC(struct r2r_entry) entries; /* by function */
};

/** Read the assembly @fd, unless its tables are larger than @limit. */
void r2r_methods_init(struct r2r_methods *methods, int fd, size_t limit);
void r2r_methods_deinit(struct r2r_methods *methods);

/** What the byte at @file_offset was compiled from. */
bool r2r_methods_find(const struct r2r_methods *methods, uint64_t file_offset,
		      struct il_place *place_out);
