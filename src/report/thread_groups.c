#include "report/thread_groups.h"

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "model/filter.h"

#include <inttypes.h>

/* A recursion through up to this many functions is shown once. */
#define MAX_CYCLE 8
#define MIN_REPEATS 4

struct group {
	const struct seen_thread *first;
	size_t count;
	bool has_application; /* a frame of its stack is not the runtime's */
	bool has_managed;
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
	return strcmp(a->state, b->state) ?: strcmp(a->channel, b->channel);
}

static int by_doing(const void *left, const void *right)
{
	const struct seen_thread *a = left, *b = right;

	return compare_doings(a, b) ?: COMPARE(a->tid, b->tid);
}

/* The application's threads first, and the runtime's own last; of each, the largest groups. */
static int by_interest(const void *left, const void *right)
{
	const struct group *a = left, *b = right;
	int a_rank = a->has_application + a->has_managed + !!a->first->stack;
	int b_rank = b->has_application + b->has_managed + !!b->first->stack;

	if (a_rank != b_rank)
		return COMPARE(b_rank, a_rank);
	return COMPARE(b->count, a->count) ?: COMPARE(a->first->tid, b->first->tid);
}

static struct group group_from(const struct profile *profile, const struct seen_thread *thread)
{
	const struct stacks *stacks = &profile->stacks;
	struct group group = { thread };

	for (uint32_t stack = thread->stack; stack; stack = stacks_parent(stacks, stack)) {
		enum frame_kind kind = profile->frames.items[stacks_frame(stacks, stack)].kind;

		group.has_application |= kind == FRAME_MANAGED;
		group.has_managed |= frame_kind_is_managed(kind);
	}
	return group;
}

static group_list find_groups(struct thread_groups *g)
{
	group_list groups = { 0 };

	merge_places(g);
	VEC_SORT(&g->threads, by_doing);
	VEC_EACH (thread, &g->threads) {
		if (!groups.count || compare_doings(thread - 1, thread))
			VEC_PUSH(&groups, group_from(g->profile, thread));
		groups.items[groups.count - 1].count++;
	}
	VEC_SORT(&groups, by_interest);
	return groups;
}

static void unfold(const struct thread_groups *g, const struct group *group, id_list *frames)
{
	uint32_t stack = group->first->stack;

	stacks_unfold(&g->profile->stacks,
		      g->is_inverted ? filter_invert_stack(g->profile, stack) : stack, frames);
}

static void print_frame(struct buffer *out, const struct profile *profile, uint32_t id)
{
	const struct frame *frame = &profile->frames.items[id];

	buffer_printf(out, "    %s", profile_frame_name(profile, id));
	if (frame->line && frame->file)
		buffer_printf(out, "  %s:%u",
			      text_basename(strtab_get(&profile->strings, frame->file)),
			      frame->line);
	else if (frame->line)
		buffer_printf(out, "  line %u", frame->line);
	else if (frame->kind == FRAME_NATIVE && frame->module)
		buffer_printf(out, "  %s", profile_frame_module(profile, id));
	buffer_add_byte(out, '\n');
}

/* How often the @cycle frames from @start on come again at once. */
static size_t count_repeats(const id_list *frames, size_t start, size_t cycle)
{
	size_t end = start + cycle;

	while (end < frames->count && frames->items[end] == frames->items[end - cycle])
		end++;
	return (end - start) / cycle - 1;
}

/* How many frames from @start on have no name and lie in one module, as a stripped runtime's do. */
static size_t count_unnamed(const struct profile *profile, const id_list *frames, size_t start)
{
	const struct frame *all = profile->frames.items;
	uint32_t module = all[frames->items[start]].module;
	size_t end = start;

	while (module && end < frames->count && all[frames->items[end]].kind == FRAME_UNNAMED &&
	       all[frames->items[end]].module == module)
		end++;
	return end - start;
}

static void print_frames(struct buffer *out, const struct profile *profile, const id_list *frames)
{
	for (size_t at = 0; at < frames->count;) {
		size_t cycle = 1, unnamed = profile->raw ? 0 : count_unnamed(profile, frames, at);

		if (unnamed > 1) {
			buffer_printf(out, "    ... %zu frames in %s\n", unnamed,
				      profile_frame_module(profile, frames->items[at]));
			at += unnamed;
			continue;
		}
		while (cycle <= MAX_CYCLE && count_repeats(frames, at, cycle) < MIN_REPEATS)
			cycle++;
		if (cycle > MAX_CYCLE) {
			print_frame(out, profile, frames->items[at++]);
			continue;
		}
		size_t repeats = count_repeats(frames, at, cycle);

		for (size_t i = 0; i < cycle; i++)
			print_frame(out, profile, frames->items[at + i]);
		buffer_printf(out, "    ... the last %zu frame%s %s more times\n", cycle,
			      cycle > 1 ? "s" : "", units_count(repeats).text);
		at += cycle * (repeats + 1);
	}
}

static void print_group(struct buffer *out, const struct thread_groups *g,
			const struct group *group)
{
	const struct seen_thread *first = group->first;
	SCOPED(id_list_deinit) id_list frames = { 0 };

	buffer_printf(out, "\n%s thread%s %s%s%s:", units_count(group->count).text,
		      group->count > 1 ? "s" : "", first->state, *first->channel ? " in " : "",
		      first->channel);
	for (size_t i = 0; i < group->count; i++)
		buffer_printf(out, "%s %" PRIu64 "%s%s%s", i ? "," : "", first[i].tid,
			      *first[i].name ? " (" : "", first[i].name, *first[i].name ? ")" : "");
	buffer_add_text(out, first->stack ? "\n" : "\n    [no stack]\n");
	unfold(g, group, &frames);
	print_frames(out, g->profile, &frames);
}

void thread_groups_print_text(struct buffer *out, struct thread_groups *groups)
{
	const struct trace_info *info = &groups->profile->info;
	group_list list = find_groups(groups);

	buffer_printf(out, "%s%s%s: %s thread%s in %s group%s, by the %s engine\n", groups->process,
		      info->runtime ? ", " : "", info->runtime ?: "",
		      units_count(groups->threads.count).text, groups->threads.count > 1 ? "s" : "",
		      units_count(list.count).text, list.count > 1 ? "s" : "", info->engine);
	VEC_EACH (group, &list)
		print_group(out, groups, group);
	free(list.items);
}

static void print_frame_json(struct json *json, const struct profile *profile, uint32_t id)
{
	const struct frame *frame = &profile->frames.items[id];

	json_open(json, NULL, '{');
	json_string(json, "name", profile_frame_name(profile, id));
	json_string(json, "module", profile_frame_module(profile, id));
	json_bool(json, "managed", frame_kind_is_managed(frame->kind));
	if (frame->file)
		json_string(json, "file", strtab_get(&profile->strings, frame->file));
	if (frame->line)
		json_number(json, "line", frame->line);
	json_close(json, '}');
}

static void print_group_json(struct json *json, const struct thread_groups *g,
			     const struct group *group)
{
	const struct seen_thread *first = group->first;
	SCOPED(id_list_deinit) id_list frames = { 0 };

	json_open(json, NULL, '{');
	json_string(json, "state", first->state);
	json_string(json, "wait_channel", *first->channel ? first->channel : NULL);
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
	json_open(json, "frames", '[');
	unfold(g, group, &frames);
	VEC_EACH (frame, &frames)
		print_frame_json(json, g->profile, *frame);
	json_close(json, ']');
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
	json_open(&json, "groups", '[');
	VEC_EACH (group, &list)
		print_group_json(&json, groups, group);
	json_close(&json, ']');
	json_close(&json, '}');
	free(list.items);
}
