#include "cli/live.h"
#include "cli/message.h"
#include "cli/verbs.h"
#include "report/application.h"

#include <unistd.h>

#define DEFAULT_DURATION_NS (30 * NS_PER_S)
#define TOP_ROWS 10
#define TOP_ROWS_OF_EACH 5

struct destinations {
	string_list paths;
	const char *file, *format;
};

static void destinations_deinit(struct destinations *d)
{
	string_list_deinit(&d->paths);
}

/* A sidecar's working folder is often read-only. */
static struct error *add_default_output(struct live *live, const struct write_format *format)
{
	const char *folders[] = { getenv("TMPDIR"), "/tmp", "/dev/shm" };
	SCOPED(mem_drop) char *name = live_default_path(live, true, format);
	struct error *err = outputs_add_made_up(&live->outputs, name, format);

	for (size_t i = 0; err && i < ARRAY_SIZE(folders); i++) {
		SCOPED(mem_drop) char *path = mem_printf("%s/%s", folders[i] ?: "", name);

		if (folders[i] && *folders[i] &&
		    !error_ignore(outputs_add_made_up(&live->outputs, path, format))) {
			error_destroy(err);
			return NULL;
		}
	}
	return error_wrap(err, "no folder can be written, so use -o - for standard output");
}

static struct error *plan_outputs(struct live *live, struct destinations *d)
{
	const struct write_format *format = NULL;

	/* async-profiler's "-f FILE -o FORMAT". */
	if (d->file && d->paths.count == 1 && !d->format &&
	    !write_format_by_path(d->paths.items[0]))
		d->format = d->paths.items[--d->paths.count];
	if (d->file)
		VEC_PUSH(&d->paths, d->file);
	if (d->format)
		TRY(outputs_find_format(d->format, &format));
	VEC_EACH (path, &d->paths)
		TRY(outputs_add(&live->outputs, *path,
				format			   ?:
					strcmp(*path, "-") ? NULL :
							     &html_format));
	return d->paths.count ? NULL : add_default_output(live, format ?: &html_format);
}

static struct error *plan_async(struct live *live)
{
	const struct engine *engine = engine_find(live->engine);
	const struct process *process = live->session.subject.process;

	if (live->agent.forbids_async)
		return usage_error("--async and --no-async rule each other out");
	if (live->session.forbids_agent || (engine && !engine->loads_agent) || live->port)
		return usage_error(
			"--async needs the agent, which copies the callers with each sample");
	if (process && !process->runtime.loads_agent)
		return error_create(ERROR_UNSUPPORTED,
				    "--async needs the agent, which a %s process cannot load",
				    process->runtime.name);
	live->engine = "agent";
	return NULL;
}

static struct error *plan_agent(struct live *live)
{
	const struct engine *engine = engine_find(live->engine);
	const char *events = live->analysis.event ?: "";

	/* async-profiler's names for the agent's timers. */
	live->agent.has_process_timer = strcasestr(events, "itimer");
	if (live->agent.has_process_timer || strcasestr(events, "ctimer"))
		live->session.preferred = engine_find("agent");
	if (live->session.forbids_agent && engine && engine->loads_agent)
		return usage_error("--no-agent rules out --engine agent");
	if (live->agent.needs_async)
		TRY(plan_async(live));
	if (!live->agent.is_precise)
		return NULL;
	if (live->session.forbids_agent || (engine && !engine->loads_agent))
		return usage_error("--precise needs the agent");
	live->engine = "agent";
	if (live->port || !live->selection.processes.count ||
	    !live->selection.processes.items->runtime.has_jvm_attach)
		return usage_error("--precise is for a JVM that is running already");
	return NULL;
}

static struct error *show_top(const struct live *live)
{
	bool is_taken = outputs_use_stdout(&live->outputs);
	const struct analysis *analysis = &live->analysis;
	const struct top_options options = {
		.rows = analysis->kinds & (analysis->kinds - 1) ? TOP_ROWS_OF_EACH : TOP_ROWS,
		.width = message_terminal_width(is_taken ? STDERR_FILENO : STDOUT_FILENO),
	};
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	__auto_type print = analysis_ranks_all_methods(analysis) ? top_print_table :
								   application_print_series;

	print(&text, analysis->profile, analysis_table(analysis), &options);
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++) {
		const struct series *series = &analysis->profile->series[kind];

		if (series == analysis->series || !series->is_named || !series->weight ||
		    series->is_inverted)
			continue;
		buffer_add_byte(&text, '\n');
		print(&text, analysis->profile, series, &options);
	}
	buffer_add_text(&text, is_taken || message_streams_meet() ? "\n" : "");
	if (!is_taken)
		return message_print_data(&text);
	message_block(buffer_text(&text));
	return NULL;
}

static struct error *run(const struct verb *verb, char **argv, int *status_out)
{
	SCOPED(live_deinit) struct live live = LIVE_INIT;
	SCOPED(destinations_deinit) struct destinations d = { 0 };
	uint64_t duration_ns = UINT64_MAX;
	const struct option options[] = {
		SELECTION_OPTIONS(&live.selection),
		{ "-d, --duration", "DURATION", OPTION_DURATION, &duration_ns,
		  "Default: 30s, or until COMMAND exits; 0: until Ctrl-C" },
		{ "-o, --output", "FILE", OPTION_LIST, &d.paths,
		  "Default: NAME_DATE_TIME.html; - is standard output. May be repeated" },
		{ "--format", "FORMAT", OPTION_TEXT, &d.format,
		  "html, svg, speedscope, chromium, pprof, otlp, collapsed, nettrace or jfr" },
		{ "-f", "FILE", OPTION_TEXT, &d.file,
		  "As in async-profiler: the file, whose format -o may then give" },
		{ "-i, --interval", "INTERVAL", OPTION_INTERVAL, &live.recording.interval_ns,
		  "Between samples: 1s to 200us (default 99hz). The eventpipe engine ignores it" },
		{ "--no-agent", NULL, OPTION_FLAG, &live.session.forbids_agent,
		  "Load nothing into the process" },
		{ "--precise", NULL, OPTION_FLAG, &live.agent.is_precise,
		  "Have a JVM recompile its hot code, so that inlined methods get their time" },
		{ "--async", NULL, OPTION_FLAG, &live.agent.needs_async,
		  "Put samples under the methods that await them; the default with the agent" },
		{ "--no-async", NULL, OPTION_FLAG, &live.agent.forbids_async,
		  "Show stacks as their threads have them" },
		ANALYSIS_OPTIONS(&live.analysis),
		ANALYSIS_LEAK_OPTION(&live.analysis),
		ANALYSIS_FETCH_OPTION(&live.analysis),
		ANALYSIS_LINES_OPTION(&live.analysis),
		OUTPUTS_OPTIONS(&live.outputs),
		LIVE_OPTIONS(&live),
		{ 0 },
	};

	TRY(args_parse(&live.args, verb, options, argv));
	if (duration_ns == UINT64_MAX)
		duration_ns = live.args.command ? 0 : DEFAULT_DURATION_NS;
	live.recording.duration_ns = duration_ns;
	live.shows_child_io = true;
	live.outputs.are_irreplaceable = true;
	TRY(live_choose_target(&live));
	TRY(plan_agent(&live));
	TRY(plan_outputs(&live, &d));
	TRY(outputs_start(&live.outputs, &live.analysis, true));
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		if (sample_kind_stands_alone(kind) && live.analysis.kinds & 1U << kind &&
		    live.analysis.kinds != 1U << kind)
			return usage_error("-e %s cannot be recorded together with other events",
					   sample_kinds[kind].name);
	recording_set_kinds(&live.recording, live.analysis.kinds);
	if (live.agent.needs_async && !sample_kind_is_timed(live.recording.kind))
		return usage_error("--async is for -e cpu and -e wall");
	live.recording.wants_gc_pauses = true;
	live.recording.wants_requests = live.analysis.filter.routes.count;
	live.answer = show_top;
	TRY(live_record(&live));
	*status_out = live.child_status;
	return NULL;
}

const struct verb profile_verb = {
	.name = "profile",
	.summary = "Show where a process spends its time, as a flame graph",
	.usage =
		"[PID | -n NAME | --container ID] [-e EVENT] [-d DURATION] [-o FILE]... [-- COMMAND...]",
	.details =
		"With no target it takes the one managed process that can be seen, as in a sidecar.\n"
		"The exit status is that of a COMMAND.\n\n"
		"The extension of each FILE chooses its format, as for convert. A .nettrace or .jfr keeps\n"
		"the recording, and NAME.recording does so in whichever of them the best engine makes.\n"
		"Of several events, these and html and pprof hold all, and the others the first.\n\n"
		"EVENT is one of:\n"
		"  cpu, wall       Time spent running; or running and waiting\n"
		"  itimer, ctimer  As cpu, by the agent. itimer finds new threads sooner\n"
		"  alloc           Bytes allocated, by type\n"
		"  lock            Time waited for locks. On a JVM, -i sets the shortest wait (100us)\n"
		"  exception       Exceptions, each at its first throw\n"
		"  await           Time that async methods and virtual threads wait\n"
		"  nativemem       Bytes from malloc and mmap\n"
		"  page-faults, major-faults, context-switches, cycles, instructions, cache-misses,\n"
		"  branch-misses   The kernel's perf events, one at a time (default 999hz)",
	.run = run,
};
