#include "report/thread_groups.h"

#include "base/slice.h"
#include "base/units.h"
#include "model/charges.h"
#include "report/stack_text.h"

#include <inttypes.h>

#define MAX_IDLE_NAMES 6

/* In the order in which they are shown. */
enum interest {
	IN_DEADLOCK,
	BLOCKED_FINALIZER,
	OWNS_WANTED_LOCK,
	WAITS_FOR_LOCK,
	RUNS_APPLICATION,
	IN_APPLICATION,
	RUNS_ELSEWHERE,
	BUSY_ELSEWHERE,
	IDLE_MANAGED,
	IDLE_NATIVE,
	IDLE_UNSEEN,
};

struct group {
	const struct seen_thread *first;
	size_t count;
	enum interest interest;
};

typedef VEC(struct group) group_list;

/* Frames that differ only in how their code is run are one place: the first that was met. */
static void merge_places(struct thread_groups *g)
{
	struct profile *profile = g->profile;
	SCOPED(idmap_deinit) struct idmap places = { 0 };
	SCOPED(id_list_deinit) id_list firsts = { 0 };
	SCOPED(id_list_deinit) id_list frames = { 0 };

	VEC_EACH (thread, &g->threads) {
		stacks_unfold(&profile->stacks, thread->stack, &frames);
		for (thread->stack = STACK_EMPTY; frames.count;) {
			uint32_t id = frames.items[--frames.count];
			const struct frame *frame = &profile->frames.items[id];
			uint32_t *first =
				IDMAP_ITEM(&places, &firsts, idmap_pair(frame->box, frame->line));

			*first = *first ?: id + 1;
			thread->stack = stacks_push(&profile->stacks, thread->stack, *first - 1);
		}
	}
}

static int compare_doings(const struct seen_thread *a, const struct seen_thread *b)
{
	if (a->stack != b->stack)
		return COMPARE(a->stack, b->stack);
	if (a->waiter != b->waiter && !(a->waiter && b->waiter))
		return COMPARE(!a->waiter, !b->waiter);
	if (a->waiter && a->waiter->lock != b->waiter->lock)
		return COMPARE(a->waiter->lock, b->waiter->lock);
	if (a->waiter && a->waiter->deadlock != b->waiter->deadlock)
		return COMPARE(a->waiter->deadlock, b->waiter->deadlock);
	return strcmp(a->state, b->state) ?: strcmp(a->channel, b->channel);
}

static int by_doing(const void *left, const void *right)
{
	const struct seen_thread *a = left, *b = right;

	return compare_doings(a, b) ?: COMPARE(a->tid, b->tid);
}

static int by_interest(const void *left, const void *right)
{
	const struct group *a = left, *b = right;

	return COMPARE(a->interest, b->interest)   ?:
		       COMPARE(b->count, a->count) ?:
						     COMPARE(a->first->tid, b->first->tid);
}

static bool has_managed(const struct profile *profile, uint32_t stack)
{
	for (; stack; stack = stacks_parent(&profile->stacks, stack))
		if (frame_kind_is_managed(
			    profile->frames.items[stacks_frame(&profile->stacks, stack)].kind))
			return true;
	return false;
}

static enum interest interest_of(const struct thread_groups *g, const struct seen_thread *thread,
				 const struct idmap *owners)
{
	const struct wait_thread *finalizer = blockage_finalizer(&g->blockage);
	bool is_idle = thread->is_resting &&
		       (!thread->stack || charge_of(g->profile, thread->stack).is_idle);

	if (thread->waiter && thread->waiter->deadlock)
		return IN_DEADLOCK;
	if (finalizer && finalizer->tid == thread->tid)
		return BLOCKED_FINALIZER;
	if (thread->waiter)
		return WAITS_FOR_LOCK;
	if (idmap_find(owners, thread->tid) != IDMAP_NONE)
		return OWNS_WANTED_LOCK;
	if (is_idle && has_managed(g->profile, thread->stack))
		return IDLE_MANAGED;
	if (is_idle)
		return thread->stack ? IDLE_NATIVE : IDLE_UNSEEN;
	if (stack_has_application(g->profile, thread->stack))
		return thread->is_resting ? IN_APPLICATION : RUNS_APPLICATION;
	return thread->is_resting ? BUSY_ELSEWHERE : RUNS_ELSEWHERE;
}

static group_list find_groups(struct thread_groups *g)
{
	SCOPED(idmap_deinit) struct idmap owners = { 0 };
	group_list groups = { 0 };

	if (g->blockage.locks)
		VEC_EACH (owner, &g->blockage.locks->owners)
			idmap_intern(&owners, owner->tid);
	merge_places(g);
	VEC_SORT(&g->threads, by_doing);
	VEC_EACH (thread, &g->threads) {
		if (!groups.count || compare_doings(thread - 1, thread))
			VEC_PUSH(&groups, (struct group){ thread, 0, IDLE_UNSEEN });
		struct group *group = &groups.items[groups.count - 1];
		enum interest interest = interest_of(g, thread, &owners);

		group->count++;
		group->interest = MIN(group->interest, interest);
	}
	VEC_SORT(&groups, by_interest);
	return groups;
}

static void print_group(struct buffer *out, const struct thread_groups *g,
			const struct group *group)
{
	const struct seen_thread *first = group->first;

	buffer_printf(out, "\n%s thread%s %s%s%s:", units_count(group->count).text,
		      group->count > 1 ? "s" : "", first->state, *first->channel ? " in " : "",
		      first->channel);
	for (size_t i = 0; i < group->count; i++)
		buffer_printf(out, "%s %" PRIu64 "%s%s%s", i ? "," : "", first[i].tid,
			      *first[i].name ? " (" : "", first[i].name, *first[i].name ? ")" : "");
	buffer_add_byte(out, '\n');
	if (first->waiter)
		blockage_print_wait(out, &g->blockage, first->waiter);
	stack_print_text(out, g->profile, first->stack, g->blockage.is_inverted);
}

struct idle_name {
	struct slice stem;
	size_t count;
};

static int by_count(const void *left, const void *right)
{
	const struct idle_name *a = left, *b = right;

	return COMPARE(b->count, a->count) ?: strcmp(a->stem.text, b->stem.text);
}

/* The threads of a pool differ only in the number at the end of their names. */
static void print_idle(struct buffer *out, const struct group *first, const struct group *end)
{
	SCOPED(strtab_deinit) struct strtab stems = { 0 };
	SCOPED(idmap_deinit) struct idmap ids = { 0 };
	VEC(struct idle_name) names = { 0 };
	size_t total = 0;

	for (const struct group *group = first; group < end; group++)
		for (size_t i = 0; i < group->count; i++, total++) {
			struct slice stem =
				slice_of(*group->first[i].name ? group->first[i].name : "unnamed");

			while (stem.size > 1 && strchr("0123456789#-_ ", slice_last(stem)))
				stem.size--;
			struct idle_name *name = IDMAP_ITEM(
				&ids, &names, strtab_intern(&stems, stem.text, stem.size));

			*name = (struct idle_name){ stem, name->count + 1 };
		}
	VEC_SORT(&names, by_count);
	buffer_printf(out, "\n%s idle thread%s:", units_count(total).text, total > 1 ? "s" : "");
	for (size_t i = 0; i < MIN(names.count, MAX_IDLE_NAMES); i++) {
		buffer_add_text(out, i ? ", " : " ");
		if (names.items[i].count > 1)
			buffer_printf(out, "%s ", units_count(names.items[i].count).text);
		slice_print(out, names.items[i].stem);
	}
	buffer_printf(out, "%s (--all shows their stacks)\n",
		      names.count > MAX_IDLE_NAMES ? " and others" : "");
	free(names.items);
}

void thread_groups_print_text(struct buffer *out, struct thread_groups *groups)
{
	const struct trace_info *info = &groups->profile->info;
	group_list list = find_groups(groups);
	size_t at = 0;

	buffer_printf(out, "%s%s%s: %s thread%s in %s group%s, by the %s engine\n", groups->process,
		      info->runtime ? ", " : "", info->runtime ?: "",
		      units_count(groups->threads.count).text,
		      groups->threads.count != 1 ? "s" : "", units_count(list.count).text,
		      list.count != 1 ? "s" : "", info->engine);
	blockage_print_findings(out, &groups->blockage);
	for (; at < list.count && list.items[at].interest <= IN_APPLICATION; at++)
		print_group(out, groups, &list.items[at]);
	blockage_print_awaiting(out, &groups->blockage, groups->shows_all);
	for (; at < list.count && (groups->shows_all || list.items[at].interest < IDLE_MANAGED);
	     at++)
		print_group(out, groups, &list.items[at]);
	if (at < list.count)
		print_idle(out, list.items + at, list.items + list.count);
	free(list.items);
}

static void print_group_json(struct json *json, const struct thread_groups *g,
			     const struct group *group)
{
	const struct seen_thread *first = group->first;

	json_open(json, NULL, '{');
	json_string(json, "state", first->state);
	json_string(json, "wait_channel", *first->channel ? first->channel : NULL);
	json_bool(json, "idle", group->interest >= IDLE_MANAGED);
	blockage_print_wait_json(json, &g->blockage, first->waiter);
	json_open(json, "threads", '[');
	for (size_t i = 0; i < group->count; i++) {
		json_open(json, NULL, '{');
		json_number(json, "tid", first[i].tid);
		if (first[i].outer_tid)
			json_number(json, "outer_tid", first[i].outer_tid);
		json_string(json, "name", first[i].name);
		json_close(json, '}');
	}
	json_close(json, ']');
	stack_print_json(json, g->profile, first->stack, g->blockage.is_inverted);
	json_close(json, '}');
}

void thread_groups_print_json(struct buffer *out, struct thread_groups *groups)
{
	const struct trace_info *info = &groups->profile->info;
	group_list list = find_groups(groups);
	struct json json = { .out = out };

	json_open(&json, NULL, '{');
	json_string(&json, "process", groups->process);
	json_string(&json, "runtime", info->runtime);
	json_string(&json, "engine", info->engine);
	json_number(&json, "thread_count", groups->threads.count);
	blockage_print_json(&json, &groups->blockage);
	json_open(&json, "groups", '[');
	VEC_EACH (group, &list)
		print_group_json(&json, groups, group);
	json_close(&json, ']');
	json_close(&json, '}');
	free(list.items);
}
