#include "cli/message.h"
#include "cli/outputs.h"
#include "cli/trace_copy.h"
#include "cli/verbs.h"

static struct error *plan(struct outputs *outputs, const string_list *inputs, string_list *paths,
			  const char *format_name)
{
	const char *input = inputs->items[0];
	const struct write_format *format = NULL;
	SCOPED(mem_drop) char *beside = NULL;

	if (format_name)
		TRY(outputs_find_format(format_name, &format));
	if (!paths->count) {
		format = format ?: &html_format;
		beside = inputs->count > 1  ? outputs_rename("merged", format) :
			 strcmp(input, "-") ? outputs_rename(input, format) :
					      mem_strdup("-");
		VEC_PUSH(paths, beside);
	}
	VEC_EACH (path, paths) {
		TRY(input_check_not_replaced(inputs, *path));
		TRY((beside && strcmp(beside, "-") != 0 ? outputs_add_made_up :
							  outputs_add)(outputs, *path, format));
	}
	return NULL;
}

static struct error *read_inputs(struct analysis *analysis, const string_list *inputs,
				 struct output *trace)
{
	if (!analysis->copy_format || analysis->with_arguments)
		return analysis_read_all(analysis, inputs->items, inputs->count, trace);
	struct trace_copy *copy =
		trace_copy_create(trace, !strcmp(analysis->copy_format, jfr_copy_format.name));
	struct error *err = analysis_read_all(analysis, inputs->items, inputs->count, trace);
	uint64_t left_out = trace_copy_finish(copy);

	trace_copy_destroy(copy);
	if (!err && left_out)
		message_warning("%s: %s cannot be searched for arguments, and is left out; "
				"--with-arguments copies all",
				analysis->name, units_size(left_out).text);
	return err;
}

static struct error *run(const struct verb *verb, char **argv, int *status_out)
{
	SCOPED(args_deinit) struct args args = { 0 };
	SCOPED(analysis_deinit) struct analysis analysis = { 0 };
	SCOPED(outputs_deinit) struct outputs outputs = { 0 };
	SCOPED(string_list_deinit) string_list paths = { 0 };
	const char *format = NULL;
	const struct option options[] = {
		{ "--format", "FORMAT", OPTION_TEXT, &format,
		  "html, svg, speedscope, chromium, pprof, otlp, collapsed, ctf, nettrace or jfr" },
		{ "-o, --output", "FILE", OPTION_LIST, &paths,
		  "Where to write; - is standard output. May be repeated" },
		{ "--label-by-file", "KEY", OPTION_TEXT, &analysis.input_label,
		  "Put each input under the frame, or pprof label, KEY=its name" },
		ANALYSIS_OPTIONS(&analysis),
		ANALYSIS_LEAK_OPTION(&analysis),
		ANALYSIS_FETCH_OPTION(&analysis),
		ANALYSIS_LINES_OPTION(&analysis),
		ANALYSIS_LOAD_ADDRESS_OPTION(&analysis),
		ANALYSIS_SAMPLE_INDEX_OPTION(&analysis),
		OUTPUTS_OPTIONS(&outputs),
		{ 0 },
	};

	(void)status_out;
	TRY(args_parse(&args, verb, options, argv));
	TRY(args_expect(&args, 1, SIZE_MAX, "the trace to convert"));
	TRY(plan(&outputs, &args.words, &paths, format));
	TRY(outputs_start(&outputs, &analysis, false));
	analysis.copy_format = outputs_trace_format(&outputs);
	if (analysis.copy_format && analysis.profile->filter)
		return usage_error("a %s output is a copy of the whole trace, and takes no filter",
				   analysis.copy_format);
	TRY(read_inputs(&analysis, &args.words, outputs_trace(&outputs)));
	TRY(analysis_conclude(&analysis, analysis.name));
	TRY(analysis_check_strict(&analysis, analysis.name));
	if (analysis.profile->filter && outputs.events &&
	    !event_queue_totals(outputs.events).passed)
		return error_create(ERROR_FAILED, "%s: the filter leaves none of its events",
				    analysis.name);
	analysis_note_facts(&analysis);
	return outputs_write(&outputs, &analysis);
}

const struct verb convert_verb = {
	.name = "convert",
	.summary = "Turn a trace into a flame graph or another tool's format",
	.usage = "INPUT... [--format FORMAT] [-o FILE] [-e EVENT]",
	.details =
		"INPUT is nettrace, JFR, CTF, pprof, speedscope, perf script text, collapsed stacks or Java\n"
		"thread dumps, plain or in gzip, zstd or zip; - is standard input. Several are merged.\n"
		"Without --format, the extension of FILE chooses; without both, an HTML flame graph\n"
		"is written beside INPUT, or as merged.html.\n\n"
		"FORMAT is one of:\n"
		"  html           .html                       The viewer, in one offline file\n"
		"  svg            .svg                        A flame graph as a picture\n"
		"  speedscope     .speedscope.json, .json     A timeline for each thread\n"
		"  chromium       .chromium.json, .trace.json The same for Perfetto and DevTools\n"
		"  pprof          .pb.gz, .pprof              With the labels thread_id and thread_name\n"
		"  otlp           .otlp, .otlp.pb             OpenTelemetry's profiles\n"
		"  collapsed      .collapsed, .folded, .txt   root;...;leaf COUNT\n"
		"  ctf            .ctf                        A folder with every event, for babeltrace\n"
		"  nettrace, jfr  .nettrace, .jfr             A copy of such a trace, without arguments",
	.run = run,
};
