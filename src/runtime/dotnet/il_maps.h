/* il_maps.h: which IL each piece of JIT-compiled code came from, by the runtime's events. */
#pragma once

#include "base/buffer.h"
#include "base/idmap.h"
#include "model/event.h"
#include "symbols/code_map.h"

/* What a map has in place of an IL offset. */
#define IL_NONE ((uint32_t)-1)
#define IL_PROLOGUE ((uint32_t)-2)
#define IL_EPILOGUE ((uint32_t)-3)

struct il_place {
	uint32_t row; /* of the method, in its assembly's MethodDef table */
	uint32_t offset;
};

struct il_bound {
	uint32_t code_offset, il_offset;
};

/** Finds the IL at ->code_offset among a method's bounds, which come in any order. */
struct il_search {
	uint32_t code_offset; /* set this; the rest is zeroes */
	bool has_bound;
	struct il_bound bound; /* the last that is IL or a prologue */
	uint64_t unmapped_end; /* the code offset + 1 of the last IL_NONE */
};

void il_search_add(struct il_search *search, uint32_t code_offset, uint32_t il_offset);

/** A prologue counts as the start of the IL, and an epilogue as the IL before it. */
bool il_search_result(const struct il_search *search, uint32_t *il_offset_out);

struct il_body {
	uint64_t module_id;
	uint32_t row;
	uint32_t first, size; /* bytes in ->bounds */
	bool is_replacement; /* it was compiled for on-stack replacement */
};

/* What a thread has sent of a pair of events. */
struct il_pair {
	uint64_t method_id;
	uint32_t body; /* the index + 1 of code that waits for its map; or 0 */
	uint32_t first, size; /* of a map that waits for its code */
	bool is_cut;
};

/** All zeroes is none. */
struct il_maps {
	struct idmap body_keys, threads;
	VEC(struct il_body) bodies;
	VEC(struct il_pair) pairs;
	struct buffer bounds; /* two varints each: the step in the code, and the IL offset + 3 */
};

void il_maps_deinit(struct il_maps *maps);

/** Learn from an event that names code. @code is what dotnet_methods_read() made of it. */
void il_maps_read(struct il_maps *maps, const struct event *event, const struct code_range *code);

/** The JIT-compiled method with the index @method at @start; NULL if it has no IL in a module. */
const struct il_body *il_maps_body(const struct il_maps *maps, uint64_t start, uint32_t method);

/** What the code at @code_offset in @body was compiled from. */
bool il_maps_find(const struct il_maps *maps, const struct il_body *body, uint32_t code_offset,
		  struct il_place *place_out);
