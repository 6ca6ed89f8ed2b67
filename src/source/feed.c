#include "source/feed.h"

#include "base/units.h"
#include "base/wait.h"
#include "source/segments.h"

#include <unistd.h>

/* Returns whether the user pressed Enter, or @end_fd can be read. */
static bool wait_once(struct feed *feed, bool reads_enter, int end_fd, uint64_t end_ns)
{
	enum { KEYBOARD, PORT, END };
	struct subject *subject = feed->request->subject;
	bool has_port = subject->command || subject->port;
	poll_list fds = { 0 };
	char line[256];

	VEC_PUSH(&fds, (struct pollfd){ reads_enter ? STDIN_FILENO : -1, POLLIN, 0 });
	VEC_PUSH(&fds, (struct pollfd){ has_port ? subject->endpoint.listener : -1, POLLIN, 0 });
	VEC_PUSH(&fds, (struct pollfd){ end_fd, POLLIN, 0 });
	uint64_t due_ns = feed->ops->watch(feed, &fds);

	wait_poll(fds.items, fds.count, MIN(due_ns, end_ns));
	if (fds.items[PORT].revents)
		endpoint_accept(&subject->endpoint);
	bool is_over = fds.items[END].revents ||
		       (fds.items[KEYBOARD].revents && read(STDIN_FILENO, line, sizeof(line)) >= 0);

	free(fds.items);
	return is_over;
}

void feed_wait(struct feed *feed)
{
	wait_once(feed, false, -1, WAIT_FOREVER);
}

static uint64_t tend(const struct feed *feed)
{
	const struct recording *recording = feed->request->recording;

	return recording->segments && recording->segments->tend ?
		       recording->segments->tend(recording->context, feed->has_ended) :
		       WAIT_FOREVER;
}

static void show_progress(const struct feed *feed, uint64_t now_ns)
{
	const struct recording *recording = feed->request->recording;
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	buffer_printf(&text, "Recording: %s s",
		      units_count((now_ns - feed->start_ns) / NS_PER_S).text);
	if (recording->duration_ns)
		buffer_printf(&text, " of %s", units_time(recording->duration_ns).text);
	if (feed->size)
		buffer_printf(&text, ", %s", units_size(feed->size).text);
	buffer_printf(&text, "; %sCtrl-C stops", recording->stops_on_enter ? "Enter or " : "");
	recording->progress(recording->context, buffer_text(&text));
}

static struct error *follow(struct feed *feed, uint64_t end_ns)
{
	const struct recording *recording = feed->request->recording;
	int end_fd = recording->segments ? recording->segments->end_fd : -1;
	uint64_t now_ns = MIN(wait_now_ns(), end_ns), checked_ns = now_ns;

	for (;;) {
		TRY(feed->ops->advance(feed, now_ns));
		if (feed->is_full || feed->has_ended || feed->is_done || wait_interrupts())
			return NULL;
		show_progress(feed, now_ns);
		uint64_t due_ns = tend(feed);
		bool is_over =
			wait_once(feed, recording->stops_on_enter, end_fd, MIN(end_ns, due_ns));

		now_ns = wait_now_ns();
		if (is_over || wait_interrupts() || now_ns >= end_ns)
			return NULL;
		if (feed->target && end_fd < 0 && now_ns - checked_ns >= feed->life_check_ns) {
			checked_ns = now_ns;
			if (!target_is_alive(feed->target))
				return NULL;
		}
	}
}

static struct error *run(struct feed *feed)
{
	const struct recording *recording = feed->request->recording;
	uint64_t end_ns = recording->duration_ns ? feed->start_ns + recording->duration_ns :
						   WAIT_FOREVER;
	struct error *err = follow(feed, end_ns);

	end_ns = MIN(wait_now_ns(), end_ns);
	feed->has_failed = err;
	feed->has_ended |= feed->target && !target_is_alive(feed->target);
	tend(feed);
	err = error_first(err, feed->ops->stop(feed, end_ns));
	if (feed->is_full)
		recording_notice(recording, false, "The trace has reached --max-size.");
	return err;
}

struct error *feed_record(const struct request *request, bool *has_ended_out)
{
	SCOPED(mem_drop) struct feed *feed = NULL;
	struct error *err = request->engine->open(request, &feed);

	if (feed && !err)
		err = run(feed);
	*has_ended_out = feed && feed->has_ended;
	if (feed)
		feed->ops->deinit(feed);
	return err;
}
