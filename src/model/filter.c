#include "model/filter.h"

#include "base/text.h"
#include "model/contexts.h"
#include "model/requests.h"

#include <fnmatch.h>

enum match { MATCH_INCLUDE = 1 << 0, MATCH_EXCLUDE = 1 << 1, MATCH_CALLERS = 1 << 2 };

void filter_options_deinit(struct filter_options *options)
{
	string_list_deinit(&options->threads);
	string_list_deinit(&options->includes);
	string_list_deinit(&options->excludes);
	string_list_deinit(&options->routes);
}

static void filter_destroy(struct filter *filter)
{
	VEC_EACH (name, &filter->thread_names)
		free(*name);
	VEC_EACH (pattern, &filter->patterns)
		pattern_deinit(pattern);
	free(filter->tids.items);
	free(filter->thread_names.items);
	free(filter->patterns.items);
	free(filter->frames.items);
	free(filter->stacks.items);
	free(filter);
}

static struct error *parse_threads(struct filter *filter, const char *list)
{
	SCOPED(mem_drop) char *copy = mem_strdup(list);
	uint64_t tid;

	for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
		item = text_trim(item);
		if (!*item)
			return error_create(ERROR_USAGE, "--thread takes ids and names, not '%s'",
					    list);
		if (units_parse_number(item, 0, UINT64_MAX, &tid))
			VEC_PUSH(&filter->tids, tid);
		else
			VEC_PUSH(&filter->thread_names, mem_strdup(item));
	}
	return NULL;
}

static struct error *add_pattern(struct filter *filter, const char *text)
{
	struct pattern pattern;

	TRY(pattern_init(&pattern, text));
	VEC_PUSH(&filter->patterns, pattern);
	return NULL;
}

struct error *filter_attach(struct profile *profile, const struct filter_options *options)
{
	if (!options->from && !options->to && !options->threads.count && !options->includes.count &&
	    !options->excludes.count && !options->routes.count && !options->callers &&
	    !options->inverts)
		return NULL;
	struct filter *filter = profile->filter = NEW(struct filter);

	filter->options = options;
	profile->destroy_filter = filter_destroy;
	if (options->routes.count)
		profile->records = records_create();
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++) {
		profile->series[kind].by_thread = filter_has_threads(profile);
		profile->series[kind].range = filter_has_range(profile) ? &filter->range : NULL;
	}
	TRY(time_range_parse(&filter->range, options->from, options->to, &profile->info));
	VEC_EACH (list, &options->threads)
		TRY(parse_threads(filter, *list));
	VEC_EACH (text, &options->includes)
		TRY(add_pattern(filter, *text));
	VEC_EACH (text, &options->excludes)
		TRY(add_pattern(filter, *text));
	return options->callers ? add_pattern(filter, options->callers) : NULL;
}

uint64_t filter_duration_ns(const struct profile *profile)
{
	uint64_t begin_ns = 0, end_ns = profile->info.duration_ns;

	if (filter_has_range(profile))
		time_range_clip(&profile->filter->range, 0, end_ns, &begin_ns, &end_ns);
	return end_ns - begin_ns;
}

bool filter_keeps_thread(const struct profile *profile, const struct thread *thread)
{
	if (!filter_has_threads(profile))
		return true;
	const char *name = strtab_get(&profile->strings, thread->name);

	VEC_EACH (tid, &profile->filter->tids)
		if (*tid == thread->tid)
			return true;
	VEC_EACH (wanted, &profile->filter->thread_names)
		if (!strcasecmp(*wanted, name) || !fnmatch(*wanted, name, FNM_CASEFOLD))
			return true;
	return false;
}

bool filter_keeps_tid(const struct profile *profile, uint64_t tid)
{
	return !filter_has_threads(profile) ||
	       filter_keeps_thread(profile,
				   IDMAP_LOOKUP(&profile->thread_index, &profile->threads, tid) ?:
					   &(struct thread){ tid });
}

/* A pattern may leave out the HTTP method. */
bool filter_keeps_route(const struct profile *profile, uint32_t route)
{
	if (!filter_has_routes(profile))
		return true;
	const char *name = strtab_get(&profile->strings, route), *space = strchr(name, ' ');

	VEC_EACH (pattern, &profile->filter->options->routes)
		if (route && (!fnmatch(*pattern, name, FNM_CASEFOLD) ||
			      (space && !fnmatch(*pattern, space + 1, FNM_CASEFOLD))))
			return true;
	return false;
}

static uint8_t match_name(const struct filter *filter, const char *name)
{
	size_t includes = filter->options->includes.count;
	size_t excludes = filter->options->excludes.count;
	uint8_t matches = 0;

	for (size_t i = 0; i < filter->patterns.count; i++)
		if (pattern_matches(&filter->patterns.items[i], name))
			matches |= i < includes		   ? MATCH_INCLUDE :
				   i < includes + excludes ? MATCH_EXCLUDE :
							     MATCH_CALLERS;
	return matches;
}

static uint8_t match_frame(const struct profile *profile, uint32_t frame)
{
	struct filter *filter = profile->filter;

	for (size_t next; (next = filter->frames.count) <= frame;) {
		const struct frame *f = &profile->frames.items[next];
		uint8_t matches =
			f->box < next ? filter->frames.items[f->box] :
					match_name(filter, strtab_get(&profile->strings, f->name));

		VEC_PUSH(&filter->frames, matches);
	}
	return filter->frames.items[frame];
}

uint32_t filter_stack(const struct profile *profile, uint32_t stack)
{
	struct filter *filter = profile->filter;

	if (!filter_has_frames(profile))
		return stack;
	if (!filter->stacks.count)
		VEC_PUSH(&filter->stacks, (struct stack_verdict){ 0 });
	for (uint32_t next; (next = (uint32_t)filter->stacks.count) <= stack;) {
		struct stack_verdict v =
			filter->stacks.items[stacks_parent(&profile->stacks, next)];

		v.matches |= match_frame(profile, stacks_frame(&profile->stacks, next));
		if (!v.called && v.matches & MATCH_CALLERS)
			v.called = next;
		VEC_PUSH(&filter->stacks, v);
	}
	struct stack_verdict verdict = filter->stacks.items[stack];

	if (verdict.matches & MATCH_EXCLUDE ||
	    (filter->options->includes.count && !(verdict.matches & MATCH_INCLUDE)))
		return STACK_DROPPED;
	return filter->options->callers ? verdict.called ?: STACK_DROPPED : stack;
}

struct error *filter_check_input(const struct profile *profile)
{
	if (filter_has_range(profile) && profile->info.lacks_times)
		return error_create(ERROR_FAILED,
				    "--from and --to need times, and this %s file has only sums",
				    profile->info.format);
	if (filter_has_threads(profile) && profile->info.lacks_threads)
		return error_create(ERROR_FAILED,
				    "--thread needs threads, and this %s file has none",
				    profile->info.format);
	if (filter_has_routes(profile) && !(profile->requests && profile->requests->has_routes))
		return error_create(ERROR_FAILED,
				    "--route needs routes, and they were not recorded; `sideflame "
				    "collect --profile requests` records those of ASP.NET Core");
	return NULL;
}

struct selection {
	const struct profile *profile;
	const bool *keeps_thread;
};

static uint32_t select_sample(void *context, const struct sample *sample)
{
	const struct selection *s = context;

	return sample->thread == THREAD_OUT_OF_RANGE || !s->keeps_thread[sample->thread] ?
		       STACK_DROPPED :
		       sample->stack;
}

/* Replace each stack in @series, timeline and all, with what @change returns. */
static void change_stacks(struct profile *profile, struct series *series,
			  uint32_t (*change)(struct profile *profile, uint32_t stack))
{
	size_t count = stacks_count(&profile->stacks);
	SCOPED(mem_drop) uint32_t *map = mem_alloc(count, sizeof(*map));

	memset(map, 0xff, count * sizeof(*map));
	VEC_EACH (sample, &series->samples)
		if (map[sample->stack] == STACK_DROPPED)
			map[sample->stack] = change(profile, sample->stack);
	series_renumber(series, map, count);
}

static uint32_t select_stack(struct profile *profile, uint32_t stack)
{
	return filter_stack(profile, stack);
}

static uint32_t select_call(void *profile, uint32_t stack)
{
	return filter_stack(profile, stack) == STACK_DROPPED ? STACK_DROPPED : stack;
}

static void apply(struct profile *profile)
{
	SCOPED(mem_drop) bool *keeps = mem_alloc(profile->threads.count + 1, sizeof(*keeps));

	keeps[0] = true;
	for (size_t i = 0; i < profile->threads.count; i++)
		keeps[i] = filter_keeps_thread(profile, &profile->threads.items[i]);
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++) {
		struct series *series = &profile->series[kind];

		series->unfiltered_weight = series->weight;
		series_restack(series, select_sample, &(struct selection){ profile, keeps });
		for (uint32_t i = 0; series->timeline && i < profile->threads.count; i++)
			if (!keeps[i])
				timeline_forget(series->timeline, i);
		if (series->wanted && filter_has_routes(profile))
			contexts_filter(profile, series, filter_keeps_route);
		if (series->wanted && filter_has_frames(profile))
			change_stacks(profile, series, select_stack);
	}
	if (profile->requests && filter_has_frames(profile))
		requests_restack(profile->requests, select_call, profile);
}

void filter_apply(struct profile *profile)
{
	if (profile->filter && !profile->filter->is_merged)
		apply(profile);
	contexts_charge_cpu(profile);
}

uint32_t filter_invert_stack(struct profile *profile, uint32_t stack)
{
	struct stacks *stacks = &profile->stacks;
	uint32_t inverted = STACK_EMPTY;

	for (; stack && stacks_count(stacks) <= STACK_MAX_NODES;
	     stack = stacks_parent(stacks, stack))
		inverted = stacks_push(stacks, inverted, stacks_frame(stacks, stack));
	return inverted;
}

struct error *filter_shape_for_graph(struct profile *profile, struct series *series)
{
	const struct filter_options *options = profile->filter ? profile->filter->options : NULL;

	if (!options || !(options->inverts || options->callers) || !series->weight)
		return NULL;
	change_stacks(profile, series, filter_invert_stack);
	series->is_inverted = true;
	if (stacks_count(&profile->stacks) > STACK_MAX_NODES)
		return error_create(ERROR_FAILED,
				    "inverted, its stacks hold more than the limit of 30 million "
				    "frames; keep fewer with --include or --callers");
	return NULL;
}

static uint32_t leave_callers(struct profile *profile, uint32_t stack)
{
	return stacks_parent(&profile->stacks, stack) ?:
							stacks_push(&profile->stacks, STACK_EMPTY,
								    profile_frame(profile, "[no caller]", "", FRAME_LABEL));
}

void filter_shape_for_table(struct profile *profile, struct series *series)
{
	if (profile->filter && profile->filter->options->callers && series->weight)
		change_stacks(profile, series, leave_callers);
}

static void spell(struct buffer *out, const char *option, const char *value)
{
	if (!value)
		return;
	const char *quote = strpbrk(value, " *(){}<>|$") ? "'" : "";

	buffer_printf(out, "%s%s %s%s%s", out->size ? " " : "", option, quote, value, quote);
}

char *filter_spell(const struct profile *profile)
{
	SCOPED(buffer_deinit) struct buffer out = { 0 };

	if (!profile->filter)
		return NULL;
	const struct filter_options *options = profile->filter->options;

	spell(&out, "--from", options->from);
	spell(&out, "--to", options->to);
	VEC_EACH (list, &options->threads)
		spell(&out, "--thread", *list);
	VEC_EACH (text, &options->routes)
		spell(&out, "--route", *text);
	VEC_EACH (text, &options->includes)
		spell(&out, "--include", *text);
	VEC_EACH (text, &options->excludes)
		spell(&out, "--exclude", *text);
	spell(&out, "--callers", options->callers);
	if (options->inverts)
		buffer_add_text(&out, out.size ? " --invert" : "--invert");
	return text_clean_copy(buffer_text(&out));
}

char *filter_describe(const struct profile *profile, const struct series *series)
{
	SCOPED(mem_drop) char *options = filter_spell(profile);

	if (!options || !series)
		return MOVE(options);
	return mem_printf("%s kept %.2f%% of %s", options,
			  units_percent(series->weight, series->unfiltered_weight),
			  series_amount(series, series->unfiltered_weight).text);
}

void filter_print_json(struct json *json, const struct profile *profile,
		       const struct series *series)
{
	SCOPED(mem_drop) char *options = filter_spell(profile);

	if (!options) {
		json_null(json, "filter");
		return;
	}
	json_open(json, "filter", '{');
	json_string(json, "options", options);
	if (series) {
		json_number(json, "unfiltered_total", series->unfiltered_weight);
		json_real(json, "kept_percent",
			  units_percent(series->weight, series->unfiltered_weight));
	}
	json_close(json, '}');
}
