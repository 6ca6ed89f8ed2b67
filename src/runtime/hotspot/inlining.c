#include "runtime/hotspot/inlining.h"

#include "runtime/hotspot/methods.h"
#include "runtime/hotspot/stretch.h"

#include <time.h>

#define MAX_CACHE_SIZE (16 * MIB)

/*
 * A large app has thousands of compiled methods, and following one can take milliseconds. That may
 * use 1/20 of a CPU, after a first 300 ms. The hotter a method, the sooner its turn comes.
 */
#define CPU_SHARE 20
#define CREDIT_NS (300 * NS_PER_MS * CPU_SHARE)

void inlining_deinit(struct inlining *inlining)
{
	VEC_EACH (map, &inlining->maps)
		safepoint_map_deinit(map);
	free(inlining->maps.items);
	idmap_deinit(&inlining->by_serial);
	id_list_deinit(&inlining->steps);
	*inlining = (struct inlining){ .paid_ns = inlining->paid_ns };
}

static uint64_t cpu_time_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

/* It is empty if the code cannot be followed, and NULL if there is no time for that now. */
static const struct safepoint_map *map_of(struct inlining *inlining, struct jvm *jvm,
					  struct blobs *blobs, const struct blob *blob,
					  uint64_t time_ns)
{
	struct safepoint_map *map =
		IDMAP_LOOKUP(&inlining->by_serial, &inlining->maps, blob->serial);

	if (map || inlining->paid_ns > time_ns + CREDIT_NS)
		return map;

	uint64_t start_ns = cpu_time_ns();

	if (inlining->size > MAX_CACHE_SIZE)
		inlining_deinit(inlining);
	map = IDMAP_ITEM(&inlining->by_serial, &inlining->maps, blob->serial);
	if (!safepoint_map_init(map, jvm, blobs, blob, time_ns))
		safepoint_map_deinit(map);
	inlining->paid_ns =
		MAX(inlining->paid_ns, time_ns) + CPU_SHARE * (cpu_time_ns() - start_ns);
	inlining->size += map->size + sizeof(*map);
	return map;
}

/* The method at @depth that @step is in or under, and in *@bci_out where that is then. */
static uint32_t ancestor(const struct inline_tree *tree, uint32_t step, unsigned depth,
			 int32_t *bci_out)
{
	uint32_t index = tree->steps.items[step].method;

	*bci_out = tree->steps.items[step].bci;
	for (; tree->methods.items[index].depth > depth; index = tree->methods.items[index].caller)
		*bci_out = tree->methods.items[index].caller_bci;
	return index;
}

/*
 * List the methods that @steps are in, down to @depth, or with @keeps_loops down to any that has a
 * loop. Fails if there are too many.
 */
static bool list_methods(const struct inline_tree *tree, const id_list *steps, unsigned depth,
			 bool keeps_loops, struct inlined_place *place)
{
	struct candidate found[MAX_CANDIDATES];
	size_t count = 0;

	VEC_EACH (step, steps) {
		const struct inlined_method *in =
			&tree->methods.items[tree->steps.items[*step].method];
		size_t i = 0;

		while (in->depth > depth && !(keeps_loops && in->has_loop))
			in = &tree->methods.items[in->caller];
		while (i < count &&
		       (found[i].method != in->method || found[i].is_open != in->is_open))
			i++;
		if (i == MAX_CANDIDATES)
			return false;
		found[i] = (struct candidate){ in->method, in->is_open };
		count = MAX(count, i + 1);
	}
	if (count == 1 && !found[0].is_open)
		return true; /* it tells no more than what is there */
	memcpy(place->candidates, found, count * sizeof(*found));
	place->candidate_count = count;
	return true;
}

/* Whether all @steps have one method at @depth, be it in several copies. */
static bool agree(const struct inline_tree *tree, const id_list *steps, unsigned depth,
		  struct scope *scope_out)
{
	int32_t bci;

	*scope_out = (struct scope){ 0, INT32_MAX };
	VEC_EACH (step, steps) {
		const struct inlined_method *in =
			&tree->methods.items[ancestor(tree, *step, depth, &bci)];

		if (in->depth < depth || in->is_open ||
		    (scope_out->method && in->method != scope_out->method))
			return false;
		*scope_out = (struct scope){ in->method, MIN(bci, scope_out->bci) };
	}
	return true;
}

static void describe(const struct inline_tree *tree, const id_list *steps,
		     struct inlined_place *place)
{
	struct scope outermost_first[MAX_SCOPES];
	unsigned agreed = 0, deepest = 0;

	VEC_EACH (step, steps)
		deepest = MAX(deepest, tree->methods.items[tree->steps.items[*step].method].depth);
	while (agreed < MAX_SCOPES && agree(tree, steps, agreed, &outermost_first[agreed]))
		agreed++;
	for (place->scope_count = 0; place->scope_count < agreed; place->scope_count++)
		place->scopes[place->scope_count] =
			outermost_first[agreed - 1 - place->scope_count];
	place->is_exact = agreed > deepest;

	/* As deep as the list stays short: a method in it then stands for its callees too. */
	for (int keeps_loops = false; keeps_loops <= true; keeps_loops++)
		for (unsigned depth = agreed - (unsigned)keeps_loops;
		     depth <= deepest && list_methods(tree, steps, depth, keeps_loops, place);)
			depth++;
}

void inlining_find(struct inlining *inlining, struct jvm *jvm, struct blobs *blobs,
		   const struct blob *blob, uint64_t address, uint64_t time_ns,
		   struct inlined_place *place_out)
{
	uint64_t offset = address - blob->code;
	struct neighbours neighbours;

	place_out->scopes[0] = (struct scope){ nmethod_method(jvm, blob), BCI_NONE };
	place_out->scope_count = 1;
	place_out->is_exact = false;
	place_out->candidate_count = 0;

	const struct safepoint_map *map = map_of(inlining, jvm, blobs, blob, time_ns);

	place_out->is_deferred = !map;
	if (!map || !safepoint_map_find(map, offset, &neighbours))
		return;
	stretch_find(&map->tree, &neighbours, &inlining->steps);
	describe(&map->tree, &inlining->steps, place_out);
}
