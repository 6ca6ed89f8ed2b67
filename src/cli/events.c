#include "runtime/dotnet/events.h"
#include "base/wait.h"
#include "cli/event_filter.h"
#include "cli/live.h"
#include "cli/message.h"
#include "cli/verbs.h"
#include "format/event_lines/writer.h"
#include "format/jfr/header.h"
#include "protocol/own_events.h"

#include <signal.h>
#include <unistd.h>

#define DEFAULT_CLR_EVENTS "gc+threading+exception+contention"

/*
 * A runtime sends all it has every 100 ms, but says that events are settled only with later ones.
 */
#define SILENCE_NS (150 * NS_PER_MS)

struct events {
	struct live live;
	struct event_filter filter;
	string_list providers, profiles;
	const char *clr_events, *clr_level;
	bool is_json, with_stacks, is_live, is_jvm;

	struct output *output;
	struct event_lines lines;
	struct event_queue *queue;
	uint64_t heard_ns; /* when the last event to show came */
	bool has_news;
};

static void events_deinit(struct events *e)
{
	live_deinit(&e->live);
	event_filter_deinit(&e->filter);
	string_list_deinit(&e->providers);
	string_list_deinit(&e->profiles);
	event_queue_destroy(e->queue);
	event_lines_deinit(&e->lines);
	output_close(e->output);
}

/* A recording also holds what the recorder adds for its own needs. */
static bool was_asked_for(const struct providers *providers, const struct event_schema *schema)
{
	const struct provider *provider = providers_find(providers, schema->provider);

	if (schema->role == DOTNET_OWN && (schema->id == OWN_REQUEST || schema->id == OWN_CALL))
		return true;
	if (!provider)
		return !dotnet_role_names_code(schema->role) &&
		       strcmp(schema->provider, OWN_PROVIDER) != 0 &&
		       strcmp(schema->provider, DOTNET_RUNDOWN_PROVIDER) != 0 &&
		       schema->role != DOTNET_PROCESS_INFO;
	return !dotnet_role_names_code(schema->role) ||
	       (provider->keywords & schema->keywords &&
		(!provider->level || provider->level >= schema->level));
}

static bool keeps_type(void *context, const struct event_schema *schema)
{
	const struct events *e = context;

	return (!e->is_live || e->is_jvm || was_asked_for(&e->live.eventpipe.providers, schema)) &&
	       event_filter_keeps_type(&e->filter, schema);
}

/* Fetching a JVM's events each second causes a few of its own. */
static bool is_our_doing(const struct events *e, const struct event *event)
{
	const struct profile *profile = e->live.analysis.profile;
	const struct thread *thread =
		e->is_jvm ? IDMAP_LOOKUP(&profile->thread_index, &profile->threads, event->tid) :
			    NULL;

	return thread && !strcmp(strtab_get(&profile->strings, thread->name), JFR_OWN_THREAD);
}

static bool keeps_event(void *context, const struct event *event)
{
	struct events *e = context;
	bool is_kept = !is_our_doing(e, event);

	e->has_news |= is_kept;
	return is_kept;
}

static struct error *start(struct events *e)
{
	struct analysis *analysis = &e->live.analysis;

	TRY(analysis_start(analysis, false, 0));
	TRY(event_filter_init(&e->filter, e->is_live ? NULL : &e->providers));
	TRY(output_open("-", &e->output));
	event_lines_init(&e->lines, analysis->profile, e->output, e->is_json);
	e->queue = event_queue_create(analysis->profile, &e->lines.consumer,
				      &(struct event_queue_options){ e->with_stacks, e->is_live,
								     keeps_type, keeps_event, e,
								     analysis->with_arguments });
	return NULL;
}

/* Whoever chooses one by its name alone has not heard the warning that goes with its keyword. */
static void explain_silence(const struct events *e)
{
	message_warning("no event came that the options ask for");
	VEC_EACH (name, &e->filter.names) {
		if (e->is_jvm || !strcasestr(*name, "SampledObjectAllocation"))
			continue;
		message_note(
			"GCSampledObjectAllocationHigh and Low come only if their --clrevents were on when "
			"the runtime started. GCAllocationTick (--clrevents gc --clreventlevel verbose) "
			"gives the same types and stacks at any time.");
		break;
	}
}

static void report_totals(const struct events *e, const char *name)
{
	struct event_queue_totals totals = event_queue_totals(e->queue);

	if (!totals.passed && e->is_live)
		explain_silence(e);
	else if (!totals.passed)
		message_warning(
			"%s: none of its %s events is one that the options ask for; 'sideflame info' lists them",
			name, units_count(totals.taken).text);
	if (totals.late)
		message_warning("%s: %s events came too late to be shown in order", name,
				units_count(totals.late).text);
}

static struct error *print_file(struct events *e, const char *path)
{
	struct analysis *analysis = &e->live.analysis;
	const char *name = input_name(path);

	if (e->profiles.count || e->clr_events || e->clr_level || e->live.recording.duration_ns ||
	    e->live.engine || e->live.jfr.settings)
		return usage_error(
			"--profile, --clrevents, --settings, --duration and --engine are for a live process; "
			"choose among a file's events with --event, --providers and --to");
	TRY(start(e));
	analysis->profile->events->is_alone = !analysis->profile->filter;
	/* Progress would get in between the events. */
	TRY(input_read(path, &(struct input_options){ 0 }, analysis->profile));
	TRY(analysis_conclude(analysis, name));
	report_totals(e, name);
	return analysis_check_strict(analysis, name);
}

static struct error *choose_providers(struct events *e, struct eventpipe_options *options)
{
	bool has_choice = e->providers.count || e->profiles.count;

	VEC_EACH (text, &e->providers)
		TRY(providers_add(&options->providers, *text));
	VEC_EACH (text, &e->profiles)
		TRY(providers_add_profiles(&options->providers, *text));
	e->live.recording.wants_requests = options->providers.wants_requests;
	if (e->clr_events || !has_choice)
		TRY(providers_add_clr_events(&options->providers,
					     e->clr_events ?: DEFAULT_CLR_EVENTS, e->clr_level));
	options->rundown_keywords = e->live.analysis.profile->events->wants_stacks ?
					    RUNDOWN_DEFAULT & ~KEYWORD_IL_MAPS :
					    0;
	options->resume = true;
	return options->providers.list.count ? NULL : usage_error("no provider is given");
}

/* Show what waits once the process is silent, and stop when nobody reads any more. */
static void tick(void *context)
{
	struct events *e = context;
	struct event_sink *sink = e->live.analysis.profile->events;

	if (e->has_news)
		e->heard_ns = wait_now_ns();
	e->has_news = false;
	if (wait_now_ns() - e->heard_ns >= SILENCE_NS)
		sink->settle(sink, UINT64_MAX);
	if (output_is_broken(e->output) && !wait_interrupts())
		raise(SIGINT);
}

static struct error *follow(struct events *e)
{
	TRY(start(e));
	TRY(choose_providers(e, &e->live.eventpipe));
	TRY(live_choose_target(&e->live));
	e->is_jvm = live_means_engine(&e->live, "jfr");
	if (e->is_jvm && (e->providers.count || e->profiles.count || e->clr_events))
		return usage_error(
			"providers and profiles are for .NET; choose a JVM's events with --settings and --event");
	if (!e->is_jvm && e->live.jfr.settings)
		return usage_error("--settings is for a JVM");
	e->output->patience_ns = e->live.recording.timeout_ns;
	e->live.recording.shows_live = true;
	e->live.tick = tick;
	e->live.tick_context = e;
	TRY(live_record(&e->live));
	report_totals(e, "the recording");
	return NULL;
}

/* A word is a pid, as with the other verbs, unless there is such a file. */
static bool names_file(const struct args *args)
{
	uint64_t pid;

	return args->words.count && (!units_parse_number(*args->words.items, 1, INT32_MAX, &pid) ||
				     !access(*args->words.items, F_OK));
}

static struct error *run(const struct verb *verb, char **argv, int *status_out)
{
	SCOPED(events_deinit) struct events e = { .live = LIVE_INIT };
	struct live *live = &e.live;
	const struct option options[] = {
		{ "--json", NULL, OPTION_FLAG, &e.is_json, "Print a line of JSON for each event" },
		{ "--stacks", NULL, OPTION_FLAG, &e.with_stacks,
		  "Print each event's stack, innermost frame first" },
		{ "--providers, --provider", "LIST", OPTION_LIST, &e.providers,
		  "Only these; live, turn on Name[:Keywords[:Level[:key=value]]],..." },
		EVENT_FILTER_OPTIONS(&e.filter),
		ANALYSIS_FILTER_OPTIONS(&live->analysis),
		SELECTION_OPTIONS(&live->selection),
		{ "-d, --duration", "DURATION", OPTION_DURATION, &live->recording.duration_ns,
		  "Stop following after this long" },
		{ "--clrevents", "LIST", OPTION_TEXT, &e.clr_events,
		  "The runtime's events (default " DEFAULT_CLR_EVENTS ")" },
		{ "--clreventlevel", "LEVEL", OPTION_TEXT, &e.clr_level,
		  "Their level (default informational)" },
		{ "--profile", "LIST", OPTION_LIST, &e.profiles,
		  "Sets of providers; see 'sideflame list-profiles'" },
		LIVE_SETTINGS_OPTION(live, "A JVM's events: default, profile or a .jfc file"),
		{ "--show-child-io", NULL, OPTION_FLAG, &live->shows_child_io,
		  "Give a launched command our terminal" },
		LIVE_OPTIONS(live),
		ANALYSIS_RAW_OPTION(&live->analysis),
		ANALYSIS_STRICT_OPTION(&live->analysis),
		ANALYSIS_ARGUMENTS_OPTION(&live->analysis),
		ANALYSIS_SYMBOLS_OPTIONS(&live->analysis),
		{ 0 },
	};

	TRY(args_parse(&live->args, verb, options, argv));
	if (live->analysis.filter.routes.count)
		return usage_error("--route is for profiles and reports, not for events");
	e.is_live = !names_file(&live->args);
	if (e.is_live) {
		TRY(follow(&e));
		*status_out = live->child_status;
		return NULL;
	}
	if (selection_is_given(&live->selection) || live->port || live->args.command)
		return usage_error("give a trace or a process, not both");
	TRY(args_expect(&live->args, 1, 1, "the trace to print"));
	return print_file(&e, live->args.words.items[0]);
}

const struct verb events_verb = {
	.name = "events",
	.summary = "Print the events of a trace, or follow those of a process",
	.usage = "INPUT | [-p PID | -n NAME | --container ID | -- COMMAND...] [OPTION]...",
	.details =
		"Events are printed in order of time, as babeltrace prints them. A process is followed\n"
		"until Ctrl-C; with no INPUT and no target, it is the one managed process that can be seen.\n"
		"-e takes names such as GCStart, GCStart_V2, DotNETRuntime:GC* or GC/Start, in any letter\n"
		"case. It only filters: a process sends what its providers and keywords turn on.",
	.run = run,
};
