#include "model/facts.h"

#include "base/text.h"
#include "model/filter.h"

#include <inttypes.h>

/* A gap below this share of a profile is a note, and not a warning. */
#define WARNING_PERCENT 1.0
#define EVENTS_FOR_EACH_LOST 5000
#define MAX_COMMAND_SHOWN 160

static void add(struct facts *facts, const char *label, bool is_warning, char *text)
{
	if (text)
		VEC_PUSH(&facts->list, (struct fact){ label, text, is_warning });
}

/* Of something that @percent of the profile lacks. */
static void add_gap(struct facts *facts, const char *label, double percent, char *text)
{
	bool is_minor = percent < WARNING_PERCENT;

	VEC_PUSH(&facts->list, (struct fact){ label, text, !is_minor, is_minor });
}

static void weigh_gaps(struct facts *facts, const struct profile *profile,
		       const struct series *series)
{
	const struct stacks *stacks = &profile->stacks;
	/* For each stack, one bit for each kind of frame in it. */
	SCOPED(mem_drop) uint16_t *kinds = mem_alloc(stacks_count(stacks), sizeof(*kinds));

	for (uint32_t stack = 1; stack < stacks_count(stacks); stack++)
		kinds[stack] =
			(uint16_t)(kinds[stacks_parent(stacks, stack)] |
				   1U << profile->frames.items[stacks_frame(stacks, stack)].kind);
	VEC_EACH (sample, &series->samples) {
		if (kinds[sample->stack] & 1U << FRAME_UNNAMED)
			facts->unnamed_weight += sample->weight;
		if (sample->stack &&
		    profile->frames.items[stacks_frame(stacks, sample->stack)].kind ==
			    FRAME_UNNAMED)
			facts->unnamed_leaf_weight += sample->weight;
		if (kinds[sample->stack] & 1U << FRAME_CUT)
			facts->cut_weight += sample->weight;
		if (kinds[sample->stack] & 1U << FRAME_INFERRED)
			facts->inferred_weight += sample->weight;
	}
}

static void describe_series(struct facts *facts, const struct profile *profile,
			    const struct series *series)
{
	const struct trace_info *info = &profile->info;
	SCOPED(mem_drop) char *total = series_describe_total(series, "");

	add(facts, "Measured", false,
	    mem_printf("%s%s%s", total, series->estimate ? ", an estimate " : "",
		       series->estimate ?: ""));
	if (series->kind == SAMPLE_CPU && info->process_cpu_ns)
		add(facts, "Process CPU", false,
		    mem_printf("%s by the kernel's count, sampled or not",
			       units_time(info->process_cpu_ns).text));

	weigh_gaps(facts, profile, series);
	double unnamed = units_percent(facts->unnamed_weight, series->weight);
	double cut = units_percent(facts->cut_weight, series->weight);
	double leaves = units_percent(facts->unnamed_leaf_weight, series->weight);

	/*
	 * Nearly every native stack starts in a stripped libc, so only leaves count here.
	 */
	if (facts->unnamed_leaf_weight && info->told_unnamed_reason)
		add_gap(facts, "Unnamed", leaves,
			mem_printf("%.2f%% of the profile is in code with no name: %s", leaves,
				   info->told_unnamed_reason));
	else if (facts->unnamed_weight && !info->told_unnamed_reason)
		add_gap(facts, "Unnamed", unnamed,
			mem_printf("%.2f%% of the profile has frames with no name%s%s", unnamed,
				   info->unnamed_reason ? ": " : "", info->unnamed_reason ?: ""));
	if (facts->cut_weight)
		add_gap(facts, "Cut stacks", cut,
			mem_printf("%.2f%% of the profile has stacks that lack their root end",
				   cut));
	if (facts->inferred_weight)
		add(facts, "Inferred", false,
		    mem_printf("%.2f%% of the profile has stacks that were cut, and whose root end "
			       "was taken from the thread's neighbouring samples",
			       units_percent(facts->inferred_weight, series->weight)));
}

static char *describe_process(const struct trace_info *info)
{
	const char *command = info->command ?: "";
	size_t size = text_prefix_size(command, MAX_COMMAND_SHOWN);

	if (!size)
		return mem_printf("pid %" PRIu64, info->pid);
	return mem_printf("%.*s%s (pid %" PRIu64 ")", (int)size, command,
			  command[size] ? "..." : "", info->pid);
}

void facts_init(struct facts *facts, const struct profile *profile, const struct series *series)
{
	const struct trace_info *info = &profile->info;

	*facts = (struct facts){ 0 };
	if (info->inputs)
		add(facts, "Merged", false,
		    mem_printf("%" PRIu64 " inputs, one after another: %s", info->input_count,
			       info->inputs));
	if (info->pid)
		add(facts, "Process", false, describe_process(info));
	if (info->runtime)
		add(facts, "Runtime", false, mem_strdup(info->runtime));
	if (info->engine && info->interval_ns)
		add(facts, "Engine", false,
		    mem_printf("%s at %.0f Hz", info->engine, 1e9 / (double)info->interval_ns));
	else if (info->engine)
		add(facts, "Engine", false, mem_strdup(info->engine));
	else if (info->interval_ns && info->duration_ns)
		add(facts, "Rate", false, mem_printf("%.0f Hz", 1e9 / (double)info->interval_ns));
	if (info->duration_ns)
		add(facts, "Duration", false, mem_strdup(units_time(info->duration_ns).text));
	add(facts, "Filter", false, filter_describe(profile, series));
	if (series)
		describe_series(facts, profile, series);
	add(facts, "CPU limit", limits_are_throttling(&info->limits),
	    limits_describe_cpu(&info->limits));
	add(facts, "Memory", limits_memory_is_short(&info->limits),
	    limits_describe_memory(&info->limits));
	if (info->lost_events)
		add(facts, "Lost", info->lost_events > info->events / EVENTS_FOR_EACH_LOST,
		    mem_printf("%s %s (%.2f%%) %s lost because the buffer was full",
			       units_count(info->lost_events).text,
			       info->lost_events == 1 ? "event" : "events",
			       units_percent(info->lost_events, info->events + info->lost_events),
			       info->lost_events == 1 ? "was" : "were"));
	if (info->throttlings)
		add(facts, "Throttled", true,
		    mem_printf(
			    "the kernel paused sampling %s times because it took too long; use a "
			    "longer --interval",
			    units_count(info->throttlings).text));
	VEC_EACH (caveat, &info->caveats)
		add(facts, "Caveat", true, mem_strdup(*caveat));
	if (info->cut_short)
		add(facts, "Ended early", true, mem_strdup(info->cut_short));
	if (info->damage)
		add(facts, "Damage", true,
		    mem_printf("%s; the %s %s were read", info->damage,
			       units_count(info->events).text,
			       info->is_read_past_damage ? "other events" : "events before it"));
}

void facts_deinit(struct facts *facts)
{
	VEC_EACH (fact, &facts->list)
		free(fact->text);
	free(facts->list.items);
}

char *facts_application(const struct profile *profile)
{
	SCOPED(mem_drop) char *words = mem_strdup(profile->info.command ?: "");
	const char *name = "";

	for (char *rest = words, *word; (word = strsep(&rest, " "));) {
		bool is_application = text_ends_with(word, ".dll") || text_ends_with(word, ".jar");

		if (!*name || is_application)
			name = text_basename(strrchr(word, '\\') ? strrchr(word, '\\') + 1 : word);
		if (is_application)
			break;
	}
	return mem_strndup(name, strcspn(name, "\""));
}

char *facts_title(const struct profile *profile, const struct series *series)
{
	SCOPED(mem_drop) char *name = facts_application(profile);

	return mem_printf("%s: %s%s", *name ? name : "Profile", series_kind(series)->measure,
			  series->estimate ? " (estimate)" : "");
}
