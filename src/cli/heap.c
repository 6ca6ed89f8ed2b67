#include "base/text.h"
#include "cli/heap_outputs.h"
#include "cli/message.h"
#include "cli/process_view.h"
#include "cli/select.h"
#include "cli/verbs.h"
#include "format/gcdump/gcdump.h"
#include "source/heap_source.h"
#include "target/cost.h"

#define MAX_PAUSE_NS (2 * NS_PER_S)
#define TIMEOUT_NS (30 * NS_PER_S)

struct heap_call {
	struct args args;
	struct selection selection;
	struct heap_request request;
	string_list paths;
	struct outputs drawings;
	struct output *snapshot;
	struct heap heap;
	bool is_only_saved;
};

static void heap_call_deinit(struct heap_call *call)
{
	heap_deinit(&call->heap);
	output_close(call->snapshot);
	outputs_deinit(&call->drawings);
	string_list_deinit(&call->paths);
	selection_deinit(&call->selection);
	args_deinit(&call->args);
}

static struct error *plan_output(struct heap_call *call, const char *path)
{
	const struct write_format *format = write_format_by_path(path);
	bool is_snapshot = text_ends_with(path, ".gcdump") ||
			   (call->is_only_saved && !strcmp(path, "-"));

	if (is_snapshot && call->snapshot)
		return usage_error("only one output can be the snapshot");
	if (is_snapshot)
		return output_open(path, &call->snapshot);
	if (!format || !format->write)
		return usage_error("the name '%s' does not tell what to write; end it in .gcdump "
				   "for a snapshot, or in .html for a flame graph",
				   path);
	return outputs_add(&call->drawings, path, format);
}

static struct error *take_snapshot(struct heap_call *call)
{
	SCOPED(diagnosis_deinit) struct diagnosis diagnosis = { 0 };

	TRY(selection_take_words(&call->selection, &call->args));
	TRY(process_view_explain(selection_find(&call->selection, &diagnosis), &diagnosis));
	TRY(selection_expect_one(&call->selection));
	const struct process *process = call->request.process = call->selection.processes.items;
	SCOPED(mem_drop)
	char *name = mem_printf("%s (pid %d)", process->name, process->target->pid);

	cost_take_oom_kills(process->target);
	heap_init(&call->heap, name, process->target);
	call->heap.is_only_saved = call->is_only_saved;
	message_progress("Reading the heap of %s", name);
	TRY(process_view_explain(
		error_wrap(heap_snapshot(&call->request, call->heap.graph, &diagnosis), "%s", name),
		&diagnosis));
	return heap_conclude(&call->heap);
}

static struct error *save_snapshot(const struct heap_call *call)
{
	struct output *output = call->snapshot;

	TRY(error_wrap(gcdump_write(&call->heap.analysis, output), "cannot write %s",
		       output->name));
	TRY(output_finish(output));
	message_note("Wrote %s (%s)", output->name, units_size(output_size(output)).text);
	return NULL;
}

static struct error *run(const struct verb *verb, char **argv, int *status_out)
{
	SCOPED(heap_call_deinit)
	struct heap_call call = { .request = { .max_pause_ns = MAX_PAUSE_NS,
					       .timeout_ns = TIMEOUT_NS } };
	struct heap_view view = { &call.drawings, &call.heap };
	const struct option options[] = {
		SELECTION_OPTIONS(&call.selection),
		{ "-o, --output", "FILE", OPTION_LIST, &call.paths,
		  "Write a snapshot (.gcdump) or a flame graph (.html, .svg). May be repeated" },
		{ "--type", "NAME", OPTION_TEXT, &view.type,
		  "Show what holds the objects of this type; * stands for any text" },
		{ "--max-pause", "DURATION", OPTION_DURATION, &call.request.max_pause_ns,
		  "Refuse to stop the process for longer than this (default 2s)" },
		{ "--number", "N", OPTION_NUMBER, &view.rows,
		  "How many types and holders to show (default 10; in JSON, all)" },
		{ "-v, --verbose", NULL, OPTION_FLAG, &view.is_verbose,
		  "Do not shorten names to fit the terminal" },
		{ "--json", NULL, OPTION_FLAG, &view.is_json, "Print JSON" },
		{ "--no-report", NULL, OPTION_FLAG, &call.is_only_saved,
		  "Only write the snapshot, to be analyzed on another machine; -o - pipes it" },
		{ "--title", "TEXT", OPTION_TEXT, &call.drawings.title, "The title to show" },
		{ "--no-agent", NULL, OPTION_FLAG, &call.request.forbids_agent,
		  "Load nothing into the process" },
		{ "--timeout", "DURATION", OPTION_DURATION, &call.request.timeout_ns,
		  "How long the process may take over each step (default 30s)" },
		{ 0 },
	};

	(void)status_out;
	TRY(args_parse(&call.args, verb, options, argv));
	TRY(args_expect(&call.args, 0, 1, "the process or snapshot"));
	if (!call.request.max_pause_ns)
		return usage_error("--max-pause must be above 0");
	const char *word = call.args.words.count ? call.args.words.items[0] : "";
	bool is_file = word[strspn(word, "0123456789")];

	if (is_file && selection_is_given(&call.selection))
		return usage_error("give a process or the snapshot '%s', not both", word);
	VEC_EACH (path, &call.paths) {
		if (is_file)
			TRY(input_check_not_replaced(&call.args.words, *path));
		TRY(plan_output(&call, *path));
	}
	if (call.is_only_saved && (is_file || !call.snapshot || call.drawings.list.count))
		return usage_error("--no-report takes a process, and one output: FILE.gcdump or -");
	TRY(is_file ? heap_load(&call.heap, word) : take_snapshot(&call));
	struct error *err = call.snapshot ? save_snapshot(&call) : NULL;

	if (!call.is_only_saved)
		return error_first(err, heap_show(&view));
	message_note("The process was paused for %s", units_time(call.heap.graph->pause_ns).text);
	return err;
}

const struct verb heap_verb = {
	.name = "heap",
	.summary = "Show what holds the memory of a process or a heap snapshot",
	.usage = "[PID | -n NAME | --container ID | SNAPSHOT] [-o FILE]... [--type NAME] [--json]",
	.details =
		"The process is stopped while its objects are read. SNAPSHOT is a .gcdump or\n"
		".hprof file. A .gcdump file holds no field values or strings, so it is safe to\n"
		"share; diff shows what grew between two snapshots.",
	.run = run,
};
