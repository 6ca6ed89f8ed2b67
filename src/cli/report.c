#include "cli/analysis.h"
#include "cli/message.h"
#include "cli/verbs.h"
#include "report/summary.h"
#include "report/topics.h"
#include "runtime/purposes.h"

#include <unistd.h>

#define ROWS_UNSET UINT64_MAX
#define METHOD_ROWS 5
#define TOPIC_ROWS 10

struct request {
	bool is_top; /* else it is ->topic; or the summary, if that is NULL */
	const struct topic *topic;
	struct top_options top;
};

static bool is_report(const char *word)
{
	return !strcasecmp(word, "topN") || !strcasecmp(word, "summary") || topic_by_name(word);
}

/* Take the name of the report from the end of @words, which leaves the inputs. */
static struct error *take_report(string_list *words, const char **word_out)
{
	const char *last = words->items[words->count - 1];

	if (words->count > 1 && is_report(last))
		*word_out = words->items[--words->count];
	else if (words->count > 1 && !strpbrk(last, "./") && strcmp(last, "-") != 0 &&
		 access(last, F_OK))
		return usage_error("unknown report '%s'; use summary, gc, alloc, exceptions, "
				   "locks, jit, threads or topN",
				   last);
	return NULL;
}

/* With no @word, the options that shape a table of methods ask for one. */
static struct error *choose(struct request *request, struct analysis *analysis, const char *word,
			    uint64_t rows)
{
	const struct filter_options *filter = &analysis->filter;

	request->is_top = word ? !strcasecmp(word, "topN") :
				 analysis->event || rows != ROWS_UNSET || request->top.inclusive ||
					  filter->callers || filter->inverts ||
					  analysis->sample_index;
	const struct topic *topic = request->topic = word ? topic_by_name(word) : NULL;

	request->top.rows = rows != ROWS_UNSET ? rows : topic ? TOPIC_ROWS : METHOD_ROWS;
	analysis->wants_all_kinds = !request->is_top;
	analysis->prefers_waits = !request->is_top && !topic;
	request->top.ranks_all = request->top.inclusive || analysis_ranks_all_methods(analysis);
	analysis->is_survey = topic || (!request->is_top && analysis->event);
	if (!topic)
		return NULL;
	if (request->top.inclusive)
		return usage_error("--inclusive is for topN and summary");
	if (analysis->event && (!topic->event || strcasecmp(analysis->event, topic->event) != 0))
		return usage_error(
			"the %s report chooses its own events; -e is for topN and summary",
			topic->name);
	analysis->event = topic->event;
	return NULL;
}

static struct error *print_top(struct sheet *sheet, struct analysis *analysis,
			       const struct request *request)
{
	TRY(analysis_conclude(analysis, analysis->name));
	if (!sheet->json) {
		analysis_note_facts(analysis);
		top_print_table(sheet->out, analysis->profile, analysis->series, &request->top);
		return NULL;
	}
	json_open(sheet->json, NULL, '{');
	top_add_json(sheet->json, analysis->profile, analysis->series, &analysis->facts,
		     &request->top);
	json_close(sheet->json, '}');
	return NULL;
}

static bool was_filtered_away(const struct profile *profile)
{
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		if (profile->series[kind].unfiltered_weight)
			return true;
	return false;
}

static struct error *print_figures(struct sheet *sheet, struct analysis *analysis,
				   const struct request *request)
{
	struct profile *profile = analysis->profile;
	const struct series *series = &profile->series[analysis->kind];
	SCOPED(figures_deinit) struct figures figures = { 0 };

	TRY(error_wrap(filter_check_input(profile), "%s", analysis->name));
	/* A trace without samples may still have records. */
	struct error *no_samples = analysis_conclude(analysis, analysis->name);

	figures_init(&figures, profile, runtime_purpose_of, request->top.rows);
	if (no_samples && !request->topic &&
	    (analysis->event || was_filtered_away(profile) || !summary_has_records(&figures)))
		return no_samples;
	if (filter_has_range(profile) && !figures.duration_ns) {
		error_destroy(no_samples);
		return error_create(ERROR_FAILED, "%s: the time range leaves nothing of it",
				    analysis->name);
	}
	if (no_samples && series->unfiltered_weight)
		message_warning("%s", no_samples->message);
	error_destroy(no_samples);
	if (!request->topic) {
		summary_print(sheet, &figures, analysis->series ?: series, &analysis->facts,
			      &request->top);
		return records_error(profile->records);
	}
	TRY(error_wrap(topic_check(request->topic, &figures), "%s", analysis->name));
	if (!sheet->json)
		analysis_note_facts(analysis);
	topic_print(sheet, request->topic, &figures, &analysis->facts);
	return records_error(profile->records);
}

static unsigned details_of(const struct request *request)
{
	if (request->is_top)
		return 0;
	bool needs_threads = !request->topic || request->topic == &threads_topic ||
			     request->topic == &locks_topic;

	return DETAIL_RECORDS | (needs_threads ? DETAIL_THREADS : 0);
}

static struct error *run(const struct verb *verb, char **argv, int *status_out)
{
	SCOPED(args_deinit) struct args args = { 0 };
	SCOPED(analysis_deinit) struct analysis analysis = { 0 };
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	struct request request = { 0 };
	const char *word = NULL;
	uint64_t rows = ROWS_UNSET;
	bool json = false, verbose = false;
	const struct option options[] = {
		{ "-n, --number", "N", OPTION_NUMBER, &rows,
		  "How many rows (default 5 for topN and summary, else 10)" },
		{ "--inclusive", NULL, OPTION_FLAG, &request.top.inclusive,
		  "Count what a method calls as its own" },
		{ "-v, --verbose", NULL, OPTION_FLAG, &verbose,
		  "Do not shorten names to fit the terminal" },
		{ "--json", NULL, OPTION_FLAG, &json, "Print JSON" },
		ANALYSIS_OPTIONS(&analysis),
		ANALYSIS_LEAK_OPTION(&analysis),
		ANALYSIS_FETCH_OPTION(&analysis),
		ANALYSIS_LINES_OPTION(&analysis),
		ANALYSIS_LOAD_ADDRESS_OPTION(&analysis),
		ANALYSIS_SAMPLE_INDEX_OPTION(&analysis),
		{ 0 },
	};

	(void)status_out;
	TRY(args_parse(&args, verb, options, argv));
	TRY(args_expect(&args, 1, SIZE_MAX, "the trace to report on"));
	TRY(take_report(&args.words, &word));
	TRY(choose(&request, &analysis, word, rows));
	request.top.width = verbose ? 0 : message_terminal_width(STDOUT_FILENO);
	struct json writer = { .out = &text };
	struct sheet sheet = { &text, json ? &writer : NULL, request.top.rows, request.top.width };

	message_defer_warnings();
	analysis.prints_warnings = !request.is_top && !request.topic && !json &&
				   message_streams_meet();
	TRY(analysis_start(&analysis, true, details_of(&request)));
	/* Allocations are by far the most events, and add up faster without their threads. */
	if (request.topic != &threads_topic && !filter_has_threads(analysis.profile))
		analysis.profile->series[SAMPLE_ALLOC].by_thread = false;
	TRY(analysis_read_all(&analysis, args.words.items, args.words.count, NULL));
	TRY((request.is_top ? print_top : print_figures)(&sheet, &analysis, &request));
	TRY(analysis_check_strict(&analysis, analysis.name));
	return message_print_data(&text);
}

const struct verb report_verb = {
	.name = "report",
	.summary = "Say where a trace's time went, and what is wrong",
	.usage = "INPUT... [REPORT] [-n N] [-e EVENT] [--json]",
	.details =
		"REPORT is one of:\n"
		"  summary     The application's methods, problems, and how far to trust them (default)\n"
		"  topN        The methods that weigh most\n"
		"  gc          Pauses by generation and reason; heap size; allocation rate\n"
		"  alloc       Allocated bytes by type and method\n"
		"  exceptions  Exceptions by type and method\n"
		"  locks       Time waited by type of lock and method\n"
		"  jit         Compilations by tier and method\n"
		"  threads     What each thread did, and what holds up the thread pool\n"
		"With -e, -n, --inclusive, --callers, --invert or --sample-index, the default is topN.\n"
		"Several inputs are merged.",
	.run = run,
};
