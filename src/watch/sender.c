#include "watch/sender.h"

#include "base/fd.h"
#include "base/text.h"
#include "base/wait.h"
#include "watch/receiver.h"
#include "watch/sum.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>
#include <xxhash.h>

#define FIRST_PAUSE_NS NS_PER_S
#define MAX_PAUSE_NS (60 * NS_PER_S)
#define MAX_RETRY_AFTER_NS (600 * NS_PER_S)
#define MAX_REQUEST_SIZE (256 * MIB)
#define MAX_HELD_SIZE (16 * MIB)

/* The names of profiles that were set aside, and that were refused as invalid, end so. */
#define ASIDE ".aside" PUSH_EXTENSION
#define REFUSED ".refused" PUSH_EXTENSION

struct sender {
	const struct push *push;
	int channel;
	struct receiver *receiver;
	struct http_response last;
	bool is_refusal; /* the last profile was found invalid */

	uint64_t pause_ns; /* 0 while all is well */
	char *turn; /* the last of those set aside to have failed, in this round of them */
	char *complaint; /* the last that was logged */
	bool is_ending;

	VEC(struct buffer) held; /* requests that the spool could not take, the oldest first */
	size_t held_size;
	bool retries_refused; /* at the start, and once a profile has been accepted */
	struct idmap
		hopeless; /* hashes of the names that were refused while others were accepted */
};

/* Takes @err. A receiver that is down for a day is one line. */
static void complain(struct sender *s, struct error *err, const char *consequence)
{
	SCOPED(mem_drop)
	char *kind = s->last.status ? mem_printf("%ld", s->last.status) : mem_strdup(err->message);
	SCOPED(mem_drop)
	char *text = mem_printf("cannot push to %s (%s); %s", s->push->options->url, err->message,
				consequence);

	if (strcmp(kind, s->complaint ?: "") != 0)
		s->push->journal->write(true, text);
	mem_replace(&s->complaint, MOVE(kind));
	error_destroy(err);
}

/* Returns whether the receiver is done with it. If not, the log tells of the @consequence. */
static bool send_request(struct sender *s, const struct buffer *request, const char *consequence)
{
	struct push_counts *counts = s->push->counts;
	struct error *err = receiver_post(s->receiver, request, &s->last);
	bool has_gone = s->last.status / 100 == 2;

	s->is_refusal = err && err->kind == ERROR_BAD_INPUT;
	++*(!err ? &counts->accepted : s->is_refusal ? &counts->rejected : &counts->failures);
	if (!err || s->is_refusal)
		s->pause_ns = 0;
	if (err)
		complain(s, err, has_gone ? "that profile is not sent again" : consequence);
	s->retries_refused |= !err;
	return has_gone;
}

/* Give the file @name the @ending in place of its own. */
static void mark(const struct sender *s, const char *name, const char *ending)
{
	const char *old = text_ends_with(name, ASIDE) ? ASIDE : PUSH_EXTENSION;
	SCOPED(mem_drop) char *from = mem_printf("%s/%s", s->push->spool_path, name);
	SCOPED(mem_drop)
	char *to = mem_printf("%.*s%s", (int)(strlen(from) - strlen(old)), from, ending);

	rename(from, to);
}

/* Returns false if it is to be tried again soon. */
static bool send_file(struct sender *s, const char *name)
{
	SCOPED(mem_drop) char *path = mem_printf("%s/%s", s->push->spool_path, name);
	SCOPED(fd_close) int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	SCOPED(buffer_deinit) struct buffer request = { 0 };

	if (fd < 0 || !fd_read_all(fd, MAX_REQUEST_SIZE, &request))
		return true;
	if (send_request(s, &request, "profiles wait in the spool"))
		unlink(path);
	else if (!s->is_refusal)
		return false;
	else if (!text_ends_with(name, REFUSED))
		mark(s, name, REFUSED);
	return true;
}

static struct buffer take_held(struct sender *s)
{
	struct buffer request = s->held.items[0];

	memmove(s->held.items, s->held.items + 1, --s->held.count * sizeof(request));
	s->held_size -= request.capacity;
	return request;
}

static void hold(struct sender *s, struct buffer request)
{
	while (s->held.count && s->held_size + request.capacity > MAX_HELD_SIZE) {
		struct buffer oldest = take_held(s);

		buffer_deinit(&oldest);
	}
	VEC_PUSH(&s->held, request);
	s->held_size += request.capacity;
}

/* Returns whether there is more to send. */
static bool take_messages(struct sender *s, uint64_t deadline_ns)
{
	if (wait_for(s->channel, POLLIN, deadline_ns) != WAIT_READY)
		return false;
	for (;;) {
		SCOPED(fd_close) int file = -1;
		struct buffer request = { 0 };
		ssize_t size = fd_receive(s->channel, &(char){ 0 }, 1, &file);

		if (size <= 0) {
			s->is_ending = !size || errno != EAGAIN;
			return true;
		}
		if (file >= 0 && !error_ignore(sum_read_file(file, &request)))
			hold(s, request);
		else
			buffer_deinit(&request);
	}
}

/* At random, so that a fleet does not come back all at once. */
static void back_off(struct sender *s)
{
	uint64_t chance = 0;

	s->pause_ns = MIN(MAX(2 * s->pause_ns, FIRST_PAUSE_NS), MAX_PAUSE_NS);
	if (getrandom(&chance, sizeof(chance), GRND_NONBLOCK) < 0)
		chance = wait_now_ns();
	uint64_t deadline_ns = wait_now_ns() + MAX(s->pause_ns - chance % (s->pause_ns / 2),
						   MIN(s->last.retry_after_ns, MAX_RETRY_AFTER_NS));

	while (!s->is_ending && wait_now_ns() < deadline_ns)
		take_messages(s, deadline_ns);
}

/* Pyroscope always says 429 to a profile over its burst size, or of a series over its limit. */
static bool may_blame_profile(const struct sender *s)
{
	return s->last.status == 429 || s->last.status == 500;
}

/* Returns whether it has gone. */
static bool send_new(struct sender *s, const char *name)
{
	while (!send_file(s, name)) {
		if (may_blame_profile(s)) {
			mark(s, name, ASIDE);
			s->pause_ns = 0;
			back_off(s);
			return false;
		}
		if (s->is_ending)
			return false;
		back_off(s);
	}
	return true;
}

/* One failure ends their turn, and the next begins after it. Returns whether all have gone. */
static bool send_set_aside(struct sender *s, const stored_list *files)
{
	SCOPED(mem_drop) char *last = MOVE(s->turn);

	VEC_EACH (file, files) {
		if (!text_ends_with(file->name, ASIDE) || strcmp(file->name, last ?: "") <= 0 ||
		    send_file(s, file->name))
			continue;
		s->turn = mem_strdup(file->name);
		back_off(s);
		return false;
	}
	return !last;
}

/*
 * A receiver or a proxy that is set up wrongly refuses everything, so a refusal is final for this
 * run only if other profiles are being accepted.
 */
static void send_refused(struct sender *s, const stored_list *files)
{
	struct idmap hopeless = { 0 };
	bool is_answered = true, is_final = s->push->counts->accepted;

	VEC_EACH (file, files) {
		uint64_t hash = XXH3_64bits(file->name, strlen(file->name));
		bool is_known = idmap_find(&s->hopeless, hash) != IDMAP_NONE;

		if (!text_ends_with(file->name, REFUSED))
			continue;
		if (!is_known && is_answered && !send_file(s, file->name))
			is_answered = false;
		if (is_known || (is_answered && is_final && s->is_refusal))
			idmap_intern(&hopeless, hash);
	}
	idmap_deinit(&s->hopeless);
	s->hopeless = hopeless;
	s->retries_refused = false;
}

/* One that fails goes to the back. Returns whether all have gone. */
static bool send_held(struct sender *s)
{
	while (s->held.count) {
		struct buffer request = take_held(s);
		bool is_accepted = send_request(s, &request, "the spool has no room either");

		if (!is_accepted && !s->is_refusal) {
			hold(s, request);
			back_off(s);
			return false;
		}
		s->push->counts->unspooled_accepted += is_accepted;
		buffer_deinit(&request);
	}
	return true;
}

/* Returns whether all that it found has gone, or has been refused. */
static bool send_spool(struct sender *s)
{
	SCOPED(stored_list_deinit) stored_list files = retention_list(&s->push->spool);
	bool is_all_gone = send_held(s);

	VEC_EACH (file, &files) {
		if (text_ends_with(file->name, ASIDE) || text_ends_with(file->name, REFUSED) ||
		    send_new(s, file->name))
			continue;
		is_all_gone = false;
		if (s->is_ending && !may_blame_profile(s))
			return false;
	}
	is_all_gone &= send_set_aside(s, &files);
	if (s->retries_refused && !s->is_refusal)
		send_refused(s, &files);
	if (!is_all_gone)
		return false;
	if (s->complaint && s->last.status / 100 == 2 && !s->is_refusal) {
		journal_note(s->push->journal, "Pushing works again.");
		mem_replace(&s->complaint, NULL);
	}
	return true;
}

void sender_run(const struct push *push, int channel)
{
	struct sender s = { push, channel, .retries_refused = true };
	struct error *err = receiver_open(push->options, &s.receiver);
	const char *problem = err ? err->message : "";

	fd_write_all(channel, problem, strlen(problem) + 1);
	fcntl(channel, F_SETFL, O_NONBLOCK);
	for (bool is_last = error_ignore(err); !is_last;) {
		is_last = s.is_ending;
		bool is_all_gone = send_spool(&s);

		while (is_all_gone && !s.is_ending && !take_messages(&s, WAIT_FOREVER))
			continue;
	}
	receiver_close(s.receiver);
	VEC_EACH (request, &s.held)
		buffer_deinit(request);
	free(s.held.items);
	idmap_deinit(&s.hopeless);
	free(s.complaint);
	free(s.turn);
}
