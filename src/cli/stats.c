#include "cli/analysis.h"
#include "cli/message.h"
#include "cli/process_view.h"
#include "cli/select.h"
#include "cli/stats_live.h"
#include "cli/terminal.h"
#include "cli/verbs.h"
#include "report/metric_table.h"
#include "target/cost.h"

#include <unistd.h>

#define MIN_INTERVAL_NS (100 * NS_PER_MS)
#define TIMEOUT_NS (3 * NS_PER_S)

struct stats_call {
	struct args args;
	struct selection selection;
	struct analysis analysis;
	struct stats_request request;
	string_list paths, counters;
	const char *format;
	bool is_json, is_csv, is_plain;
};

static void stats_call_deinit(struct stats_call *call)
{
	stats_outputs_deinit(&call->request.outputs);
	counter_list_deinit(&call->request.counters);
	string_list_deinit(&call->paths);
	string_list_deinit(&call->counters);
	analysis_deinit(&call->analysis);
	selection_deinit(&call->selection);
	args_deinit(&call->args);
}

static struct error *plan_outputs(struct stats_call *call, bool is_live)
{
	struct stats_outputs *outputs = &call->request.outputs;
	const char *name = call->is_json  ? "json" :
			   call->is_csv	  ? "csv" :
			   call->is_plain ? "text" :
					    NULL;

	if (call->is_json + call->is_csv + call->is_plain > 1)
		return usage_error("give only one of --json, --csv and --plain");
	if (call->format && stats_format_find(call->format) == STATS_FORMATS)
		return usage_error("--format takes csv, json, text or nettrace, not '%s'",
				   call->format);
	if (call->format && !call->paths.count)
		VEC_PUSH(&call->paths, "-");
	VEC_EACH (path, &call->paths) {
		enum stats_format format = stats_format_find(call->format ?:
								     !strcmp(*path, "-") ?
								     name ?: "text" :
							     strrchr(*path, '.') ?:
										   "");

		if (format == STATS_FORMATS)
			return usage_error(
				"the name '%s' does not tell what to write; end it in .csv, "
				".json or .nettrace, or give --format",
				*path);
		if (format == STATS_RECORDING && !is_live)
			return usage_error(
				"only a live process's metrics can be written as a recording");
		if (!is_live)
			TRY(input_check_not_replaced(&call->args.words, *path));
		TRY(stats_outputs_add(outputs, *path, format));
	}
	if (!name && is_live && !call->paths.count && !terminal_is_capable())
		name = "text";
	if (name && !outputs->takes_stdout)
		TRY(stats_outputs_add(outputs, "-", stats_format_find(name)));
	call->request.has_screen = !outputs->takes_stdout && terminal_is_capable();
	return NULL;
}

static struct error *show_live(struct stats_call *call)
{
	SCOPED(diagnosis_deinit) struct diagnosis diagnosis = { 0 };
	struct stats_request *request = &call->request;

	if (call->analysis.filter.from || call->analysis.filter.to)
		return usage_error("--from and --to are for a recording");
	request->interval_ns = request->interval_ns ?: NS_PER_S;
	if (request->interval_ns < MIN_INTERVAL_NS)
		return usage_error("the interval must be at least 100ms");
	if (request->is_passive && call->counters.count)
		return usage_error("--counters has to ask the process, which --passive forbids");
	VEC_EACH (text, &call->counters)
		TRY(counter_list_add(&request->counters, *text));
	TRY(selection_take_words(&call->selection, &call->args));
	TRY(plan_outputs(call, true));
	TRY(process_view_explain(selection_find(&call->selection, &diagnosis), &diagnosis));
	TRY(selection_expect_one(&call->selection));
	struct process *process = call->selection.processes.items;

	if (call->counters.count && !process->runtime.has_eventpipe)
		return error_create(
			ERROR_UNSUPPORTED,
			"--counters is for .NET's EventCounters and Meters, which %s (pid %d, %s) "
			"does not have",
			process->name, process->target->pid, process->runtime.name);
	if (process->runtime.is_managed)
		process->runtime = runtime_identify(process->target, true);
	cost_take_oom_kills(process->target);
	request->process = process;
	return stats_follow(request);
}

/* Rows from a file are only buffered, and a failed write shows when its output is finished. */
static void write_row(void *outputs, const struct metric_row *row)
{
	error_ignore(stats_outputs_write(outputs, row));
}

static struct error *show_recorded(struct stats_call *call)
{
	struct analysis *analysis = &call->analysis;
	const struct stats_request *request = &call->request;
	struct stats_outputs *outputs = &call->request.outputs;
	struct buffer text = { 0 };

	if (selection_is_given(&call->selection) || call->counters.count || request->interval_ns ||
	    request->duration_ns || request->count)
		return usage_error("'%s' is taken for a recording, so only the outputs, --from and "
				   "--to can be chosen",
				   call->args.words.items[0]);
	TRY(plan_outputs(call, false));
	TRY(analysis_start(analysis, false, 0));
	TRY(analysis_read_all(analysis, call->args.words.items, call->args.words.count, NULL));
	TRY(analysis_conclude(analysis, analysis->name));
	const struct profile *profile = analysis->profile;
	const struct trace_info *info = &profile->info;
	SCOPED(metric_row_deinit)
	struct metric_row row = { profile->metrics,
				  info->input_count > 1 ? 0 : info->start_unix_ns };

	if (!metrics_exist(profile->metrics))
		return error_create(ERROR_FAILED, "%s has no metrics%s", analysis->name,
				    filter_has_range(profile) ? " in that range" : "");
	outputs->has_counters = profile->metrics->series.count > METRICS;
	metric_row_replay(&row, write_row, outputs);
	TRY(stats_outputs_finish(outputs));
	if (outputs->list.count)
		return analysis_check_strict(analysis, analysis->name);
	buffer_printf(&text, "%s%s%s, over %s\n", info->command ?: analysis->name,
		      info->runtime ? ", " : "", info->runtime ?: "",
		      units_time(filter_duration_ns(profile)).text);
	metric_table_print(&text, profile->metrics, NULL, message_terminal_width(STDOUT_FILENO));
	TRY(message_print_data(&text));
	return analysis_check_strict(analysis, analysis->name);
}

static struct error *run(const struct verb *verb, char **argv, int *status_out)
{
	SCOPED(stats_call_deinit) struct stats_call call = { .request.timeout_ns = TIMEOUT_NS };
	struct stats_request *request = &call.request;
	const struct option options[] = {
		SELECTION_OPTIONS(&call.selection),
		{ "-d, --duration", "DURATION", OPTION_DURATION, &request->duration_ns,
		  "Stop after this long" },
		{ "-c, --count", "N", OPTION_NUMBER, &request->count,
		  "Stop after this many readings" },
		{ "-i, --interval, --refresh-interval", "DURATION", OPTION_DURATION,
		  &request->interval_ns, "Between two readings (default 1s)" },
		{ "--counters", "LIST", OPTION_LIST, &call.counters,
		  "Also these EventCounters and Meters: 'Shop,System.Net.Http[http.client.active_requests]'" },
		{ "--passive", NULL, OPTION_FLAG, &request->is_passive,
		  "Start no session in a .NET process, and do without what only that tells" },
		{ "-o, --output", "FILE", OPTION_LIST, &call.paths,
		  "Write the readings as .csv, .json (lines) or .nettrace. May be repeated" },
		{ "--format", "FORMAT", OPTION_TEXT, &call.format,
		  "csv, json, text or nettrace, whatever the file's name" },
		{ "--json", NULL, OPTION_FLAG, &call.is_json,
		  "Print a line of JSON for each reading" },
		{ "--csv", NULL, OPTION_FLAG, &call.is_csv, "Print CSV" },
		{ "--plain", NULL, OPTION_FLAG, &call.is_plain,
		  "Print a line of the chief metrics for each reading, as into a pipe" },
		{ "--from, --begin", "TIME", OPTION_TEXT, &call.analysis.filter.from,
		  "Of a recording, only from this time of day (14:03:07.5) or since the start (2.5s)" },
		{ "--to, --end", "TIME", OPTION_TEXT, &call.analysis.filter.to,
		  "Only up to this time" },
		ANALYSIS_STRICT_OPTION(&call.analysis),
		{ "--timeout", "DURATION", OPTION_DURATION, &request->timeout_ns,
		  "How long the process may take to answer (default 3s)" },
		{ 0 },
	};

	(void)status_out;
	TRY(args_parse(&call.args, verb, options, argv));
	const char *word = call.args.words.count ? call.args.words.items[0] : "";

	return word[strspn(word, "0123456789")] ? show_recorded(&call) : show_live(&call);
}

const struct verb stats_verb = {
	.name = "stats",
	.summary =
		"Show a process's CPU, memory, GC, threads and counters, live or from a recording",
	.usage =
		"[PID | -n NAME | --container ID | RECORDING...] [-d DURATION] [-o FILE]... [--json]",
	.details =
		"Every runtime has the same names, and what one cannot give is null, or a dash.\n"
		"Keys: q quits; arrows scroll.",
	.run = run,
};
