#include "source/jvm_heap/dump_stream.h"

#include "base/fd.h"
#include "base/units.h"
#include "base/wait.h"
#include "format/hprof/hprof.h"
#include "protocol/jvm/attach.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#define TICK_NS (10 * NS_PER_MS)
#define MAX_HELD_SIZE (256 * MIB) /* more than any JVM has in names */

/* From the child that waits for the JVM's reply. */
struct report {
	uint64_t elapsed_ns;
	char failure[512]; /* empty if there was none */
};

/*
 * The main part is flushed in the middle of records, so with a side file it is held back until
 * that has ended. Its header is replaced by one that can go first.
 */
struct dump_stream {
	struct stream stream;
	const struct dump_order *order;
	struct dump_outcome *outcome;
	struct outlet outlet;
	struct child command;
	bool has_replied, holds_main, has_side_begun;
	struct buffer held;
	size_t held_pos;
	uint64_t main_size; /* so far */
	uint64_t returned_ns, delay_ns; /* the time between reads, while the JVM is paused */
};

/* -all spares the JVM a full GC, whose length could be neither foreseen nor cut short. */
static _Noreturn void run_command(const struct dump_stream *dump)
{
	const struct dump_order *order = dump->order;
	struct buffer reply = { 0 };
	uint64_t start_ns = wait_now_ns();
	const char *command = order->is_of_threads ? "Thread.dump_to_file" : "GC.heap_dump";
	struct error *err = jvm_command(order->target, order->timeout_ns, &reply, "%s %s%s%s%s",
					command, order->is_of_threads ? "" : "-all ",
					order->kind == OUTLET_FILE ? "" : "-overwrite ",
					order->has_side_file ? "-parallel=1 " : "",
					dump->outlet.path);
	struct report report = { wait_now_ns() - start_ns };

	if (!err &&
	    !strstr(reply.data, order->is_of_threads ? "Created " : "Heap dump file created"))
		err = jvm_refusal(command, &reply);
	if (err)
		memcpy(report.failure, err->message,
		       strnlen(err->message, sizeof(report.failure) - 1));
	_exit(!fd_write_all(dump->command.channel, &report, sizeof(report)));
}

static struct error *check_kept(struct dump_stream *dump)
{
	if (outlet_keep(&dump->outlet))
		return NULL;
	return error_create(ERROR_FAILED, "sideflame was suspended or starved during the dump, "
					  "which was given up so that the JVM could run on");
}

static struct error *take_reply(struct dump_stream *dump)
{
	struct report report;

	if (fd_read(dump->command.channel, &report, sizeof(report)) != sizeof(report))
		return error_create(ERROR_FAILED,
				    "the helper process that talks to the JVM was ended");
	child_finish(&dump->command);
	dump->has_replied = true;
	dump->outcome->pause_ns = report.elapsed_ns;
	TRY(check_kept(dump));
	if (*report.failure)
		return error_create(strstr(report.failure, "Unable to create") ||
						    strstr(report.failure, "Failed: ") ?
					    ERROR_REFUSED :
					    ERROR_FAILED,
				    "%s", report.failure);
	if (dump->order->kind == OUTLET_FILE)
		outlet_take_file(&dump->outlet);
	if (dump->outlet.fds[OUTLET_MAIN] < 0)
		return error_os(errno, "cannot open the JVM's dump");
	outlet_finish(&dump->outlet);
	return NULL;
}

static struct error *await_news(struct dump_stream *dump)
{
	bool is_file = dump->order->kind == OUTLET_FILE;
	struct pollfd fds[] = { { dump->command.channel, POLLIN, 0 },
				{ dump->outlet.fds[OUTLET_SIDE], POLLIN, 0 },
				{ dump->outlet.fds[OUTLET_MAIN], POLLIN, 0 } };

	wait_poll(fds, is_file ? 1 : ARRAY_SIZE(fds), wait_now_ns() + TICK_NS);
	if (wait_interrupts())
		return error_create(ERROR_INTERRUPTED, "interrupted during the dump");
	TRY(check_kept(dump));
	if (is_file)
		outlet_take_file(&dump->outlet);
	if (fds[1].revents && !dump->has_side_begun) {
		dump->has_side_begun = true;
		TRY(outlet_empty_side(&dump->outlet));
	}
	return fds[0].revents ? take_reply(dump) : NULL;
}

static size_t read_part(struct dump_stream *dump, enum outlet_part part, void *data, size_t size)
{
	ssize_t done = read(dump->outlet.fds[part], data, size);

	return done < 0 ? 0 : (size_t)done;
}

static size_t read_main(struct dump_stream *dump, void *data, size_t size)
{
	/* JDK 8 goes back in its file to fill in lengths. */
	if (dump->order->kind == OUTLET_FILE && !dump->has_replied)
		return 0;
	while (!dump->order->is_of_threads && dump->main_size < HPROF_HEADER_SIZE) {
		char header[HPROF_HEADER_SIZE];
		size_t done =
			read_part(dump, OUTLET_MAIN, header, sizeof(header) - dump->main_size);

		if (!done)
			return 0;
		dump->main_size += done;
	}
	return read_part(dump, OUTLET_MAIN, data, size);
}

/* What can be had without waiting. */
static size_t read_ready(struct dump_stream *dump, uint8_t *data, size_t size)
{
	struct buffer *held = &dump->held;

	if (dump->holds_main) {
		size_t done = dump->has_side_begun ? read_part(dump, OUTLET_SIDE, data, size) : 0;

		if (done)
			return done;
		held->size += read_main(dump, buffer_reserve(held, MIB), MIB);
		dump->holds_main = !dump->has_replied && held->size < MAX_HELD_SIZE;
	}
	if (dump->holds_main)
		return 0;
	if (dump->held_pos == held->size)
		return read_main(dump, data, size);
	size = MIN(size, held->size - dump->held_pos);
	memcpy(data, held->data + dump->held_pos, size);
	dump->held_pos += size;
	return size;
}

static struct error *read_some(struct dump_stream *dump, uint8_t *data, size_t size,
			       size_t *done_out)
{
	if (!dump->has_replied && dump->returned_ns)
		dump->delay_ns += wait_now_ns() - dump->returned_ns;
	if (dump->delay_ns > dump->order->max_delay_ns)
		return error_create(
			ERROR_FAILED,
			"sideflame gets too little CPU to read the dump within %s, so it was given up; "
			"raise its CPU limit, or --max-pause",
			units_time(dump->order->max_delay_ns).text);
	while (!(*done_out = read_ready(dump, data, size)) && !dump->has_replied)
		TRY(await_news(dump));
	dump->returned_ns = wait_now_ns();
	return check_kept(dump);
}

static size_t produce(struct stream *stream, uint8_t *data, size_t size)
{
	struct dump_stream *dump = (struct dump_stream *)stream;
	size_t done = 0;

	dump->outcome->err = read_some(dump, data, size, &done);
	return dump->outcome->err ? 0 : done;
}

static void release(struct stream *stream)
{
	struct dump_stream *dump = (struct dump_stream *)stream;

	if (dump->command.pid)
		kill(dump->command.pid, SIGKILL);
	child_finish(&dump->command);
	outlet_deinit(&dump->outlet);
	buffer_deinit(&dump->held);
}

struct error *dump_stream_open(const struct dump_order *order, struct dump_outcome *outcome,
			       struct stream **stream_out)
{
	struct dump_stream *dump = NEW(struct dump_stream);
	SCOPED(stream_drop) struct stream *stream = &dump->stream;
	const struct child_policy policy = { "sf-dump", CHILD_OWN_GROUP, SIGKILL, CHILD_WRITES,
					     CHILD_KEEPS(order->target->proc_fd) };

	*dump = (struct dump_stream){ { produce, release },
				      order,
				      outcome,
				      OUTLET_INIT,
				      .holds_main = order->has_side_file &&
						    order->kind != OUTLET_FILE };
	if (!order->is_of_threads)
		buffer_add(&stream->ahead, HPROF_HEADER, HPROF_HEADER_SIZE);
	TRY(outlet_open(&dump->outlet, order->target, order->kind));
	TRY(child_start(&policy, &dump->command));
	if (!dump->command.pid)
		run_command(dump);
	*stream_out = MOVE(stream);
	return NULL;
}
