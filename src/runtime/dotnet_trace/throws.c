#include "runtime/dotnet_trace/throws.h"

#include "runtime/dotnet_trace/internal_frames.h"

#define MAX_CHAIN 64

static void forget_sites(struct throws *throws)
{
	idmap_deinit(&throws->site_keys);
	throws->sites.count = 0;
	records_destroy(MOVE(throws->waiting));
}

void throws_deinit(struct throws *throws)
{
	forget_sites(throws);
	free(throws->sites.items);
	VEC_EACH (chain, &throws->chains)
		id_list_deinit(&chain->stacks);
	free(throws->chains.items);
	idmap_deinit(&throws->direct_types);
}

/* One exception keeps its type, and does not pass the same place twice. */
enum throw_kind throws_follow(struct throws *throws, uint32_t thread, uint32_t type, uint32_t stack)
{
	while (thread >= throws->chains.count)
		VEC_PUSH(&throws->chains, (struct throw_chain){ 0 });
	struct throw_chain *chain = &throws->chains.items[thread];
	bool follows = chain->type == type && chain->stacks.count < MAX_CHAIN;

	VEC_EACH (passed, &chain->stacks)
		follows &= *passed != stack;
	if (!follows)
		chain->stacks.count = 0;
	chain->type = type;
	VEC_PUSH(&chain->stacks, stack);
	return chain->stacks.count > 1 ? THROW_FOLLOWING : THROW_LEADING;
}

void throws_add(struct throws *throws, const struct profile *profile, uint64_t key,
		struct throw_site site, struct record record)
{
	struct throw_site *known = IDMAP_ITEM(&throws->site_keys, &throws->sites, key);

	site.count = known->count + 1;
	*known = site;
	if (!profile->records)
		return;
	throws->waiting = throws->waiting ?: records_create();
	record.amount = (uint64_t)(known - throws->sites.items);
	records_add(throws->waiting, &record);
}

/* 0 if the top of @stack is no method that has a name. */
static uint32_t method_name(const struct profile *profile, uint32_t stack)
{
	if (stack == STACK_EMPTY)
		return 0;
	const struct frame *top = &profile->frames.items[stacks_frame(&profile->stacks, stack)];

	return top->kind == FRAME_LABEL || top->kind == FRAME_UNNAMED ? 0 : top->name;
}

void throws_judge(struct throws *throws, const struct profile *profile, const uint32_t *named,
		  const uint32_t *types)
{
	VEC_EACH (site, &throws->sites)
		if (site->kind != THROW_FLAGGED &&
		    internal_frames_thrower(profile, named[site->stack]) == THROWER_CODE)
			idmap_intern(&throws->direct_types, site->type);
	VEC_EACH (site, &throws->sites) {
		enum thrower thrower = internal_frames_thrower(profile, named[site->stack]);
		uint32_t stack = internal_frames_drop_throw(profile, named[site->stack]);
		bool is_direct = idmap_find(&throws->direct_types, site->type) != IDMAP_NONE;

		site->is_rethrow = site->kind == THROW_FLAGGED ||
				   (thrower != THROWER_CODE && site->kind == THROW_FOLLOWING) ||
				   (thrower == THROWER_DISPATCH && is_direct);
		site->type_name = profile->frames.items[types[site->type]].name;
		site->method = method_name(profile, stack);
		throws->has_estimate |= thrower == THROWER_DISPATCH && !site->is_rethrow;
		throws->has_stacks |= site->method != 0;
	}
}

bool throws_is_rethrow(const struct throws *throws, uint64_t key)
{
	const struct throw_site *site = IDMAP_LOOKUP(&throws->site_keys, &throws->sites, key);

	return site && site->is_rethrow;
}

struct publisher {
	const struct throws *throws;
	struct records *records;
};

static void publish_record(void *context, const struct record *waiting)
{
	const struct publisher *p = context;
	const struct throw_site *site = &p->throws->sites.items[waiting->amount];

	records_add(
		p->records,
		&(struct record){ site->is_rethrow ? RECORD_RETHROW : RECORD_EXCEPTION,
				  waiting->time_ns, waiting->tid, .name = site->type_name,
				  .detail = site->is_rethrow ? site->method : waiting->detail });
}

void throws_publish(struct throws *throws, struct profile *profile)
{
	uint64_t *counts = profile->info.records.count;

	VEC_EACH (site, &throws->sites) {
		uint64_t moved = site->is_rethrow ? MIN(site->count, counts[RECORD_EXCEPTION]) : 0;

		counts[RECORD_EXCEPTION] -= moved;
		counts[RECORD_RETHROW] += moved;
	}
	records_replay(throws->waiting, RECORD_EXCEPTION, publish_record,
		       &(struct publisher){ throws, profile->records });
	if (profile->records && throws->has_stacks)
		profile->records->lists[RECORD_RETHROW].coverage = COVERAGE_RECORDED;
	forget_sites(throws);
}
