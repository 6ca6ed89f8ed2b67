/* metrics_engine.c: the last resort of a verdict: only what /proc and the cgroups tell. */
#include "format/reader.h"
#include "source/feed.h"
#include "source/sampling/metrics_file.h"
#include "source/watcher.h"

struct metrics_feed {
	struct feed feed;
	struct sample_file file;
	struct watcher watcher;
};

static void emit(void *context, enum own_event id, uint64_t time_ns, const struct buffer *payload)
{
	struct metrics_feed *m = context;

	sample_file_own_event(&m->file, id, time_ns, payload);
}

static struct error *write_out(struct metrics_feed *m)
{
	const struct recording *recording = m->feed.request->recording;
	struct buffer *out = &m->file.writer.out;
	size_t size = out->size;

	out->size = 0;
	return size ? recording->write(recording->context, out->data, size) : NULL;
}

static uint64_t watch(struct feed *feed, poll_list *fds)
{
	(void)fds;
	return ((struct metrics_feed *)feed)->watcher.due_ns;
}

static struct error *advance(struct feed *feed, uint64_t now_ns)
{
	struct metrics_feed *m = (struct metrics_feed *)feed;

	(void)now_ns;
	watcher_poll(&m->watcher, false);
	v6_flush(&m->file.writer);
	return write_out(m);
}

static struct error *stop(struct feed *feed, uint64_t end_ns)
{
	struct metrics_feed *m = (struct metrics_feed *)feed;

	(void)end_ns;
	watcher_poll(&m->watcher, true);
	v6_finish(&m->file.writer);
	return write_out(m);
}

static void deinit(struct feed *feed)
{
	struct metrics_feed *m = (struct metrics_feed *)feed;

	watcher_deinit(&m->watcher);
	sample_file_deinit(&m->file);
}

static struct error *open_feed(const struct request *request, struct feed **feed_out)
{
	static const struct feed_ops ops = { watch, advance, stop, deinit };
	const struct process *process = request->subject->process;
	struct metrics_feed *m = NEW(struct metrics_feed);

	m->feed = (struct feed){ &ops, request, wait_now_ns(), process->target };
	metrics_file_begin(&m->file, process, m->feed.start_ns);
	m->watcher = (struct watcher){ process->target, false, emit, m, &m->file.start_ns };
	watcher_init(&m->watcher);
	*feed_out = &m->feed;
	return NULL;
}

const struct engine metrics_engine = {
	.name = "metrics",
	.format = &nettrace_format,
	.open = open_feed,
};
