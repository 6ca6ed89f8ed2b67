#include "base/text.h"
#include "cli/heap_outputs.h"
#include "cli/message.h"
#include "cli/outputs.h"
#include "cli/verbs.h"
#include "format/heap_input.h"
#include "format/input/input.h"
#include "model/merge.h"
#include "report/changes.h"

#include <errno.h>
#include <math.h>
#include <unistd.h>

/* A growth of exactly the limit passes, whatever rounding makes of it. */
#define ROUNDING 1e-9
#define MAX_TOTAL_LIMIT 100000

/* The later profile is the analysis's own. The earlier one's samples are brought over to it. */
struct diff {
	struct analysis analysis;
	struct outputs outputs;
	struct profile *earlier;
	struct facts earlier_facts;
	struct series drawn, tabled; /* the earlier samples, shaped for graphs and for the table */
	char *names[2];
	struct changes changes;
};

static void diff_deinit(struct diff *diff)
{
	changes_deinit(&diff->changes);
	free(diff->names[0]);
	free(diff->names[1]);
	series_deinit(&diff->drawn);
	series_deinit(&diff->tabled);
	facts_deinit(&diff->earlier_facts);
	profile_destroy(diff->earlier);
	outputs_deinit(&diff->outputs);
	analysis_deinit(&diff->analysis);
}

static struct error *parse_limit(const char *option, const char *text, double most,
				 double *limit_out)
{
	char *end;
	double limit = text ? strtod(text, &end) : INFINITY;

	if (text && (!strspn(text, "0123456789.") || limit > most || end == text ||
		     (*end && strcmp(end, "%") != 0)))
		return usage_error("%s takes a percentage from 0 to %g, not '%s'", option, most,
				   text);
	*limit_out = limit;
	return NULL;
}

static struct error *plan(struct diff *diff, const string_list *inputs, const string_list *paths,
			  const char *format_name)
{
	const struct write_format *format = NULL;

	if (!strcmp(inputs->items[0], "-") && !strcmp(inputs->items[inputs->count - 1], "-"))
		return usage_error("standard input can be read only once");
	if (diff->analysis.event && strchr(diff->analysis.event, ','))
		return usage_error("one event is compared at a time, not '%s'",
				   diff->analysis.event);
	if (format_name && !paths->count)
		return usage_error("--format is that of a flame graph, which needs -o FILE");
	if (format_name)
		TRY(outputs_find_format(format_name, &format));
	VEC_EACH (path, paths) {
		const struct write_format *chosen = format ?: write_format_by_path(*path);

		if (chosen && chosen != &html_format && chosen != &svg_format)
			return usage_error("a differential flame graph is html or svg, not %s",
					   chosen->name);
		TRY(input_check_not_replaced(inputs, *path));
		TRY(outputs_add(&diff->outputs, *path, format));
	}
	return NULL;
}

/* Only shares are compared, so CPU time, cycles and plain counts can stand for one another. */
static const struct series *find_comparable(const struct profile *earlier,
					    const struct series *later)
{
	const struct series *all = earlier->series, *same = &all[later->kind];

	if (same->weight && sample_kind_equals(series_kind(same), series_kind(later)))
		return same;
	for (const struct series *series = all; series < all + SAMPLE_KINDS; series++)
		if (series->weight && series_shows_cpu(series) && series_shows_cpu(later))
			return series;
	return NULL;
}

static struct error *take_earlier(struct diff *diff)
{
	struct profile *profile = diff->analysis.profile;
	const struct series *later = diff->analysis.series;
	const struct series *series = find_comparable(diff->earlier, later);
	const struct series *same = &diff->earlier->series[later->kind];
	const char *name = diff->names[0];

	if (!series && later->kind == SAMPLE_OWN && (same->weight || !same->unfiltered_weight))
		return error_create(ERROR_FAILED, "%s: it has no %s to compare", name,
				    series_kind(later)->measure);
	if (!series)
		return analysis_explain_empty(diff->earlier, same, name);
	facts_init(&diff->earlier_facts, diff->earlier, series);
	VEC_EACH (fact, &diff->earlier_facts.list)
		if (fact->is_warning)
			message_warning("%s: %s", name, fact->text);
	TRY(analysis_check_whole(&diff->analysis, diff->earlier, name));
	diff->drawn.kind = series->kind;
	TRY(error_wrap(merge_series(profile, &diff->drawn, diff->earlier), "%s", name));
	series_copy_sums(&diff->tabled, &diff->drawn);
	filter_shape_for_table(profile, &diff->tabled);
	return error_wrap(filter_shape_for_graph(profile, &diff->drawn), "%s", name);
}

/* The one input must then hold both profiles. */
static struct error *read_first_column(struct diff *diff, const char *path)
{
	diff->analysis.sample_index = "before";
	bool failed = error_ignore(analysis_read_apart(&diff->analysis, path, &diff->earlier));

	if (failed || strcmp(diff->earlier->info.format ?: "", DIFFERENTIAL_FORMAT_NAME) != 0)
		return usage_error("the later profile is missing; only collapsed stacks with two "
				   "counts can stand alone");
	diff->analysis.profile->sample_index = "after";
	return NULL;
}

/* @after is NULL if only one input was given. */
static struct error *compare(struct diff *diff, const char *before, const char *after)
{
	struct analysis *analysis = &diff->analysis;

	SCOPED(mem_drop) char *name = text_clean_copy(input_name(before));

	diff->names[0] = mem_printf("%s%s", name, after ? "" : " (before)");
	diff->names[1] = after ? text_clean_copy(input_name(after)) :
				 mem_printf("%s (after)", name);
	TRY(outputs_start(&diff->outputs, analysis, true));
	TRY(after ? analysis_read_apart(analysis, before, &diff->earlier) :
		    read_first_column(diff, before));
	TRY(analysis_read(analysis, after ?: before, NULL));
	TRY(analysis_conclude(analysis, diff->names[1]));
	TRY(analysis_check_strict(analysis, diff->names[1]));
	TRY(take_earlier(diff));
	diff->changes.before =
		(struct changes_side){ diff->names[0], diff->earlier, &diff->tabled };
	diff->changes.after = (struct changes_side){ diff->names[1], analysis->profile,
						     analysis_table(analysis) };
	owners_assign(analysis->profile, &analysis->app);
	changes_weigh(&diff->changes);
	const char *engines[] = { diff->earlier->info.engine, analysis->profile->info.engine };

	if (engines[0] && engines[1] && strcmp(engines[0], engines[1]) != 0)
		message_warning("the engines differ (%s, %s), and so may the frames that they see",
				engines[0], engines[1]);
	return NULL;
}

static void add_side(struct facts *facts, const char *label, const struct changes_side *side,
		     const struct facts *own)
{
	VEC_PUSH(&facts->list, (struct fact){ label, changes_describe(side), false });
	VEC_EACH (fact, &own->list)
		if (fact->is_warning || !strcmp(fact->label, "Filter"))
			VEC_PUSH(&facts->list,
				 (struct fact){ fact->label,
						mem_printf("%s: %s", side->name, fact->text),
						fact->is_warning });
}

static struct error *draw(struct diff *diff)
{
	struct analysis *analysis = &diff->analysis;
	struct facts both = { 0 };
	SCOPED(mem_drop) char *subject = facts_title(analysis->profile, analysis->series);
	SCOPED(mem_drop) char *title = mem_printf("%s, before and after", subject);

	add_side(&both, "Before", &diff->changes.before, &diff->earlier_facts);
	add_side(&both, "After", &diff->changes.after, &analysis->facts);
	facts_deinit(&analysis->facts);
	analysis->facts = both;
	diff->outputs.title = diff->outputs.title ?: title;
	diff->outputs.baseline = &diff->drawn;
	return outputs_write(&diff->outputs, analysis);
}

static struct error *show(struct diff *diff, bool as_json)
{
	struct buffer text = { 0 };

	(as_json ? changes_print_json : changes_print_table)(&text, &diff->changes);
	if (!outputs_use_stdout(&diff->outputs))
		return message_print_data(&text);
	message_block(buffer_text(&text));
	buffer_deinit(&text);
	return NULL;
}

static bool shares_pass(const struct changes *changes, double limit)
{
	const struct change *doubtful = NULL;

	VEC_EACH (change, &changes->list) {
		if (!change->is_gated || change->points <= limit + ROUNDING)
			continue;
		if (!change->may_be_chance) {
			message_error("%s grew by %.2f points, more than --fail-above %g",
				      change->name, change->points, limit);
			return false;
		}
		doubtful = doubtful ?: change;
	}
	if (doubtful)
		message_warning("%s grew by %.2f points, but that may be chance; record for longer",
				doubtful->name, doubtful->points);
	return true;
}

static bool total_passes(const struct changes *changes, double limit)
{
	if (changes->total_percent <= limit + ROUNDING)
		return true;
	if (changes->total_may_be_chance)
		message_warning(
			"the total grew by %.1f%%, but that may be chance; record for longer",
			changes->total_percent);
	else
		message_error("the total grew by %.1f%%, more than --fail-total-above %g",
			      changes->total_percent, limit);
	return changes->total_may_be_chance;
}

static struct error *check_for_heaps(const struct diff *diff, const struct args *args,
				     bool has_limit)
{
	const struct filter_options *filter = &diff->analysis.filter;

	if (has_limit || diff->analysis.event || filter->from || filter->to || filter->callers ||
	    filter->inverts || filter->threads.count || filter->includes.count ||
	    filter->excludes.count)
		return usage_error(
			"heap snapshots are compared whole, with no event, filter or limit");
	return args->words.count == 2 ? NULL : usage_error("the later heap snapshot is missing");
}

static struct error *run(const struct verb *verb, char **argv, int *status_out)
{
	SCOPED(args_deinit) struct args args = { 0 };
	SCOPED(string_list_deinit) string_list paths = { 0 };
	SCOPED(diff_deinit) struct diff diff = { 0 };
	const char *format = NULL, *limit_text = NULL, *total_limit_text = NULL;
	uint64_t rows = 0;
	double limit = 0, total_limit = 0;
	bool json = false, verbose = false;
	const struct option options[] = {
		{ "-o, --output", "FILE", OPTION_LIST, &paths,
		  "Write a differential flame graph; - is standard output. May be repeated" },
		{ "--format", "FORMAT", OPTION_TEXT, &format, "html or svg" },
		{ "--title", "TEXT", OPTION_TEXT, &diff.outputs.title, "The title to show" },
		{ "--fail-above", "PERCENT", OPTION_TEXT, &limit_text,
		  "Exit with 1 if an application method's share grew by more points than this" },
		{ "--fail-total-above", "PERCENT", OPTION_TEXT, &total_limit_text,
		  "Exit with 1 if the total grew by more than this" },
		{ "-n, --number", "N", OPTION_NUMBER, &rows,
		  "How many methods in each direction (default 10)" },
		{ "--inclusive", NULL, OPTION_FLAG, &diff.changes.options.inclusive,
		  "Count what a method calls as its own" },
		{ "-v, --verbose", NULL, OPTION_FLAG, &verbose,
		  "Do not shorten names to fit the terminal" },
		{ "--json", NULL, OPTION_FLAG, &json, "Print JSON" },
		ANALYSIS_EVENT_OPTION(
			&diff.analysis,
			"cpu (default), wall, alloc, lock, exception, page-faults, cycles..."),
		ANALYSIS_FILTER_OPTIONS(&diff.analysis),
		ANALYSIS_LEAK_OPTION(&diff.analysis),
		ANALYSIS_RAW_OPTION(&diff.analysis),
		ANALYSIS_STRICT_OPTION(&diff.analysis),
		ANALYSIS_ARGUMENTS_OPTION(&diff.analysis),
		ANALYSIS_SYMBOLS_OPTIONS(&diff.analysis),
		ANALYSIS_FETCH_OPTION(&diff.analysis),
		ANALYSIS_SAMPLE_INDEX_OPTION(&diff.analysis),
		{ 0 },
	};

	TRY(args_parse(&args, verb, options, argv));
	TRY(args_expect(&args, 1, 2, "the earlier profile"));
	TRY(parse_limit("--fail-above", limit_text, 100, &limit));
	TRY(parse_limit("--fail-total-above", total_limit_text, MAX_TOTAL_LIMIT, &total_limit));
	TRY(plan(&diff, &args.words, &paths, format));
	if (heap_input_is_snapshot(args.words.items[0]) ||
	    heap_input_is_snapshot(args.words.items[args.words.count - 1])) {
		TRY(check_for_heaps(&diff, &args, limit_text || total_limit_text));
		return heap_diff((struct heap_view){ &diff.outputs, .rows = rows, .is_json = json,
						     .is_verbose = verbose },
				 args.words.items[0], args.words.items[1]);
	}
	diff.changes.options.rows = rows ?: 10;
	message_defer_warnings();
	diff.changes.options.ranks_all = analysis_ranks_all_methods(&diff.analysis);
	diff.changes.options.width = verbose ? 0 : message_terminal_width(STDOUT_FILENO);
	TRY(compare(&diff, args.words.items[0], args.words.count > 1 ? args.words.items[1] : NULL));
	if (total_limit_text && !diff.changes.has_total)
		return error_create(ERROR_FAILED, "--fail-total-above cannot compare %s with %s",
				    series_kind(diff.changes.before.series)->measure,
				    series_kind(diff.changes.after.series)->measure);
	struct error *err = draw(&diff);

	err = error_first(err, show(&diff, json));
	/* A closed pipe is no failure, so it must not hide the verdict. */
	if (err && err->os_errno == EPIPE)
		error_destroy(MOVE(err));
	bool passes = shares_pass(&diff.changes, limit);

	passes &= total_passes(&diff.changes, total_limit);
	*status_out = passes ? EXIT_SUCCESS : EXIT_FAILURE;
	return err;
}

const struct verb diff_verb = {
	.name = "diff",
	.summary = "Show which methods grew and shrank between two profiles",
	.usage = "BEFORE AFTER [-o FILE] [-e EVENT] [--fail-above PERCENT] [--json]",
	.details = "BEFORE and AFTER are any inputs of convert. Each method's share of its own\n"
		   "profile is compared, so the two may differ in length and rate.\n"
		   "A file of collapsed stacks with two counts on each line is both.\n"
		   "Of two heap snapshots, it shows which holders and types grew.\n"
		   "A gate never fails on chance. It exits with 1, and an error with 2.",
	.run = run,
	.is_gate = true,
};
