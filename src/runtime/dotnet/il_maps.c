/*
 * A map names its method but not its code, and a method is compiled several times. A thread sends
 * the two in a row, though: the map after a load, and before the method in a rundown.
 */
#include "runtime/dotnet/il_maps.h"

#include "base/cursor.h"
#include "runtime/dotnet/events.h"

#define METHOD_DEF_TABLE 0x06

/* The runtime cuts a longer map, or goes on in another event. */
#define FULL_MAP 7000

/* Methods that come after that have no lines. */
#define MAX_BOUNDS_SIZE (64 * MIB)

void il_search_add(struct il_search *search, uint32_t code_offset, uint32_t il_offset)
{
	struct il_bound bound = { code_offset, il_offset == IL_PROLOGUE ? 0 : il_offset };

	if (code_offset > search->code_offset || il_offset == IL_EPILOGUE)
		return;
	if (il_offset == IL_NONE) {
		search->unmapped_end = MAX(search->unmapped_end, (uint64_t)code_offset + 1);
		return;
	}
	/* Of statements that start at one address, all but the last have no code. */
	if (!search->has_bound || (COMPARE(code_offset, search->bound.code_offset) ?:
					   COMPARE(bound.il_offset, search->bound.il_offset)) > 0)
		search->bound = bound;
	search->has_bound = true;
}

bool il_search_result(const struct il_search *search, uint32_t *il_offset_out)
{
	*il_offset_out = search->bound.il_offset;
	return search->has_bound && search->unmapped_end <= (uint64_t)search->bound.code_offset + 1;
}

void il_maps_deinit(struct il_maps *maps)
{
	idmap_deinit(&maps->body_keys);
	idmap_deinit(&maps->threads);
	free(maps->bodies.items);
	free(maps->pairs.items);
	buffer_deinit(&maps->bounds);
}

static uint64_t body_key(uint64_t start, uint32_t method)
{
	return start + method * FIBONACCI_FACTOR;
}

/* Forget a map that was read in vain. */
static void drop_map(struct il_maps *maps, const struct il_pair *pair)
{
	if (pair->size && pair->first + pair->size == maps->bounds.size)
		maps->bounds.size = pair->first;
}

static void read_map(struct il_maps *maps, struct il_pair *pair, struct cursor c, bool is_rundown)
{
	uint64_t method_id = cursor_u64(&c);
	bool is_paired = pair->method_id == method_id;
	uint32_t body = is_paired && !is_rundown ? pair->body : 0;
	bool is_continued = is_paired && is_rundown && pair->is_cut;

	cursor_bytes(&c, 9); /* version of the code, extent */
	uint32_t count = cursor_u16(&c);
	struct cursor il = cursor_sub(&c, count * sizeof(uint32_t));
	struct cursor code = cursor_sub(&c, count * sizeof(uint32_t));
	bool is_whole = !c.problem;

	cursor_u16(&c); /* instance */
	bool is_rewritten = cursor_u64(&c); /* by a profiler: the PDB is of other IL */

	*pair = (struct il_pair){ method_id };
	if (count >= FULL_MAP || is_continued) {
		pair->is_cut = true;
		return;
	}
	if (!is_whole || is_rewritten || (!body && !is_rundown) ||
	    maps->bounds.size > MAX_BOUNDS_SIZE)
		return;
	uint32_t first = (uint32_t)maps->bounds.size;

	for (uint32_t last = 0, offset; cursor_left(&il); last = offset) {
		offset = cursor_u32(&code);
		buffer_add_varint(&maps->bounds, offset - last);
		buffer_add_varint(&maps->bounds, cursor_u32(&il) - IL_EPILOGUE);
	}
	uint32_t size = (uint32_t)maps->bounds.size - first;

	if (body) {
		maps->bodies.items[body - 1].first = first;
		maps->bodies.items[body - 1].size = size;
	} else {
		*pair = (struct il_pair){ method_id, 0, first, size };
	}
}

static void read_method(struct il_maps *maps, struct il_pair *pair, struct cursor c,
			const struct code_range *code)
{
	struct il_pair map = pair->is_cut ? (struct il_pair){ 0 } : *pair;
	uint64_t method_id = cursor_u64(&c), module_id = cursor_u64(&c);

	cursor_bytes(&c, 12); /* start, size */
	uint32_t token = cursor_u32(&c), flags = cursor_u32(&c);

	*pair = (struct il_pair){ method_id };
	if (token >> 24 != METHOD_DEF_TABLE ||
	    (flags & (DOTNET_METHOD_IS_DYNAMIC | DOTNET_METHOD_IS_COMPILED)) !=
		    DOTNET_METHOD_IS_COMPILED) {
		drop_map(maps, &map);
		return;
	}
	struct il_body *body =
		IDMAP_ITEM(&maps->body_keys, &maps->bodies, body_key(code->start, code->id));

	if (code->sighting == CODE_LOADED) {
		*body = (struct il_body){ module_id, token & 0xffffff };
		pair->body = (uint32_t)(body - maps->bodies.items) + 1;
	} else if (body->size || map.method_id != method_id) {
		drop_map(maps, &map);
	} else {
		*body = (struct il_body){ module_id, token & 0xffffff, map.first, map.size };
	}
	body->is_replacement = (flags & DOTNET_METHOD_TIER) == DOTNET_TIER_OSR;
}

void il_maps_read(struct il_maps *maps, const struct event *event, const struct code_range *code)
{
	struct cursor c = cursor_over(event->payload, event->payload_size);
	bool is_rundown = !strcmp(event->schema->provider, DOTNET_RUNDOWN_PROVIDER);
	bool is_map = event->schema->role == DOTNET_IL_MAP;

	if (!is_map && (!code->size || code->sighting == CODE_UNLOADED))
		return;
	struct il_pair *pair =
		IDMAP_ITEM(&maps->threads, &maps->pairs, event->tid << 1 | is_rundown);

	if (is_map)
		read_map(maps, pair, c, is_rundown);
	else
		read_method(maps, pair, c, code);
}

const struct il_body *il_maps_body(const struct il_maps *maps, uint64_t start, uint32_t method)
{
	return IDMAP_LOOKUP(&maps->body_keys, &maps->bodies, body_key(start, method));
}

bool il_maps_find(const struct il_maps *maps, const struct il_body *body, uint32_t code_offset,
		  struct il_place *place_out)
{
	struct il_search search = { code_offset };
	struct cursor c = cursor_over(maps->bounds.data, body->first + body->size);

	c.pos = body->first;
	for (uint32_t offset = 0; cursor_left(&c);) {
		offset += (uint32_t)cursor_varint(&c);
		il_search_add(&search, offset, (uint32_t)cursor_varint(&c) + IL_EPILOGUE);
	}
	place_out->row = body->row;
	return il_search_result(&search, &place_out->offset);
}
