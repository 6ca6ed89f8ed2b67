/*
 * jvm_companion.c: Flight Recorder's events go into the recording as samples and records. They
 * come many seconds late, so each says when it happened.
 */
#include "base/fd.h"
#include "protocol/wait_events.h"
#include "source/jfr/relay.h"
#include "source/sampling/sampler.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* As much is written at a time as takes the sampler a few milliseconds. */
#define RECEIVE_SIZE (64 * KIB)

struct jvm_companion {
	struct companion companion;
	pid_t child;
	int socket;
	char *problem;
	struct buffer input, payload, text;
	id_list frames; /* the table's, by the child's numbers */
	id_list stack;
	uint64_t asked_ns; /* the last cut for which the child was asked to catch up */
	unsigned unanswered;
};

static void advance(struct companion *self)
{
	struct jvm_companion *c = (struct jvm_companion *)self;

	if (c->socket < 0)
		return;
	ssize_t size = recv(c->socket, buffer_reserve(&c->input, RECEIVE_SIZE), RECEIVE_SIZE,
			    MSG_DONTWAIT);

	if (size > 0) {
		c->input.size += (size_t)size;
		self->state = FEED_LIVE;
	} else if (!size || (errno != EAGAIN && errno != EINTR)) {
		int status = 0;

		fd_close(&c->socket);
		waitpid(c->child, &status, 0);
		if (status)
			c->problem = mem_strdup("the process that talks to it was killed");
		self->state = FEED_ENDED;
	}
}

static const char *read_text(struct cursor *message, struct buffer *text)
{
	text->size = 0;
	slice_print(text, own_event_text(message));
	return buffer_text(text);
}

/* Make a time one of the file's, and cut what began then to the part inside. False if none is. */
static bool place_in_time(const struct jvm_companion *c, uint64_t *time_ns, uint64_t *duration_ns,
			  uint64_t end_ns)
{
	uint64_t start_ns = c->companion.sampler->file.start_ns;

	/* What began in an earlier segment is told of only now, and must count somewhere. */
	if (c->companion.sampler->recording->segments)
		*time_ns = MAX(*time_ns, start_ns);
	uint64_t from_ns = MAX(*time_ns, start_ns), to_ns = MIN(*time_ns + *duration_ns, end_ns);

	if (to_ns < from_ns)
		return false;
	*time_ns = from_ns - start_ns;
	*duration_ns = to_ns - from_ns;
	return true;
}

static void read_stack(struct jvm_companion *c, struct cursor *message)
{
	for (c->stack.count = 0; cursor_left(message);)
		VEC_PUSH(&c->stack, c->frames.items[cursor_varint(message)]);
}

/* A call that began before the recording keeps its whole duration. */
static void write_call(struct jvm_companion *c, struct cursor *message, uint64_t end_ns)
{
	struct sample_file *file = &c->companion.sampler->file;
	struct cursor event = cursor_sub(message, cursor_u32(message));
	uint64_t time_ns = cursor_u64(&event);
	struct cursor rest = event;

	if (!place_in_time(c, &time_ns, &(uint64_t){ cursor_u64(&event) }, end_ns))
		return;
	read_stack(c, message);
	c->payload.size = 0;
	buffer_add_le(&c->payload, time_ns, 8);
	buffer_add(&c->payload, rest.data + rest.pos, cursor_left(&rest));
	sample_file_event(file,
			  &(struct file_event){ sample_file_own_type(file, OWN_CALL),
						companion_thread(&c->companion, 0, NULL), 0,
						&c->stack, c->payload.data, c->payload.size });
}

static void write_sample(struct jvm_companion *c, struct cursor *message, uint64_t end_ns)
{
	struct sample_file *file = &c->companion.sampler->file;
	uint64_t time_ns = cursor_varint(message), tid = cursor_varint(message);
	const char *name = read_text(message, &c->text);
	uint64_t kind = cursor_varint(message), weight = cursor_varint(message);

	if (!place_in_time(c, &time_ns, kind == SAMPLE_LOCK ? &weight : &(uint64_t){ 0 }, end_ns))
		return;
	read_stack(c, message);
	own_event_sample(&c->payload, kind, weight, time_ns);
	sample_file_event(file,
			  &(struct file_event){ sample_file_own_type(file, OWN_SAMPLE),
						companion_thread(&c->companion, tid, name), 0,
						&c->stack, c->payload.data, c->payload.size });
}

static void write_record(struct jvm_companion *c, struct cursor *message, uint64_t end_ns)
{
	struct sample_file *file = &c->companion.sampler->file;
	uint64_t time_ns = cursor_varint(message), duration_ns = cursor_varint(message);
	uint64_t inside_ns = duration_ns;
	struct cursor rest = *message;

	if (!place_in_time(c, &time_ns, &inside_ns, end_ns))
		return;
	c->payload.size = 0;
	buffer_add_varint(&c->payload, time_ns);
	buffer_add_varint(&c->payload,
			  cursor_varint(message) == RECORD_LOCK ? inside_ns : duration_ns);
	buffer_add(&c->payload, rest.data + rest.pos, cursor_left(&rest));
	sample_file_event(file, &(struct file_event){ sample_file_own_type(file, OWN_RECORD),
						      companion_thread(&c->companion, 0, NULL), 0,
						      &(id_list){ 0 }, c->payload.data,
						      c->payload.size });
}

static void write_part(struct jvm_companion *c, enum own_event id, const struct file_thread *thread,
		       const void *payload, size_t size)
{
	struct sample_file *file = &c->companion.sampler->file;

	sample_file_event(file, &(struct file_event){ sample_file_own_type(file, id), thread, 0,
						      &c->stack, payload, size });
	c->stack.count = 0;
}

static const struct file_thread *write_party(struct jvm_companion *c, struct cursor *message)
{
	uint64_t tid = cursor_varint(message);
	const char *name = read_text(message, &c->text);
	const struct file_thread *thread =
		companion_thread(&c->companion, tid, *name ? name : NULL);
	struct cursor payload = cursor_sub(message, cursor_u32(message));

	c->stack.count = 0;
	for (uint64_t count = cursor_varint(message); count; count--)
		VEC_PUSH(&c->stack, c->frames.items[cursor_varint(message)]);
	write_part(c, OWN_WAIT_THREAD, thread, payload.data, payload.size);
	return thread;
}

/* As a brief snapshot, in which the waiter is listed once for each time that it was seen. */
static void write_holding(struct jvm_companion *c, struct cursor *message)
{
	for (uint64_t count = cursor_varint(message); count > 1; count--)
		write_party(c, &(struct cursor[]){ *message }[0]);
	write_party(c, message);
	const struct file_thread *owner = write_party(c, message);

	wait_event_owner(&c->payload, &(struct lock_owner){ 1, owner->tid });
	write_part(c, OWN_LOCK_OWNER, owner, c->payload.data, c->payload.size);
	wait_event_snapshot(&c->payload,
			    &(struct wait_snapshot){ c->companion.sampler->written_ns },
			    c->companion.sampler->file.start_ns, &(struct strtab){ 0 });
	write_part(c, OWN_WAIT_SNAPSHOT, owner, c->payload.data, c->payload.size);
}

static void take_message(struct jvm_companion *c, struct cursor message, uint64_t end_ns)
{
	struct sampler *sampler = c->companion.sampler;
	struct frame_text frame;
	const char *key;

	switch ((enum relay_message)cursor_u8(&message)) {
	case RELAY_PING:
		break;
	case RELAY_PROBLEM:
		companion_complain(&c->companion, read_text(&message, &c->text));
		break;
	case RELAY_FRAME:
		own_event_read_frame(&message, &c->text, &frame);
		VEC_PUSH(&c->frames, frame_table_intern(&sampler->table, &frame));
		break;
	case RELAY_SAMPLE:
		write_sample(c, &message, end_ns);
		break;
	case RELAY_RECORD:
		write_record(c, &message, end_ns);
		break;
	case RELAY_CALL:
		write_call(c, &message, end_ns);
		break;
	case RELAY_HOLDING:
		write_holding(c, &message);
		break;
	case RELAY_PROPERTY:
		key = read_text(&message, &c->text);
		sample_file_property(&sampler->file, key, read_text(&message, &c->payload));
		break;
	case RELAY_CAUGHT_UP:
		c->unanswered--;
		break;
	case RELAY_LOST:
		sampler->file.writer.lost += (uint32_t)cursor_varint(&message);
		break;
	}
}

static void write_events(struct companion *self, uint64_t time_ns, uint64_t end_ns)
{
	struct jvm_companion *c = (struct jvm_companion *)self;
	SCOPED(mem_drop) char *problem = MOVE(c->problem);
	size_t used = 0;

	(void)time_ns;
	for (struct cursor input = cursor_over(c->input.data, c->input.size);
	     cursor_left(&input);) {
		struct cursor message = cursor_sub(&input, cursor_u32(&input));

		if (input.problem)
			break;
		take_message(c, message, end_ns);
		used = input.pos;
	}
	if (used)
		buffer_shift(&c->input, used);
	if (problem)
		companion_complain(self, problem);
}

static void watch(const struct companion *self, poll_list *fds)
{
	VEC_PUSH(fds, (struct pollfd){ ((const struct jvm_companion *)self)->socket, POLLIN, 0 });
}

static bool catch_up(struct companion *self, uint64_t cut_ns)
{
	struct jvm_companion *c = (struct jvm_companion *)self;

	if (c->asked_ns != cut_ns && !c->unanswered)
		c->unanswered += send(c->socket, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
	c->asked_ns = cut_ns;
	return !c->unanswered;
}

static void stop(struct companion *self)
{
	const struct jvm_companion *c = (struct jvm_companion *)self;

	if (c->socket >= 0)
		shutdown(c->socket, SHUT_WR);
}

/* A child that is still there ends the JVM's recording by itself. */
static void destroy(struct companion *self)
{
	struct jvm_companion *c = (struct jvm_companion *)self;

	fd_close(&c->socket);
	free(c->problem);
	buffer_deinit(&c->input);
	buffer_deinit(&c->payload);
	buffer_deinit(&c->text);
	id_list_deinit(&c->frames);
	id_list_deinit(&c->stack);
	free(c);
}

struct companion *companion_create_jvm(struct sampler *sampler, struct sampled_process *process)
{
	static const struct companion_kind kind = { "Flight Recorder", false,	advance,
						    write_events,      watch,	stop,
						    destroy,	       catch_up };
	struct jvm_companion *c = NEW(struct jvm_companion);

	c->companion = (struct companion){ &kind, .state = FEED_RUNDOWN };
	c->socket = -1;
	sampler->recording->progress(sampler->recording->context, "Starting Flight Recorder");
	struct error *err = relay_start(process->target, sampler->recording, &c->child, &c->socket);

	if (err) {
		c->problem = MOVE(err->message);
		c->companion.state = FEED_ENDED;
	}
	error_destroy(err);
	return &c->companion;
}
