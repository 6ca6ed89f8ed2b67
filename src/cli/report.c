#include "cli/message.h"
#include "cli/report_folder.h"
#include "cli/report_live.h"
#include "cli/verbs.h"
#include "model/metrics.h"
#include "report/summary.h"
#include "report/topics.h"
#include "runtime/purposes.h"

#include <ctype.h>
#include <unistd.h>

#define ROWS_UNSET UINT64_MAX
#define METHOD_ROWS 5
#define TOPIC_ROWS 10
#define LOOK_NS (10 * NS_PER_S)

struct question {
	bool is_top; /* else it is ->topic; or the summary, if that is NULL */
	const struct topic *topic;
	struct top_options top;
	struct command_words words;
	const struct incidents *incidents; /* of a folder of watch's; else NULL */
};

struct report_call {
	struct live live; /* of which files need only the arguments and the analysis */
	struct question question;
	string_list paths;
	folder_file_list folder;
	struct incidents incidents;
	uint64_t duration_ns;
	bool is_json;
};

static void report_call_deinit(struct report_call *r)
{
	live_deinit(&r->live);
	string_list_deinit(&r->paths);
	folder_file_list_deinit(&r->folder);
	incidents_deinit(&r->incidents);
}

static bool is_report(const char *word)
{
	return !strcasecmp(word, "topN") || !strcasecmp(word, "summary") || topic_by_name(word);
}

/* Take the name of the report from the end of @words, which leaves the inputs. */
static struct error *take_report(string_list *words, const char **word_out)
{
	const char *last = words->count ? words->items[words->count - 1] : "";

	if (is_report(last) && (words->count > 1 || access(last, F_OK)))
		*word_out = words->items[--words->count];
	else if (words->count > 1 && !strpbrk(last, "./") && strcmp(last, "-") != 0 &&
		 access(last, F_OK))
		return usage_error("unknown report '%s'; use summary, gc, alloc, exceptions, "
				   "locks, jit, threads, requests or topN",
				   last);
	return NULL;
}

/* With no @word, the options that shape a table of methods ask for one. */
static struct error *choose(struct question *question, struct analysis *analysis, const char *word,
			    uint64_t rows)
{
	const struct filter_options *filter = &analysis->filter;

	question->is_top = word ? !strcasecmp(word, "topN") :
				  analysis->event || rows != ROWS_UNSET ||
					   question->top.inclusive || filter->callers ||
					   filter->inverts || analysis->sample_index;
	const struct topic *topic = question->topic = word ? topic_by_name(word) : NULL;

	question->top.rows = rows != ROWS_UNSET ? rows : topic ? TOPIC_ROWS : METHOD_ROWS;
	analysis->wants_all_kinds = !question->is_top;
	analysis->prefers_waits = !question->is_top && !topic;
	question->top.ranks_all = question->top.inclusive || analysis_ranks_all_methods(analysis);
	analysis->is_survey = topic || (!question->is_top && analysis->event);
	if (!topic)
		return NULL;
	if (question->top.inclusive)
		return usage_error("--inclusive is for topN and summary");
	if (analysis->event && (!topic->event || strcasecmp(analysis->event, topic->event) != 0))
		return usage_error(
			"the %s report chooses its own events; -e is for topN and summary",
			topic->name);
	analysis->event = topic->event;
	return NULL;
}

static struct error *print_top(struct sheet *sheet, struct analysis *analysis,
			       const struct question *question)
{
	TRY(analysis_conclude(analysis, analysis->name));
	if (!sheet->json) {
		analysis_note_facts(analysis);
		top_print_table(sheet->out, analysis->profile, analysis->series, &question->top);
		return NULL;
	}
	json_open(sheet->json, NULL, '{');
	top_add_json(sheet->json, analysis->profile, analysis->series, &analysis->facts,
		     &question->top);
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
				   const struct question *question)
{
	struct profile *profile = analysis->profile;
	const struct series *series = &profile->series[analysis->kind];
	SCOPED(figures_deinit) struct figures figures = { 0 };

	TRY(error_wrap(filter_check_input(profile), "%s", analysis->name));
	/* A trace without samples may still have records. */
	struct error *no_samples = analysis_conclude(analysis, analysis->name);

	figures_init(&figures, profile, runtime_purpose_of, question->top.rows);
	if (no_samples && !question->topic &&
	    (analysis->event || was_filtered_away(profile) ||
	     !(summary_has_records(&figures) || profile->info.ended || profile->info.stopped ||
	       metrics_exist(profile->metrics) || question->incidents)))
		return no_samples;
	if (filter_has_range(profile) && !figures.duration_ns) {
		error_destroy(no_samples);
		return error_create(ERROR_FAILED, "%s: the time range leaves nothing of it",
				    analysis->name);
	}
	if (no_samples && series->unfiltered_weight)
		message_warning("%s", no_samples->message);
	error_destroy(no_samples);
	if (!question->topic) {
		summary_print(sheet, &figures, analysis->series ?: series, &analysis->facts,
			      &question->top, question->incidents);
		return records_error(profile->records);
	}
	TRY(error_wrap(topic_check(question->topic, &figures), "%s", analysis->name));
	if (!sheet->json)
		analysis_note_facts(analysis);
	topic_print(sheet, question->topic, &figures, &analysis->facts);
	return records_error(profile->records);
}

static unsigned details_of(const struct question *question)
{
	if (question->is_top)
		return 0;
	bool needs_threads = !question->topic || question->topic == &threads_topic ||
			     question->topic == &locks_topic || question->topic == &requests_topic;

	return DETAIL_RECORDS | (needs_threads ? DETAIL_THREADS : 0);
}

static struct error *answer(struct report_call *r)
{
	struct analysis *analysis = &r->live.analysis;
	const struct question *question = &r->question;
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	struct json writer = { .out = &text };
	struct sheet sheet = { &text, r->is_json ? &writer : NULL, question->top.rows,
			       question->top.width, question->words };

	TRY((question->is_top ? print_top : print_figures)(&sheet, analysis, question));
	TRY(analysis_check_strict(analysis, analysis->name));
	if (!outputs_use_stdout(&r->live.outputs))
		return message_print_data(&text);
	message_block(buffer_text(&text));
	return NULL;
}

static struct error *conclude(void *context)
{
	struct report_call *r = context;
	const struct process *process = r->live.session.subject.process;
	SCOPED(mem_drop)
	char *pid = process && target_is_alive(process->target) ?
			    mem_printf("%d", process->target->pid) :
			    NULL;

	r->question.words = (struct command_words){ pid, .pattern = getenv("SIDEFLAME_COMMAND") };
	message_defer_warnings();
	struct error *err = answer(r);

	if (!r->live.session.has_begun)
		return err;
	if (!r->live.analysis.series && r->paths.count > !!outputs_trace(&r->live.outputs))
		message_warning("no page or graph is written, since there are no samples");
	return error_first(outputs_write(&r->live.outputs, &r->live.analysis), err);
}

static struct error *report_on_process(struct report_call *r)
{
	struct live *live = &r->live;
	struct analysis *analysis = &live->analysis;

	if (r->paths.count && (analysis->filter.callers || analysis->filter.inverts))
		return usage_error("for a graph with --callers or --invert, use profile");
	live->recording.duration_ns = r->duration_ns == UINT64_MAX ? LOOK_NS : r->duration_ns;
	live->outputs.are_irreplaceable = true;
	TRY(live_choose_target(live));
	VEC_EACH (path, &r->paths)
		TRY(outputs_add(&live->outputs, *path, strcmp(*path, "-") ? NULL : &html_format));
	analysis->details = details_of(&r->question);
	TRY(outputs_start(&live->outputs, analysis, true));
	analysis->is_drawn = false;
	SCOPED(mem_drop) char *name = live_describe_target(live);

	analysis->name = profile_keep(analysis->profile, name);
	live->answers_end = !r->question.is_top && !r->question.topic;
	live->conclude = conclude;
	live->tick_context = r;
	return report_live_record(live, r->question.topic);
}

/* Whether it can stand in a command as it is. */
static bool is_plain_path(const char *path)
{
	for (const char *c = path; *c; c++)
		if (!isalnum((unsigned char)*c) && !strchr(c == path ? "./_" : "./_-+:@,", *c))
			return false;
	return true;
}

static struct error *report_on_files(struct report_call *r)
{
	struct analysis *analysis = &r->live.analysis;
	const string_list *inputs = &r->live.args.words;

	if (r->paths.count || r->duration_ns != UINT64_MAX || r->live.engine ||
	    r->live.recording.interval_ns)
		return usage_error(
			"-d, -i, -o and --engine are for a live process; of a file, --from "
			"and --to choose a part, and convert writes a page");
	message_defer_warnings();
	r->question.words.input =
		inputs->count == 1 && is_plain_path(inputs->items[0]) ? inputs->items[0] : "INPUT";
	if (r->folder.count) {
		r->question.incidents = &r->incidents;
		TRY(report_folder_read(analysis,
				       &(struct folder_question){ inputs->items[0],
								  r->question.words.input,
								  &r->folder, &r->live.selection,
								  details_of(&r->question) },
				       &r->incidents));
		return answer(r);
	}
	TRY(analysis_start(analysis, true, details_of(&r->question)));
	/* Allocations are by far the most events, and add up faster without their threads. */
	if (r->question.topic != &threads_topic && !filter_has_threads(analysis->profile))
		analysis->profile->series[SAMPLE_ALLOC].by_thread = false;
	TRY(analysis_read_all(analysis, inputs->items, inputs->count, NULL));
	return answer(r);
}

/* A number is a process id, unless a file has that name. */
static bool means_process(const struct live *live)
{
	const string_list *words = &live->args.words;
	uint64_t pid;

	return selection_is_given(&live->selection) || live->port || !words->count ||
	       (words->count == 1 && units_parse_number(words->items[0], 1, INT32_MAX, &pid) &&
		access(words->items[0], F_OK));
}

/* -n is dotnet-trace's spelling both for the rows of a report and for the name of a process. */
static struct error *take_n(const char *text, struct live *live, bool is_folder, uint64_t *rows)
{
	if (!text || units_parse_number(text, 1, INT32_MAX, rows))
		return NULL;
	if ((live->args.words.count && !is_folder) || !text[strspn(text, "-0123456789")])
		return usage_error("-n takes a whole number above 0, not '%s'", text);
	live->selection.selector.name = text;
	return NULL;
}

static struct error *run(const struct verb *verb, char **argv, int *status_out)
{
	SCOPED(report_call_deinit) struct report_call r = { LIVE_INIT, .duration_ns = UINT64_MAX };
	struct live *live = &r.live;
	struct analysis *analysis = &live->analysis;
	struct question *question = &r.question;
	const char *word = NULL, *n = NULL;
	uint64_t rows = ROWS_UNSET;
	bool verbose = false;
	const struct option options[] = {
		{ "-p, --process-id", "PID", OPTION_NUMBER, &live->selection.pid,
		  "The process with this id" },
		{ "--name", "NAME", OPTION_TEXT, &live->selection.selector.name,
		  "The process with this application or program name" },
		{ "--container", "ID", OPTION_TEXT, &live->selection.selector.container,
		  "The process in this container (the start of its id) or pod" },
		{ "-n", "NAME|N", OPTION_TEXT, &n, "--name, or with a number --number" },
		{ "-d, --duration", "DURATION", OPTION_DURATION, &r.duration_ns,
		  "How long to look at the process (default 10s; 0: until Ctrl-C)" },
		{ "-o, --output", "FILE", OPTION_LIST, &r.paths,
		  "Keep the recording (.nettrace) or the page (.html). May be repeated" },
		{ "-i, --interval", "INTERVAL", OPTION_INTERVAL, &live->recording.interval_ns,
		  "Between samples, for engines that let it be set" },
		{ "--number", "N", OPTION_NUMBER, &rows,
		  "How many rows (default 5 for topN and summary, else 10)" },
		{ "--inclusive", NULL, OPTION_FLAG, &question->top.inclusive,
		  "Count what a method calls as its own" },
		{ "-v, --verbose", NULL, OPTION_FLAG, &verbose,
		  "Do not shorten names to fit the terminal" },
		{ "--json", NULL, OPTION_FLAG, &r.is_json, "Print JSON" },
		{ "--no-agent", NULL, OPTION_FLAG, &live->session.forbids_agent,
		  "Load nothing into the process" },
		ANALYSIS_OPTIONS(analysis),
		ANALYSIS_LEAK_OPTION(analysis),
		ANALYSIS_FETCH_OPTION(analysis),
		ANALYSIS_LINES_OPTION(analysis),
		ANALYSIS_LOAD_ADDRESS_OPTION(analysis),
		ANALYSIS_SAMPLE_INDEX_OPTION(analysis),
		LIVE_OPTIONS(live),
		{ 0 },
	};

	(void)status_out;
	TRY(args_parse(&live->args, verb, options, argv));
	TRY(take_report(&live->args.words, &word));
	if (live->args.words.count == 1)
		r.folder = folder_list(live->args.words.items[0]);
	TRY(take_n(n, live, r.folder.count, &rows));
	TRY(choose(question, analysis, word, rows));
	question->top.width = verbose ? 0 : message_terminal_width(STDOUT_FILENO);
	analysis->prints_warnings = !question->is_top && !question->topic && !r.is_json &&
				    message_streams_meet();
	return !r.folder.count && means_process(live) ? report_on_process(&r) : report_on_files(&r);
}

const struct verb report_verb = {
	.name = "report",
	.summary = "Say what is wrong with a process or a trace, and where its time went",
	.usage =
		"[PID | -n NAME | --container ID | INPUT...] [REPORT] [-d DURATION] [-o FILE]... [--json]",
	.details =
		"It looks at a process for 10 s, or reads traces. With neither, it takes the one managed\n"
		"process that can be seen, as in a sidecar.\n\n"
		"REPORT is one of:\n"
		"  summary     Problems, worst first; the application's methods; how far to trust them (default)\n"
		"  topN        The methods that weigh most\n"
		"  gc          Pauses by generation and reason; heap size; allocation rate\n"
		"  alloc       Allocated bytes by type and method\n"
		"  exceptions  Exceptions by type and method\n"
		"  locks       Time waited by type of lock and method\n"
		"  jit         Compilations by tier and method\n"
		"  threads     What each thread did, and what holds up the thread pool\n"
		"  requests    Latency and CPU by route; outgoing calls; the slowest requests\n"
		"With -e, --number, --inclusive, --callers, --invert or --sample-index, the default is topN.\n"
		"Several inputs are merged. A folder of watch's is one timeline, which begins with what\n"
		"happened; --from and --to may then have a date, and --name and -p choose processes.",
	.run = run,
};
