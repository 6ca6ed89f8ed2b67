#include "base/text.h"
#include "base/wait.h"
#include "cli/live.h"
#include "cli/message.h"
#include "cli/terminal.h"
#include "cli/top_view.h"
#include "cli/verbs.h"

#include <signal.h>

#define MIN_DELAY_NS (100 * NS_PER_MS)

/* Samples come at most this late, so a trace that is further behind has nothing to tell. */
#define MAX_LAG_NS (3 * NS_PER_S)

/* We read as it comes, so the buffer in the target fills only while we are stopped. */
#define BUFFER_MB 32

struct top {
	struct live live;
	uint64_t delay_ns, rows, count;
	bool is_json, is_plain;

	struct recent recent;
	struct recent_sum sum;
	struct facts facts;
	struct hottest hottest;
	struct top_view view;
	struct output *output;
	char *process;

	uint64_t start_ns, due_ns;
	uint64_t covered_ns; /* of the recording, by what has been added to ->recent */
	uint64_t frames;
	bool is_quitting;
};

static void top_deinit(struct top *t)
{
	terminal_release();
	live_deinit(&t->live);
	recent_deinit(&t->recent);
	recent_sum_deinit(&t->sum);
	facts_deinit(&t->facts);
	string_list_deinit(&t->hottest.warnings);
	output_close(t->output);
	free(t->process);
}

static uint64_t reached_ns(const struct top *t)
{
	uint64_t elapsed_ns = wait_now_ns() - t->start_ns;

	return MAX(MAX(t->live.analysis.profile->info.duration_ns, t->covered_ns),
		   elapsed_ns - MIN(elapsed_ns, MAX_LAG_NS));
}

/* The header has its own words for these, which are of the window and not of the last moment. */
static bool is_in_header(const struct fact *fact)
{
	return !strcmp(fact->label, "Lost") || !strcmp(fact->label, "Unnamed") ||
	       !strcmp(fact->label, "Cut stacks");
}

/* Move the samples that the reader has published into the window. */
static void take_samples(struct top *t, uint64_t until_ns)
{
	struct analysis *analysis = &t->live.analysis;
	struct profile *profile = analysis->profile;
	struct series *series = &profile->series[analysis->kind];

	filter_apply(profile);
	if (profile->owners.frames.count != profile->frames.count)
		owners_assign(profile, &analysis->app);
	facts_deinit(&t->facts);
	facts_init(&t->facts, profile, series);
	filter_shape_for_table(profile, series);
	t->hottest.warnings.count = 0;
	VEC_EACH (fact, &t->facts.list)
		if (fact->is_warning && !is_in_header(fact))
			VEC_PUSH(&t->hottest.warnings, fact->text);
	recent_add(&t->recent, profile, series, &t->facts, until_ns - t->covered_ns);
	t->covered_ns = until_ns;
	series_clear(series);
	stacks_deinit(&profile->stacks);
	if (profile->filter)
		profile->filter->stacks.count = 0;
	if (t->view.is_paused)
		return;
	recent_add_up(&t->recent, &t->sum);
	t->hottest.elapsed_ns = until_ns;
	t->frames++;
}

static void print_frame(struct top *t)
{
	t->hottest.width = message_terminal_width(t->output->fd);
	(t->is_json ? hottest_print_json : hottest_print_text)(&t->output->buffer, &t->hottest,
							       t->rows);
	output_write_buffer(t->output);
}

static void quit(struct top *t)
{
	t->is_quitting = true;
	terminal_release();
	if (!wait_interrupts())
		raise(SIGINT);
}

static bool press(struct top *t, int key)
{
	if (key != 'r')
		return top_view_press(&t->view, &t->hottest, key);
	recent_clear(&t->recent);
	recent_sum_deinit(&t->sum);
	return true;
}

static void attend_terminal(struct top *t, bool has_news)
{
	if (terminal_take() || has_news)
		top_view_draw(&t->view, &t->hottest);
	/* What a key means may depend on what the one before it has drawn. */
	for (int key; (key = terminal_read_key()) != KEY_NONE;) {
		if (key == 'q' || key == 'Q' || key == KEY_HANGUP) {
			quit(t);
			return;
		}
		if (press(t, key))
			top_view_draw(&t->view, &t->hottest);
	}
}

static void attend_pipe(struct top *t, bool has_news)
{
	if (has_news)
		print_frame(t);
	if (output_is_broken(t->output))
		quit(t);
}

static void tick(void *context)
{
	struct top *t = context;
	uint64_t now_ns = wait_now_ns();

	if (wait_interrupts())
		quit(t);
	if (!t->live.session.has_begun || t->is_quitting)
		return;
	t->start_ns = t->start_ns ?: now_ns;
	bool is_due = t->due_ns ? now_ns >= t->due_ns : reached_ns(t) >= t->delay_ns;

	if (is_due) {
		t->due_ns = (now_ns - t->due_ns < t->delay_ns ? t->due_ns : now_ns) + t->delay_ns;
		/* A process whose threads all wait sends nothing, but their waits grow. */
		t->live.analysis.profile->info.duration_ns = reached_ns(t);
		t->live.reader->publish(t->live.reader);
		take_samples(t, reached_ns(t));
	}
	(t->is_plain ? attend_pipe : attend_terminal)(t, is_due);
	if (t->count && t->frames >= t->count && !t->is_quitting) {
		quit(t);
		if (!t->is_plain)
			print_frame(t);
	}
}

/* What was last seen stays on the terminal, unless the user has asked to leave. */
static struct error *conclude(void *context)
{
	struct top *t = context;
	struct analysis *analysis = &t->live.analysis;
	const struct trace_info *info = &analysis->profile->info;

	terminal_release();
	if (!wait_interrupts() || (t->is_plain && !t->is_quitting && !t->frames)) {
		t->view.is_paused = false;
		take_samples(t, MAX(info->duration_ns, t->covered_ns));
		print_frame(t);
	}
	TRY(output_flush(t->output));
	return analysis_check_strict(analysis, "the recording");
}

static struct error *check_options(struct top *t, const char *order)
{
	if (strcasecmp(order, "self") != 0 && strcasecmp(order, "total") != 0)
		return usage_error("--sort takes self or total, not '%s'", order);
	if (t->delay_ns < MIN_DELAY_NS)
		return usage_error("--delay must be at least 100ms");
	if (!t->recent.window_ns)
		return usage_error("--window must be above 0");
	t->hottest.by_total = !strcasecmp(order, "total");
	t->is_plain |= t->is_json || !terminal_is_capable();
	return NULL;
}

static struct error *follow(struct top *t)
{
	struct live *live = &t->live;
	struct analysis *analysis = &live->analysis;

	analysis->event = analysis->event ?: sample_kinds[SAMPLE_CPU].name;
	TRY(analysis_start(analysis, true, DETAIL_THREADS));
	analysis->profile->drops_addresses = true;
	if (analysis->kinds != 1U << analysis->kind)
		return usage_error("top shows one event at a time");
	TRY(live_choose_target(live));
	TRY(output_open("-", &t->output));
	t->output->patience_ns = live->recording.timeout_ns;
	t->process = live_describe_target(live);
	t->hottest.profile = analysis->profile;
	t->hottest.series = &analysis->profile->series[analysis->kind];
	t->hottest.sum = &t->sum;
	t->hottest.ranks_all = analysis_ranks_all_methods(analysis);
	t->hottest.process = t->process;

	live->eventpipe.most_buffer_mb = BUFFER_MB;
	live->recording.is_profile = live->recording.shows_live = true;
	live->recording.kind = analysis->kind;
	live->reads_keys = true;
	live->tick = tick;
	live->conclude = conclude;
	live->tick_context = t;
	return live_record(live);
}

static struct error *run(const struct verb *verb, char **argv, int *status_out)
{
	SCOPED(top_deinit)
	struct top t = { LIVE_INIT, .delay_ns = NS_PER_S, .rows = 20,
			 .recent.window_ns = 10 * NS_PER_S };
	struct live *live = &t.live;
	const char *order = "self";
	const struct option options[] = {
		SELECTION_OPTIONS(&live->selection),
		{ "-w, --window", "DURATION", OPTION_DURATION, &t.recent.window_ns,
		  "How far back the figures reach (default 10s)" },
		{ "--delay", "DURATION", OPTION_DURATION, &t.delay_ns,
		  "Between two updates (default 1s)" },
		{ "--sort", "self|total", OPTION_TEXT, &order,
		  "Rank methods by their own weight (default), or with their callees" },
		{ "-d, --duration", "DURATION", OPTION_DURATION, &live->recording.duration_ns,
		  "Stop after this long" },
		{ "-c, --count", "N", OPTION_NUMBER, &t.count, "Stop after this many updates" },
		{ "--plain", NULL, OPTION_FLAG, &t.is_plain,
		  "Print one update after another, as into a pipe" },
		{ "--json", NULL, OPTION_FLAG, &t.is_json, "Print a line of JSON for each update" },
		{ "--rows", "N", OPTION_NUMBER, &t.rows,
		  "The methods, and the threads, that those print (default 20)" },
		{ "-i, --interval", "INTERVAL", OPTION_INTERVAL, &live->recording.interval_ns,
		  "Between samples: 1s to 200us (default 99hz). The eventpipe engine ignores it" },
		{ "--no-agent", NULL, OPTION_FLAG, &live->session.forbids_agent,
		  "Load nothing into the process" },
		ANALYSIS_OPTIONS(&live->analysis),
		LIVE_OPTIONS(live),
		{ 0 },
	};

	(void)status_out;
	TRY(args_parse(&live->args, verb, options, argv));
	if (live->analysis.filter.routes.count)
		return usage_error("top does not follow requests; use profile --route");
	TRY(check_options(&t, order));
	return follow(&t);
}

const struct verb top_verb = {
	.name = "top",
	.summary = "Show a process's hottest methods and threads, live",
	.usage = "[PID | -n NAME | --container ID] [-e EVENT] [OPTION]... [-- COMMAND...]",
	.details =
		"Keys: q quits, p pauses, r starts the window afresh, s sorts by self or total weight,\n"
		"t lists the threads, Enter shows only the chosen one, Esc all again; arrows scroll.",
	.run = run,
};
