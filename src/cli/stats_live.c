#include "cli/stats_live.h"

#include "base/text.h"
#include "cli/message.h"
#include "cli/process_view.h"
#include "cli/terminal.h"
#include "report/metric_table.h"
#include "source/counters/counter_feed.h"
#include "source/eventpipe/diagnose.h"
#include "source/metrics/source.h"

#include <unistd.h>

#define FIRST_WINDOW_NS (100 * NS_PER_MS)
#define SCREEN_CHECK_NS (250 * NS_PER_MS) /* for a new size, or a return from the background */

/*
 * The runtime holds events back for up to 100 ms. Rows are timed to come just after its counters.
 */
#define COUNTER_DELAY_NS (200 * NS_PER_MS)
#define MAX_PROBLEMS 8

struct follower {
	struct stats_request *request;
	const struct target *target;
	struct metric_source *source;
	struct metrics *metrics;
	struct metric_row row;
	struct counter_feed feed;
	bool wants_feed; /* it is yet to be started */

	uint64_t start_ns, due_ns, end_ns, rows;
	bool has_ended, is_done;
	struct strtab problems;
	size_t scroll, page;
};

static void follower_deinit(struct follower *f)
{
	counter_feed_deinit(&f->feed);
	metric_source_close(f->source);
	metrics_destroy(f->metrics);
	metric_row_deinit(&f->row);
	strtab_deinit(&f->problems);
}

/* Each is said once. On the screen the latest is shown, and all wait until that is given back. */
static void complain(void *context, const char *problem)
{
	struct follower *f = context;
	SCOPED(mem_drop) char *clean = text_clean_copy(problem);
	size_t count = strtab_count(&f->problems);

	if (count <= MAX_PROBLEMS && strtab_intern(&f->problems, clean, strlen(clean)) == count)
		message_warning("%s", clean);
}

static char *describe(const struct follower *f)
{
	const struct process *process = f->request->process;
	SCOPED(mem_drop) char *runtime = runtime_describe(&process->runtime);

	return mem_printf("%s (pid %d), %s, over %s", process->name, f->target->pid, runtime,
			  units_time(f->row.time_ns).text);
}

static void draw(struct follower *f)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	SCOPED(mem_drop) char *title = describe(f);
	struct screen screen = screen_begin();
	const char *problem = strtab_get(&f->problems, (uint32_t)strtab_count(&f->problems) - 1);
	size_t count = 0;

	metric_table_print(&text, f->metrics, &f->row, screen.width);
	char *line = buffer_text(&text);
	const char *heading = strsep(&line, "\n");

	for (const char *at = line; *at; at = text_next_line(at))
		count++;
	f->page = screen.height - MIN(screen.height, *problem ? 4U : 3U);
	f->scroll = MIN(f->scroll, count - MIN(count, f->page));
	screen_add(&screen, title, STYLE_BOLD);
	screen_add(&screen, heading, STYLE_REVERSED);
	for (size_t i = 0; i < MIN(count, f->scroll + f->page); i++) {
		const char *next = strsep(&line, "\n");

		if (i >= f->scroll)
			screen_add(&screen, next, STYLE_PLAIN);
	}
	if (*problem)
		screen_add(&screen, problem, STYLE_BOLD);
	screen_add(&screen, count > f->page ? "q quits; arrows scroll to more" : "q quits",
		   STYLE_PLAIN);
	screen_show(&screen);
}

static void press(struct follower *f, int key)
{
	size_t step = key == KEY_UP || key == KEY_DOWN		 ? 1 :
		      key == KEY_PAGE_UP || key == KEY_PAGE_DOWN ? f->page :
								   SIZE_MAX / 2;

	f->is_done |= key == 'q' || key == 'Q' || key == KEY_HANGUP;
	if (key == KEY_UP || key == KEY_PAGE_UP || key == KEY_HOME)
		f->scroll -= MIN(f->scroll, step);
	else if (key == KEY_DOWN || key == KEY_PAGE_DOWN || key == KEY_END)
		f->scroll += step;
}

static void attend_screen(struct follower *f, bool has_news)
{
	if (!f->request->has_screen || !f->rows)
		return;
	if (terminal_take() || has_news)
		draw(f);
	for (int key; !f->is_done && (key = terminal_read_key()) != KEY_NONE; draw(f))
		press(f, key);
}

static void read_metrics(struct follower *f, struct metric_reading *reading)
{
	metric_source_read(f->source, reading);
	f->start_ns = f->start_ns ?: reading->time_ns;
	reading->time_ns -= f->start_ns;
	f->has_ended = isnan(reading->values[METRIC_RSS]);
	metrics_add(f->metrics, reading);
}

static struct error *add_row(struct follower *f)
{
	struct metric_reading reading;

	read_metrics(f, &reading);
	if (f->has_ended)
		return NULL;
	metric_row_set(&f->row, &reading, f->feed.interval_ns + f->feed.interval_ns / 2);
	f->is_done |= ++f->rows == f->request->count || f->due_ns >= f->end_ns;
	/* After a stall there is no catching up. */
	f->due_ns += f->request->interval_ns;
	if (f->due_ns < wait_now_ns() + f->request->interval_ns / 2)
		f->due_ns = wait_now_ns() + f->request->interval_ns;
	return stats_outputs_write(&f->request->outputs, &f->row);
}

static struct error *start_feed(struct follower *f)
{
	const struct stats_request *request = f->request;
	SCOPED(diagnosis_deinit) struct diagnosis diagnosis = { 0 };
	struct error *err =
		counter_feed_start(&f->feed, f->target, request->interval_ns, request->timeout_ns);

	f->wants_feed = err && client_is_too_early(&f->feed.client, err);
	if (!err && request->interval_ns >= f->feed.interval_ns)
		f->due_ns = wait_now_ns() + request->interval_ns + COUNTER_DELAY_NS;
	if (!err || f->wants_feed || wait_interrupts() || !target_is_alive(f->target)) {
		error_destroy(err);
		return NULL;
	}
	if (err->kind != ERROR_TIMEOUT && err->kind != ERROR_REFUSED)
		eventpipe_diagnose(request->process, request->timeout_ns, &diagnosis);
	if (request->counters.wanted.count)
		return process_view_explain(error_wrap(err, "cannot read its counters"),
					    &diagnosis);
	SCOPED(mem_drop)
	char *problem =
		mem_printf("lock contention and what else only its counters tell is not shown: %s",
			   diagnosis.cause ? diagnosis.detail : err->message);

	complain(f, problem);
	error_destroy(err);
	return NULL;
}

static void advance_feed(struct follower *f)
{
	struct error *err = counter_feed_advance(&f->feed);
	SCOPED(mem_drop)
	char *problem = err ? mem_printf("its counters were stopped: %s", err->message) : NULL;

	/* We were suspended, and the guard has spared the process meanwhile. */
	if (err && f->feed.client.guard.takeover == TAKEOVER_STALLED)
		f->wants_feed = true;
	else if (err)
		complain(f, problem);
	error_destroy(err);
}

static void wait_a_while(struct follower *f)
{
	bool has_screen = f->request->has_screen && f->rows;
	poll_list fds = { 0 };

	if (has_screen && tcgetpgrp(STDIN_FILENO) == getpgrp())
		VEC_PUSH(&fds, (struct pollfd){ STDIN_FILENO, POLLIN, 0 });
	client_watch(&f->feed.client, &fds);
	wait_poll(fds.items, fds.count,
		  MIN(f->due_ns, has_screen ? wait_now_ns() + SCREEN_CHECK_NS : WAIT_FOREVER));
	free(fds.items);
}

static struct error *follow(struct follower *f)
{
	while (!f->is_done && !f->has_ended && !wait_interrupts()) {
		/* A last window that would be short is joined with the one before it. */
		if (f->rows && f->due_ns + f->request->interval_ns / 4 >= f->end_ns)
			f->due_ns = f->end_ns;
		wait_a_while(f);
		if (client_first_open(&f->feed.client))
			advance_feed(f);
		bool is_due = wait_now_ns() >= f->due_ns;

		if (is_due)
			TRY(add_row(f));
		attend_screen(f, is_due);
		if (is_due && f->wants_feed && !f->is_done && !f->has_ended)
			TRY(start_feed(f));
	}
	return NULL;
}

static void warn_of_gaps(struct follower *f)
{
	const struct runtime *runtime = &f->request->process->runtime;
	SCOPED(mem_drop) char *missing = counter_list_missing(&f->request->counters);

	if (missing)
		message_warning("no value came for %s", missing);
	if (f->metrics->has_dropped_counters)
		message_warning("only the first %d counters were kept", METRIC_MAX_COUNTERS);
	if (runtime->has_jvm_attach && !metrics_get(f->metrics, METRIC_HEAP)->points.count)
		message_warning("the JVM's own metrics cannot be read: it has -XX:-UsePerfData, or "
				"shares no hsperfdata file and we may not read its memory");
}

static struct error *conclude(struct follower *f)
{
	struct buffer text = { 0 };
	SCOPED(mem_drop) char *title = describe(f);

	if (f->has_ended)
		message_note(
			metric_summarize(metrics_get(f->metrics, METRIC_OOM_KILLS)).max > 0 ?
				"The process has ended, and the kernel has killed for lack of memory in its cgroup." :
				"The process has ended.");
	if (!f->rows)
		return error_create(f->has_ended ? ERROR_FAILED : ERROR_INTERRUPTED,
				    "there was no time for a first reading");
	warn_of_gaps(f);
	if (f->request->outputs.takes_stdout)
		return NULL;
	buffer_printf(&text, "%s\n", title);
	metric_table_print(&text, f->metrics, NULL, message_terminal_width(STDOUT_FILENO));
	return message_print_data(&text);
}

struct error *stats_follow(struct stats_request *request)
{
	const struct process *process = request->process;
	SCOPED(follower_deinit)
	struct follower f = { request, process->target,
			      metric_source_open(process->target, METRICS_THOROUGH),
			      metrics_create(),
			      .wants_feed = process->runtime.has_eventpipe &&
					    !request->is_passive };
	struct metric_reading first;

	wait_catch_interrupts();
	read_metrics(&f, &first);
	f.row = (struct metric_row){ f.metrics, wait_unix_ns() - (wait_now_ns() - f.start_ns) };
	f.feed = (struct counter_feed){ &request->counters, f.metrics, f.start_ns, complain, &f };
	f.end_ns = request->duration_ns ? f.start_ns + request->duration_ns : WAIT_FOREVER;
	f.due_ns = f.start_ns + FIRST_WINDOW_NS;
	request->outputs.process = process;
	request->outputs.start_ns = f.start_ns;
	request->outputs.has_counters = request->counters.wanted.count;
	struct error *err = follow(&f);

	terminal_release();
	err = err ?: conclude(&f);
	return error_first(err, stats_outputs_finish(&request->outputs));
}
