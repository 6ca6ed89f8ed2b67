#include "runtime/perf_map_walker.h"

#include "runtime/dotnet/methods.h"
#include "runtime/dotnet/symbol_name.h"
#include "symbols/code_space.h"
#include "symbols/module.h"
#include "symbols/perf_map.h"
#include "symbols/prologue.h"

#include <xxhash.h>

struct cached_rule {
	uint64_t name_hash;
	struct frame_rule rule;
};

struct perf_map_walker {
	struct runtime_walker walker;
	struct perf_map *map;
	struct idmap name_hashes, rule_keys;
	id_list frames;
	VEC(struct cached_rule) rules;
	struct dotnet_methods methods;
	struct dotnet_symbol symbol;
};

static uint32_t frame_of(struct perf_map_walker *w, struct walk *walk, const char *text)
{
	if (!dotnet_symbol_parse(&w->symbol, text, "", false))
		return walk_intern(walk,
				   &(struct frame_text){ .kind = FRAME_MANAGED, .name = text });
	return dotnet_methods_intern(
		&w->methods, dotnet_methods_add(&w->methods, w->symbol.module, &w->symbol.method),
		"", walk->table);
}

/* Returns a hash of the name and place of the code that it pushed, or 0. */
static uint64_t push_frame(struct perf_map_walker *w, struct walk *walk, uint64_t *start_out)
{
	const struct code_region *region = code_space_find(walk->space, walk_address(walk));
	const char *text = region && region->module && region->module->binary ?
				   NULL :
				   perf_map_find(w->map, walk_address(walk), walk->capture->time_ns,
						 start_out);

	if (!text)
		return 0;
	uint64_t hash = XXH3_64bits(text, strlen(text));
	uint32_t index = idmap_intern(&w->name_hashes, hash);

	if (index == w->frames.count)
		VEC_PUSH(&w->frames, frame_of(w, walk, text));
	walk_push(walk, w->frames.items[index]);
	return (hash ^ *start_out) | 1;
}

/* Returns the rule of the frame that it pushed, or NULL. */
static const struct frame_rule *push_with_rule(struct perf_map_walker *w, struct walk *walk)
{
	uint64_t start, hash = push_frame(w, walk, &start);

	if (!hash)
		return NULL;
	struct cached_rule *cached = IDMAP_ITEM(&w->rule_keys, &w->rules,
						walk_address(walk) << 1 | walk->is_interrupted);

	if (cached->name_hash != hash)
		*cached = (struct cached_rule){ hash, prologue_rule_at(walk, start) };
	return &cached->rule;
}

static enum step step(struct runtime_walker *self, struct walk *walk)
{
	const struct frame_rule *rule = push_with_rule((struct perf_map_walker *)self, walk);

	if (!rule)
		return STEP_NOT_MINE;
	return prologue_step(rule, walk) ? STEP_CALLER : STEP_LOST;
}

static bool name(struct runtime_walker *self, struct walk *walk)
{
	const struct frame_rule *rule = push_with_rule((struct perf_map_walker *)self, walk);

	walk->keeps_frame_pointer = rule && frame_rule_may_chain(rule);
	return rule;
}

static void destroy(struct runtime_walker *self)
{
	struct perf_map_walker *w = (struct perf_map_walker *)self;

	perf_map_destroy(w->map);
	idmap_deinit(&w->name_hashes);
	idmap_deinit(&w->rule_keys);
	id_list_deinit(&w->frames);
	free(w->rules.items);
	dotnet_methods_deinit(&w->methods);
	dotnet_symbol_deinit(&w->symbol);
	free(w);
}

struct runtime_walker *perf_map_walker_create(const struct process_access *process,
					      uint32_t inner_pid)
{
	struct perf_map_walker *w = NEW(struct perf_map_walker);

	w->walker = (struct runtime_walker){ .step = step, .name = name, .destroy = destroy };
	w->map = perf_map_create(process, inner_pid);
	return &w->walker;
}
