#include "base/text.h"
#include "cli/collect_lttng.h"
#include "cli/message.h"
#include "cli/report_live.h"
#include "cli/verbs.h"
#include "runtime/dotnet/events.h"

#include <inttypes.h>
#include <unistd.h>

#define DEFAULT_PROFILES "dotnet-common,dotnet-sampled-thread-time"

struct collect {
	string_list providers, profiles;
	const char *clr_events, *clr_level, *format, *path, *tracepoints;
	const char *stop_provider, *stop_event, *stop_filter;
	enum tristate rundown;
};

static void collect_deinit(struct collect *c)
{
	string_list_deinit(&c->providers);
	string_list_deinit(&c->profiles);
}

/* Then any engine will do, and the cheapest is taken. */
static bool wants_only_requests(const struct collect *c)
{
	return c->profiles.count == 1 && !strcasecmp(*c->profiles.items, requests_topic.name) &&
	       !c->providers.count && !c->clr_events && !c->stop_provider && !c->rundown;
}

/* As in dotnet-trace: --providers wins over --profile, and both over --clrevents. */
static struct error *choose_providers(struct collect *c, struct eventpipe_options *options)
{
	struct providers *providers = &options->providers;

	if (!c->providers.count && !c->profiles.count && !c->clr_events)
		TRY(providers_add_profiles(providers, DEFAULT_PROFILES));
	VEC_EACH (text, &c->providers)
		TRY(providers_add(providers, *text));
	VEC_EACH (text, &c->profiles)
		TRY(providers_add_profiles(providers, *text));
	if (c->clr_events && providers_find(providers, DOTNET_RUNTIME_PROVIDER))
		message_warning(
			"--clrevents is ignored, since --providers or --profile sets the runtime's events");
	if (c->clr_level && !c->clr_events)
		message_warning("--clreventlevel is ignored without --clrevents");
	if (c->clr_events)
		TRY(providers_add_clr_events(providers, c->clr_events, c->clr_level));
	if (!providers->list.count)
		return usage_error("no provider is given");

	options->rundown_keywords = providers->rundown_keywords ?: RUNDOWN_DEFAULT;
	if (c->rundown)
		options->rundown_keywords = c->rundown == TRISTATE_TRUE ? RUNDOWN_DEFAULT : 0;
	TRY(stop_rule_init(&options->stop_rule, c->stop_provider, c->stop_event, c->stop_filter));
	if (c->stop_provider && !providers_find(providers, c->stop_provider))
		message_warning(
			"provider %s is not enabled, so its events will not stop the recording",
			c->stop_provider);
	return NULL;
}

/*
 * -o is the trace, with another format beside it; or, if it is named as that format, the reverse.
 */
static struct error *plan_outputs(struct live *live, const struct collect *c,
				  const struct write_format *copy)
{
	SCOPED(mem_drop)
	char *path = c->path ? mem_strdup(c->path) :
			       live_default_path(live, copy != &nettrace_copy_format, copy);
	const struct write_format *named = write_format_by_path(path), *format = copy;

	/* dotnet-trace writes the trace to any name; these say too little to mean anything else. */
	if (named && !text_ends_with(path, named->extensions[0]) &&
	    (text_ends_with(path, ".txt") || (c->format && text_ends_with(path, ".json"))))
		named = NULL;
	if (c->format)
		TRY(outputs_find_format(c->format, &format));
	else if (named)
		format = named;
	if (format != copy && (format == &jfr_copy_format || format == &nettrace_copy_format))
		return usage_error("%s is recorded as %s, not as %s",
				   copy == &jfr_copy_format ? "a JVM" : "a .NET process",
				   copy->name, format->name);
	/* dotnet-trace's two formats show all threads, running or not. */
	if (copy == &nettrace_copy_format && format->timeline_bytes && !live->analysis.event)
		live->analysis.event = sample_kinds[SAMPLE_WALL].name;
	if (format == &ctf_format && !named)
		named = format; /* a folder needs no extension */
	if (copy == &nettrace_copy_format && format->write &&
	    !providers_find(&live->eventpipe.providers, DOTNET_SAMPLER_PROVIDER))
		message_warning(
			"there will be no samples for %s: add --profile dotnet-sampled-thread-time",
			format->name);

	bool is_trace = named != format && strcmp(path, "-") != 0;
	TRY((c->path ? outputs_add : outputs_add_made_up)(&live->outputs, path,
							  is_trace ? copy : format));
	if (format == copy || !strcmp(path, "-"))
		return NULL;

	const struct write_format *other = is_trace ? format : copy;
	SCOPED(mem_drop) char *beside = outputs_rename(path, other);

	if (is_trace || access(beside, F_OK))
		return outputs_add_made_up(&live->outputs, beside, other);
	message_note("The trace itself is not kept, since %s exists.", beside);
	return NULL;
}

static struct error *choose_trace(struct live *live, const struct collect *c,
				  const struct write_format **copy_out)
{
	const struct write_format *asked = c->format ? write_format_by_name(c->format) :
					   c->path   ? write_format_by_path(c->path) :
						       NULL;
	bool is_jfr =
		live_means_engine(live, "jfr") ||
		(live->args.command && !engine_find(live->engine) && asked == &jfr_copy_format);

	is_jfr &= !(wants_only_requests(c) && asked == &nettrace_copy_format);
	*copy_out = is_jfr ? &jfr_copy_format : &nettrace_copy_format;
	if (wants_only_requests(c) && live->jfr.settings)
		return usage_error(
			"--profile requests chooses a JVM's events, and so does --settings");
	if (wants_only_requests(c))
		return NULL;
	if (!is_jfr)
		return live->jfr.settings ? usage_error("--settings is for a JVM") : NULL;
	if (c->providers.count || c->profiles.count || c->clr_events || c->stop_provider)
		return usage_error(
			"providers, profiles and stopping events are for .NET; choose a JVM's events with --settings");
	live->jfr.settings = live->jfr.settings ?: "profile";
	return NULL;
}

static void show_providers(const struct providers *providers)
{
	VEC_EACH (provider, &providers->list)
		message_note("Provider     %s, keywords 0x%" PRIX64 ", level %u", provider->name,
			     provider->keywords, provider->level);
}

static struct error *record(struct live *live, const struct collect *c,
			    const struct write_format *copy)
{
	live->recording.wants_requests = live->eventpipe.providers.wants_requests;
	if (copy == &nettrace_copy_format && wants_only_requests(c))
		return report_live_record(live, &requests_topic);
	if (wants_only_requests(c))
		recording_set_kinds(&live->recording, 1U << SAMPLE_CPU);
	else if (copy == &nettrace_copy_format)
		show_providers(&live->eventpipe.providers);
	return live_record(live);
}

static struct error *run(const struct verb *verb, char **argv, int *status_out)
{
	SCOPED(live_deinit) struct live live = LIVE_INIT;
	SCOPED(collect_deinit) struct collect c = { 0 };
	const struct option options[] = {
		SELECTION_OPTIONS(&live.selection),
		{ "-o, --output", "FILE", OPTION_TEXT, &c.path,
		  "Default: PROGRAM_DATE_TIME.nettrace; - is standard output" },
		{ "--format", "FORMAT", OPTION_TEXT, &c.format,
		  "Also write speedscope, chromium, html, svg, pprof, otlp, collapsed or ctf; or perfcollect" },
		{ "-d, --duration", "DURATION", OPTION_DURATION, &live.recording.duration_ns,
		  "Stop after this long: 30s, 5m, dd:hh:mm:ss" },
		{ "--providers", "LIST", OPTION_LIST, &c.providers,
		  "Name[:Keywords[:Level[:key=value;...]]],..." },
		{ "--profile", "LIST", OPTION_LIST, &c.profiles,
		  "Sets of providers; see 'sideflame list-profiles'" },
		{ "--clrevents", "LIST", OPTION_TEXT, &c.clr_events,
		  "The runtime's events: gc+jit+exception..." },
		{ "--clreventlevel", "LEVEL", OPTION_TEXT, &c.clr_level,
		  "Their level (default informational)" },
		{ "--tracepoints", "LIST", OPTION_TEXT, &c.tracepoints,
		  "For the lttng engine, events by name: GCStart_V2,Exception*" },
		{ "--rundown", NULL, OPTION_TRISTATE, &c.rundown, "false: take no method names" },
		{ "--stopping-event-provider-name", "NAME", OPTION_TEXT, &c.stop_provider,
		  "Stop at an event of this provider," },
		{ "--stopping-event-event-name", "NAME", OPTION_TEXT, &c.stop_event,
		  "with this name," },
		{ "--stopping-event-payload-filter", "FIELD:VALUE,...", OPTION_TEXT, &c.stop_filter,
		  "and these values" },
		LIVE_SETTINGS_OPTION(&live,
				     "A JVM's events: profile (default), default or a .jfc file"),
		{ "--show-child-io", NULL, OPTION_FLAG, &live.shows_child_io,
		  "Give a launched command our terminal" },
		{ "--resume-runtime", NULL, OPTION_FLAG, &live.eventpipe.resume,
		  "false: leave a process waiting at start-up" },
		LIVE_OPTIONS(&live),
		ANALYSIS_EVENT_OPTION(
			&live.analysis,
			"For --format: what to show (.NET's speedscope and chromium: wall)"),
		ANALYSIS_RAW_OPTION(&live.analysis),
		ANALYSIS_STRICT_OPTION(&live.analysis),
		ANALYSIS_ARGUMENTS_OPTION(&live.analysis),
		ANALYSIS_SYMBOLS_OPTIONS(&live.analysis),
		OUTPUTS_OPTIONS(&live.outputs),
		{ 0 },
	};

	live.eventpipe.resume = true;
	live.outputs.are_irreplaceable = true;
	TRY(args_parse(&live.args, verb, options, argv));
	if (live.shows_child_io && !live.args.command)
		return usage_error("--show-child-io needs -- COMMAND");
	const struct lttng_request lttng = { c.format, c.path, c.tracepoints,
					     c.providers.count || c.profiles.count ||
						     c.clr_events };

	TRY(choose_providers(&c, &live.eventpipe));
	TRY(live_choose_target(&live));
	if (collect_lttng_is_meant(&live, &lttng))
		return collect_lttng(&live, &lttng, status_out);
	const struct write_format *copy;

	TRY(choose_trace(&live, &c, &copy));
	TRY(plan_outputs(&live, &c, copy));
	TRY(outputs_start(&live.outputs, &live.analysis, false));
	message_set_quiet(live.shows_child_io);
	TRY(record(&live, &c, copy));
	*status_out = live.child_status;
	return NULL;
}

const struct verb collect_verb = {
	.name = "collect",
	.summary = "Record events: a .NET process's as dotnet-trace does, or a JVM's as JFR",
	.usage = "[-p PID | -n NAME | --container ID] [OPTION]... [-- COMMAND...]",
	.details =
		"With no target it takes the one managed process that can be seen. A COMMAND is traced\n"
		"from its first instruction and ends with the recording; if it exits first, its exit\n"
		"status is sideflame's.\n\n"
		"It stops at Enter, Ctrl-C, SIGTERM, a limit, a stopping event or the process's end. A\n"
		"second Ctrl-C skips the rundown, and the file has names all the same.\n\n"
		"The default is --profile dotnet-common,dotnet-sampled-thread-time. --providers wins over\n"
		"--profile, and both over --clrevents. Keywords are in hexadecimal. A stopping event of the\n"
		"runtime goes by TraceEvent's name (Exception/Start) or the manifest's (ExceptionThrown).\n"
		"--diagnostic-port PATH waits for a process that has DOTNET_DiagnosticPorts=PATH.\n\n"
		"With the lttng engine, FILE is a new or empty folder, or NAME.trace.zip for perfcollect's\n"
		"zip. The default is dotnet-common and contention, which --tracepoints replaces. The buffer\n"
		"is 32 MB for all processors together.",
	.run = run,
};
