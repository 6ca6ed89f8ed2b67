#include "source/jfr/relay.h"

#include "base/child.h"
#include "base/fd.h"
#include "base/wait.h"
#include "format/reader.h"
#include "protocol/request_events.h"
#include "protocol/wait_events.h"
#include "source/feed.h"
#include "source/jfr/recorder.h"
#include "source/segments.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#define SEND_SIZE (64 * KIB)
#define PING_NS (400 * NS_PER_MS)

struct relay {
	int socket;
	struct jfr_options options;
	struct recording recording;
	struct profile *profile;
	struct reader *reader;
	struct buffer out, message;
	id_list frames;
	size_t sent_frames, sent_caveats;
	uint64_t sent_events, sent_lost;
	uint64_t origin_ns; /* of the profile's times */
	uint64_t ping_due_ns;
	uint64_t asked_ns; /* when the parent asked it to catch up; or 0 */
	bool has_begun_news;

	enum sample_kind kind; /* being sent */
	uint32_t thread;
};

/* If nobody listens any more, the recording is still to be ended properly. */
static void flush(struct relay *r)
{
	fd_write_all(r->socket, r->out.data, r->out.size);
	r->out.size = 0;
}

static void send_message(struct relay *r, enum relay_message type)
{
	buffer_add_le(&r->out, r->message.size + 1, 4);
	buffer_add_byte(&r->out, type);
	buffer_add(&r->out, r->message.data, r->message.size);
	r->message.size = 0;
	if (r->out.size >= SEND_SIZE)
		flush(r);
}

static void send_frames(struct relay *r)
{
	const struct profile *profile = r->profile;

	for (; r->sent_frames < profile->frames.count; r->sent_frames++) {
		const struct frame *frame = &profile->frames.items[r->sent_frames];
		const char *name = strtab_get(&profile->strings, frame->name);
		SCOPED(mem_drop) char *raw_name = mem_strndup(name, strcspn(name, "("));

		own_event_frame(&r->message, r->sent_frames + 1,
				&(struct frame_text){ frame->kind, name, raw_name,
						      strtab_get(&profile->strings, frame->module),
						      .line = frame->line });
		send_message(r, RELAY_FRAME);
	}
}

static void add_frames(struct relay *r, uint32_t stack)
{
	stacks_unfold(&r->profile->stacks, stack, &r->frames);
	VEC_EACH (frame, &r->frames)
		buffer_add_varint(&r->message, *frame);
}

static void send_sample(void *context, const struct span *span)
{
	struct relay *r = context;
	const struct thread *thread = &r->profile->threads.items[r->thread];

	buffer_add_varint(&r->message, r->origin_ns + span->start_ns);
	buffer_add_varint(&r->message, thread->tid);
	own_event_add_text(&r->message, strtab_get(&r->profile->strings, thread->name));
	buffer_add_varint(&r->message, r->kind);
	buffer_add_varint(&r->message, span->duration_ns);
	add_frames(r, span->stack);
	send_message(r, RELAY_SAMPLE);
}

static void send_record(void *context, const struct record *record)
{
	struct relay *r = context;
	struct record dated = *record;

	dated.time_ns += r->origin_ns;
	own_event_record(&r->message, &dated, &r->profile->strings);
	send_message(r, RELAY_RECORD);
}

static void send_property(struct relay *r, const char *key, const char *value)
{
	own_event_add_text(&r->message, key);
	own_event_add_text(&r->message, value);
	send_message(r, RELAY_PROPERTY);
}

static void send_series(struct relay *r, const struct series *series)
{
	SCOPED(mem_drop) char *key = mem_printf(OWN_KEY_ESTIMATE "%s", sample_kinds[r->kind].name);

	if (series->estimate)
		send_property(r, key, series->estimate);
	for (r->thread = 0; r->thread < r->profile->threads.count; r->thread++)
		timeline_replay_unmoved(series->timeline, r->thread, send_sample, r);
}

static void send_records(struct relay *r, struct records *records)
{
	unsigned recorded = 0;

	for (enum record_kind kind = 0; kind < RECORD_KINDS; kind++) {
		records_replay(records, kind, send_record, r);
		recorded |= records->lists[kind].coverage == COVERAGE_RECORDED ? 1U << kind : 0;
	}
	SCOPED(mem_drop) char *kinds = mem_printf("%u", recorded);
	SCOPED(mem_drop)
	char *threshold = mem_printf("%" PRIu64, records->lists[RECORD_LOCK].threshold_ns);

	send_property(r, OWN_KEY_RECORDS, kinds);
	send_property(r, OWN_KEY_LOCK_THRESHOLD, threshold);
}

static void add_party(struct relay *r, uint64_t tid, uint32_t name, uint32_t stack,
		      const struct wait_thread *wait)
{
	SCOPED(buffer_deinit) struct buffer payload = { 0 };

	buffer_add_varint(&r->message, tid);
	own_event_add_text(&r->message, strtab_get(&r->profile->strings, name));
	wait_event_thread(&payload, wait, &r->profile->strings);
	buffer_add_le(&r->message, payload.size, 4);
	buffer_add(&r->message, payload.data, payload.size);
	stacks_unfold(&r->profile->stacks, stack, &r->frames);
	buffer_add_varint(&r->message, r->frames.count);
	add_frames(r, stack);
}

static void send_holdings(struct relay *r)
{
	VEC_EACH (holding, &r->profile->holdings.list) {
		buffer_add_varint(&r->message, holding->count);
		add_party(r, holding->waiter_tid, 0, holding->waiter_stack,
			  &(struct wait_thread){
				  .lock = 1,
				  .lock_name = holding->lock_name,
				  .flags = holding->is_owner_inferred ? WAIT_OWNER_INFERRED : 0 });
		add_party(r, holding->owner_tid, holding->owner_name, holding->owner_stack,
			  &(struct wait_thread){ 0 });
		send_message(r, RELAY_HOLDING);
	}
	lock_holdings_deinit(&r->profile->holdings);
}

static void want_afresh(struct relay *r)
{
	records_destroy(MOVE(r->profile->records));
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++) {
		series_deinit(&r->profile->series[kind]);
		r->profile->series[kind] =
			(struct series){ .kind = kind,
					 .is_named = recording_wants(&r->recording, kind) };
		if (sample_kind_is_from_runtime(kind))
			profile_want(r->profile, kind, DETAIL_TIMELINE | DETAIL_RECORDS);
	}
}

/* Send what the next messages depend on. */
static void begin_news(struct relay *r)
{
	const struct profile *profile = r->profile;

	r->origin_ns = r->origin_ns ?: wait_now_ns() + profile->info.start_unix_ns - wait_unix_ns();
	send_frames(r);
	if (!r->has_begun_news && r->recording.wants_requests && profile->requests->has_calls) {
		SCOPED(mem_drop)
		char *threshold = mem_printf("%" PRIu64, profile->requests->threshold_ns);

		send_property(r, OWN_KEY_CALLS, threshold);
	}
	r->has_begun_news = true;
}

static void send_call(void *context, const struct call *call)
{
	struct relay *r = context;
	SCOPED(buffer_deinit) struct buffer payload = { 0 };

	if (!r->recording.wants_requests)
		return;
	begin_news(r);
	call_event_write(
		&payload,
		&(struct call_event){ r->origin_ns + call->start_ns, call->duration_ns, call->kind,
				      call->outcome, call->pool_wait_ns,
				      .target = strtab_get(&r->profile->strings, call->target),
				      .route = "" },
		0);
	buffer_add_le(&r->message, payload.size, 4);
	buffer_add(&r->message, payload.data, payload.size);
	add_frames(r, call->stack);
	send_message(r, RELAY_CALL);
}

static void send_news(struct relay *r)
{
	struct profile *profile = r->profile;

	begin_news(r);
	r->has_begun_news = false;
	for (r->kind = 0; r->kind < SAMPLE_KINDS; r->kind++)
		if (profile->series[r->kind].count)
			send_series(r, &profile->series[r->kind]);
	send_records(r, profile->records);
	send_holdings(r);
	while (r->sent_caveats < profile->info.caveats.count)
		send_property(r, OWN_KEY_CAVEAT, profile->info.caveats.items[r->sent_caveats++]);
	buffer_add_varint(&r->message, profile->info.lost_events - r->sent_lost);
	send_message(r, RELAY_LOST);
	r->sent_lost = profile->info.lost_events;
	r->sent_events = profile->info.events;
	flush(r);
	want_afresh(r);
}

/* The guard takes a parent that does not wake for one that is stopped. */
static void ping(struct relay *r)
{
	if (wait_now_ns() < r->ping_due_ns)
		return;
	send_message(r, RELAY_PING);
	flush(r);
	r->ping_due_ns = wait_now_ns() + PING_NS;
}

static struct error *take_bytes(void *context, const void *data, size_t size)
{
	struct relay *r = context;

	ping(r);
	if (r->reader->done)
		return NULL;
	buffer_add(r->reader->input, data, size);
	TRY(r->reader->advance(r->reader));
	if (r->profile->info.events > r->sent_events) {
		r->reader->publish(r->reader);
		send_news(r);
	}
	return NULL;
}

static void send_problem(struct relay *r, const char *text)
{
	own_event_add_text(&r->message, text);
	send_message(r, RELAY_PROBLEM);
	flush(r);
}

static void take_notice(void *context, bool is_warning, const char *text)
{
	if (is_warning)
		send_problem(context, text);
}

static void check_for_stop(void *context, const char *text)
{
	struct relay *r = context;

	(void)text;
	ping(r);
	if (wait_interrupts() || r->asked_ns || wait_for(r->socket, POLLIN, 0) != WAIT_READY)
		return;
	if (recv(r->socket, &(char){ 0 }, 1, 0) > 0)
		r->asked_ns = wait_now_ns();
	else
		raise(SIGTERM);
}

static uint64_t next_cut(void *context)
{
	return ((const struct relay *)context)->asked_ns ?: WAIT_FOREVER;
}

static struct error *take_cut(void *context)
{
	struct relay *r = context;

	r->asked_ns = 0;
	send_message(r, RELAY_CAUGHT_UP);
	flush(r);
	return NULL;
}

static struct error *record(struct relay *r, const struct target *target, struct diagnosis *d)
{
	struct subject subject = { .found = (struct target *)target };
	bool has_ended;

	TRY(feed_record(&(struct request){ &jfr_engine, &subject, &r->recording, &r->options, d },
			&has_ended));
	TRY(r->reader->finish(r->reader, NULL));
	send_news(r);
	return r->profile->info.damage ?
		       error_create(ERROR_BAD_INPUT, "%s", r->profile->info.damage) :
		       NULL;
}

static _Noreturn void run(const struct target *target, const struct recording *asked, int socket)
{
	unsigned kinds = asked->kinds & ~(1U << SAMPLE_CPU | 1U << SAMPLE_WALL);
	struct relay r = { socket,
			   { .client = getppid(), .is_continuous = asked->segments },
			   .profile = profile_create() };
	const struct segments segments = { NULL, socket, next_cut, take_cut, .end_fd = -1 };
	struct diagnosis diagnosis = { 0 };

	signal(SIGPIPE, SIG_IGN);
	wait_catch_interrupts();
	r.recording = (struct recording){
		.is_profile = true,
		.kind = kinds ? __builtin_ctz(kinds) : SAMPLE_LOCK,
		.kinds = kinds,
		.wants_summary_events = true,
		.wants_requests = asked->wants_requests,
		.timeout_ns = asked->timeout_ns,
		.segments = asked->segments ? &segments : NULL,
		.write = take_bytes,
		.notice = take_notice,
		.progress = check_for_stop,
		.context = &r,
	};
	want_afresh(&r);
	profile_requests(r.profile)->forward = send_call;
	r.profile->requests->context = &r;
	r.reader = jfr_format.create(r.profile);
	const struct error *err = record(&r, target, &diagnosis);

	if (err)
		send_problem(&r, diagnosis.cause ? diagnosis.detail : err->message);
	_exit(0);
}

struct error *relay_start(const struct target *target, const struct recording *recording,
			  pid_t *child_out, int *socket_out)
{
	struct child child;

	/* Ctrl-C is for the parent, which says when to stop. */
	TRY(child_start(&(struct child_policy){ "sf-jfr", CHILD_OWN_SESSION, 0, CHILD_STREAM,
						CHILD_KEEPS(target->proc_fd) },
			&child));
	if (!child.pid)
		run(target, recording, child.channel);
	*child_out = child.pid;
	*socket_out = child.channel;
	return NULL;
}
