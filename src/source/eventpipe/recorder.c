#include "source/eventpipe/recorder.h"

#include "base/units.h"
#include "base/wait.h"
#include "format/nettrace/redactor.h"
#include "format/nettrace/rows.h"
#include "runtime/dotnet/events.h"
#include "source/dotnet_attach.h"
#include "source/eventpipe/annotator.h"
#include "source/eventpipe/aot_namer.h"
#include "source/eventpipe/keywords.h"
#include "source/eventpipe/line_namer.h"
#include "source/eventpipe/names.h"
#include "source/eventpipe/request_feed.h"
#include "source/feed.h"
#include "source/segments.h"
#include "target/cost.h"

#define TICK_NS (100 * NS_PER_MS)

/* The runtime sends what it has every 100 ms, so a stream this silent has nothing. */
#define SILENCE_NS (500 * NS_PER_MS)

/* The main stream waits for the early names up to this size, so that they come first. */
#define MAX_HELD_SIZE (16 * MIB)

struct recorder {
	struct feed feed;
	struct subject *subject;
	struct eventpipe_options *options, defaults;
	const struct recording *recording;
	struct eventpipe_client client;
	struct splice splice;
	struct annotator annotator;
	struct aot_namer *aot;
	struct line_namer *lines;
	struct request_feed *requests; /* or NULL */

	uint64_t asked_ns; /* our clock before the main session began; ->feed.start_ns is just after
			    */
	uint64_t stop_ns; /* when we decided to stop; 0 before */
	unsigned interrupts_at_stop;
	uint64_t methods; /* in the rundown that is under way */
	bool has_warned_of_field;
	char *cut_short;
	struct error *write_error;
};

void eventpipe_options_deinit(struct eventpipe_options *options)
{
	providers_deinit(&options->providers);
	stop_rule_deinit(&options->stop_rule);
}

static void deinit(struct feed *feed)
{
	struct recorder *r = (struct recorder *)feed;

	client_deinit(&r->client);
	eventpipe_options_deinit(&r->defaults);
	splice_deinit(&r->splice);
	annotator_deinit(&r->annotator);
	aot_namer_destroy(r->aot);
	line_namer_destroy(r->lines);
	request_feed_destroy(r->requests);
	free(r->cut_short);
	error_destroy(r->write_error);
}

static const struct nettrace_header *header_of(const struct recorder *r)
{
	return &r->client.sessions[SESSION_MAIN].framer.header;
}

static void decide_to_stop(struct recorder *r, const char *reason)
{
	if (r->stop_ns)
		return;
	r->stop_ns = wait_now_ns();
	r->interrupts_at_stop = wait_interrupts();
	if (reason)
		recording_notice(r->recording, false, "%s", reason);
}

/* The main stream is decoded only to find the stopping event, and to follow the rundown. */
static void inspect_main(struct recorder *r, struct eventpipe_session *session,
			 const struct nettrace_block *block)
{
	struct stop_rule *rule = &r->options->stop_rule;
	struct nettrace_rows rows = nettrace_rows_begin(block);

	if (session->is_stopping && rows.min_ticks < annotator_ticks(&r->annotator, r->stop_ns))
		client_extend(session); /* it is sending what it had buffered */
	while ((session->is_stopping || (rule->provider && !r->stop_ns)) &&
	       nettrace_rows_next(&rows)) {
		struct event event = { nettrace_metadata_find(&session->metadata,
							      rows.row.metadata_id),
				       0, rows.row.tid, rows.row.payload, rows.row.payload_size };

		if (!event.schema)
			continue;
		if (!r->stop_ns && stop_rule_matches(rule, &event))
			decide_to_stop(r, "The stopping event has come.");
		if (event.schema->role == DOTNET_METHOD_PRESENT && ++r->methods % 16 == 1)
			client_extend(session);
	}
	if (rule->missing_field && !r->has_warned_of_field)
		recording_notice(r->recording, true,
				 "event %s has no field '%s', so it will not stop the recording",
				 rule->event, rule->missing_field);
	r->has_warned_of_field = rule->missing_field;
}

static void redact(const struct recorder *r, struct eventpipe_session *session,
		   const struct nettrace_block *block)
{
	if (!r->recording->with_arguments)
		nettrace_redact_block(&session->metadata, block);
}

static bool holds_main(const struct recorder *r)
{
	const struct eventpipe_session *main = &r->client.sessions[SESSION_MAIN];

	return r->client.sessions[SESSION_EARLY_RUNDOWN].is_open && main->framer.has_header &&
	       main->framer.input.size < MAX_HELD_SIZE;
}

static void take_block(void *context, struct eventpipe_session *session,
		       const struct nettrace_block *block)
{
	struct recorder *r = context;

	redact(r, session, block);
	line_namer_take(r->lines, session, block);
	if (session->slot == SESSION_MAIN) {
		if (block->kind == NETTRACE_HEADER) {
			annotator_begin(&r->annotator, header_of(r), r->asked_ns, r->feed.start_ns);
			annotator_tell_records(&r->annotator,
					       keywords_records(&r->options->providers));
		}
		aot_namer_take(r->aot, &session->metadata, block);
		if (block->kind == NETTRACE_EVENTS)
			inspect_main(r, session, block);
		splice_block(&r->splice, block, header_of(r));
		session->is_held = holds_main(r);
	} else if (block->kind == NETTRACE_EVENTS && session->slot == SESSION_NAMES) {
		names_merge_loads(&r->splice, session, block, &r->options->providers);
	} else if (block->kind == NETTRACE_EVENTS) {
		names_merge_rundown(&r->splice, session, block);
		client_extend(session);
	}
}

/* An early rundown that stalls costs only its names. */
static void give_up(struct recorder *r, struct error *err)
{
	struct eventpipe_session *early = &r->client.sessions[SESSION_EARLY_RUNDOWN];

	if (!err)
		return;
	if (err->kind == ERROR_TIMEOUT && early->is_open && early->is_stopping) {
		recording_notice(r->recording, true, "%s", err->message);
		client_abandon(early);
	} else {
		if (r->client.sessions[SESSION_MAIN].is_open && !r->cut_short)
			r->cut_short = MOVE(err->message);
		if (r->client.guard.takeover)
			decide_to_stop(r, NULL);
		client_end(&r->client);
	}
	error_destroy(err);
}

static void write_out(struct recorder *r)
{
	struct buffer *out = &r->splice.out;

	if (out->size && !r->write_error)
		r->write_error = r->recording->write(r->recording->context, out->data, out->size);
	splice_taken(&r->splice);
}

static void take_blocks(struct recorder *r)
{
	struct eventpipe_session *main = &r->client.sessions[SESSION_MAIN];

	main->is_held = holds_main(r);
	give_up(r, client_receive(&r->client));
	line_namer_flush(r->lines);
	if (main->framer.has_header && !main->is_held &&
	    wait_now_ns() - main->heard_ns > SILENCE_NS)
		splice_advance(&r->splice,
			       annotator_ticks(&r->annotator, wait_now_ns() - SILENCE_NS));
}

static void write_request_event(void *context, enum own_event id, const struct buffer *payload,
				uint64_t time_ns, const uint64_t *addresses, size_t depth)
{
	struct recorder *r = context;
	struct event_schema schema = own_event_schema(id);
	struct cursor stack = cursor_over(addresses, depth * sizeof(*addresses));

	line_namer_take_stack(r->lines, stack);
	aot_namer_take_stack(r->aot, stack);
	splice_event_with_stack(&r->splice, &schema, annotator_ticks(&r->annotator, time_ns),
				cursor_over(payload->data, payload->size), addresses, depth);
}

/* Returns whether more is to come. */
static bool take_requests(struct recorder *r)
{
	if (!r->requests)
		return false;
	enum feed_state state =
		event_feed_advance(request_feed_events(r->requests),
				   !r->client.sessions[SESSION_EARLY_RUNDOWN].is_stopping ||
					   !r->client.sessions[SESSION_EARLY_RUNDOWN].is_open);

	if (!r->client.sessions[SESSION_MAIN].framer.has_header)
		return state != FEED_ENDED;
	SCOPED(mem_drop) char *problem = request_feed_take_problem(r->requests);

	r->splice.sequence +=
		request_feed_write(r->requests, r->annotator.origin_ns, r->stop_ns ?: WAIT_FOREVER);
	if (problem)
		annotator_caveat(&r->annotator, problem);
	return state != FEED_ENDED;
}

static bool watches_process(const struct recorder *r)
{
	const struct eventpipe_session *main = &r->client.sessions[SESSION_MAIN];

	return r->annotator.watcher.target && main->framer.has_header && main->is_open;
}

static uint64_t watch(struct feed *feed, poll_list *fds)
{
	const struct recorder *r = (struct recorder *)feed;

	client_watch(&r->client, fds);
	if (r->requests)
		event_feed_watch(request_feed_events(r->requests), fds);
	return watches_process(r) ? r->annotator.watcher.due_ns : wait_now_ns() + TICK_NS;
}

static void receive(struct recorder *r)
{
	const struct eventpipe_session *main = &r->client.sessions[SESSION_MAIN];
	bool watches = watches_process(r);

	if (watches)
		watcher_poll(&r->annotator.watcher, false);
	take_blocks(r);
	take_requests(r);
	if (watches && !main->is_open)
		watcher_poll(&r->annotator.watcher, true);
	splice_flush(&r->splice);
	write_out(r);
	if (!main->framer.has_header && wait_now_ns() - r->feed.start_ns >= r->client.timeout_ns)
		give_up(r, ipc_stalled(&(struct ipc_step){ "waiting for the trace to begin",
							   r->client.timeout_ns }));
}

/* The stream tells of the process's end, and of an exec, even if we cannot see the process. */
static struct error *advance(struct feed *feed, uint64_t now_ns)
{
	struct recorder *r = (struct recorder *)feed;

	(void)now_ns;
	receive(r);
	feed->size = r->splice.written;
	feed->is_full = r->splice.is_full;
	feed->is_done = r->stop_ns || r->write_error || wait_interrupts() ||
			segments_cut_is_due(r->recording->segments, r->recording->context);
	feed->has_ended = !feed->is_done && !r->client.sessions[SESSION_MAIN].is_open;
	return NULL;
}

/* They end first, since the runtime does nothing else while it writes the rundown. */
static void await_requests(struct recorder *r)
{
	while (take_requests(r)) {
		struct event_feed *events = request_feed_events(r->requests);

		if (wait_interrupts() > MAX(r->interrupts_at_stop, 1))
			event_feed_give_up(events, "the wait for the last ones was interrupted");
		event_feed_stop(events);
		feed_wait(&r->feed);
		receive(r);
	}
}

static void await_rundown(struct recorder *r)
{
	decide_to_stop(r, NULL);
	await_requests(r);
	for (;;) {
		if (wait_interrupts() > MAX(r->interrupts_at_stop, 1))
			give_up(r, error_create(ERROR_INTERRUPTED,
						"the closing rundown was interrupted"));
		give_up(r, client_stop_next(&r->client));
		if (!client_first_open(&r->client))
			return;
		SCOPED(mem_drop)
		char *text = mem_printf(
			"Stopping: rundown has named %s methods, %s; Ctrl-C%s skips the rest",
			units_count(r->methods).text, units_size(r->splice.written).text,
			wait_interrupts() ? " again" : " twice");

		r->recording->progress(r->recording->context, text);
		feed_wait(&r->feed);
		receive(r);
	}
}

static struct error *stop(struct feed *feed, uint64_t end_ns)
{
	struct recorder *r = (struct recorder *)feed;
	struct eventpipe_session *main = &r->client.sessions[SESSION_MAIN];
	struct nettrace_block block;

	(void)end_ns;
	await_rundown(r);
	take_blocks(r);
	if (!main->framer.has_header)
		return error_create(ERROR_FAILED, "the runtime sent no trace%s%s",
				    r->cut_short ? ": " : "", r->cut_short ?: "");
	if (nettrace_framer_finish(&main->framer, &block)) {
		redact(r, main, &block);
		splice_block(&r->splice, &block, header_of(r));
	}
	if (!main->framer.ended)
		annotator_cut_short(&r->annotator, r->cut_short);
	else if (feed->has_ended && !r->subject->command)
		annotator_await_end(&r->annotator);
	splice_finish(&r->splice, !main->framer.ended || r->splice.is_full || r->aot);
	write_out(r);
	if (r->splice.dropped)
		recording_notice(r->recording, true,
				 "--max-size left no room for %s names and thread times",
				 units_count(r->splice.dropped).text);
	return MOVE(r->write_error);
}

/* The buffer is in the target, and counts against its memory limit. */
static uint32_t choose_buffer(const struct recorder *r)
{
	const struct target *target = subject_target(r->subject);
	uint64_t room = target ? cost_memory_room(target) : UINT64_MAX,
		 asked_mb = r->options->buffer_mb;
	uint64_t most_mb = r->options->most_buffer_mb ?: EVENTPIPE_DEFAULT_BUFFER_MB;
	uint64_t fitting_mb = target ? client_fitting_buffer_mb(target, (uint32_t)most_mb) :
				       most_mb;

	if (asked_mb > room / MIB)
		recording_notice(
			r->recording, true,
			"--buffersize %u is more than the %s left under the process's memory limit; "
			"if the buffer fills, the process is killed",
			(unsigned)asked_mb, units_size(room).text);
	if (!asked_mb && fitting_mb < most_mb)
		recording_notice(
			r->recording, false,
			"Using a buffer of %u MB, since the process has %s left under its memory limit.",
			(unsigned)fitting_mb, units_size(room).text);
	return (uint32_t)(asked_mb ?: fitting_mb);
}

static struct error *start_main(struct recorder *r)
{
	/* Samples that have been shown already gain nothing from a closing rundown. */
	bool is_shown = r->recording->is_profile && r->recording->shows_live;

	r->asked_ns = wait_now_ns();
	TRY(client_start(&r->client, SESSION_MAIN, &r->options->providers,
			 is_shown ? 0 : r->options->rundown_keywords));
	r->feed.start_ns = wait_now_ns();
	return NULL;
}

/* A launched runtime that waits at start-up has loaded nothing yet. */
static bool is_suspended(const struct subject *subject)
{
	return subject->command && subject->endpoint.has_runtime;
}

static struct error *start_names(struct recorder *r)
{
	const struct eventpipe_options *options = r->options;
	SCOPED(providers_deinit) struct providers loads = { 0 };

	if (!(options->rundown_keywords & KEYWORD_JIT))
		return NULL;
	names_add_provider(&loads);
	if (options->resume && !is_suspended(r->subject))
		TRY(client_start(&r->client, SESSION_EARLY_RUNDOWN, &loads, RUNDOWN_DEFAULT));
	if (names_are_covered(&options->providers))
		return NULL;
	return client_start(&r->client, SESSION_NAMES, &loads, 0);
}

/*
 * The sessions for names come first: turning the runtime's provider on for the first time costs
 * some 70 ms of reflection, which would otherwise be in the profile. But .NET Core 3.1 stops its
 * sampler when any session ends that is older than the sampler's.
 */
static struct error *start(struct recorder *r)
{
	struct eventpipe_session *early = &r->client.sessions[SESSION_EARLY_RUNDOWN];
	bool is_3_1 = !r->client.greeting.major;

	TRY(client_start_guard(&r->client, subject_target(r->subject), true));
	TRY(is_3_1 ? start_main(r) : start_names(r));
	TRY(is_3_1 ? start_names(r) : start_main(r));
	if (r->options->resume && !is_3_1)
		TRY(dotnet_resume(r->subject, r->recording));
	take_requests(r);
	return early->is_open ? client_stop_next(&r->client) : NULL;
}

struct error *eventpipe_open(const struct request *request, const struct runtime_greeting *greeting,
			     struct feed **feed_out)
{
	static const struct feed_ops ops = { watch, advance, stop, deinit };
	const struct recording *recording = request->recording;
	struct subject *subject = request->subject;
	struct recorder *r = NEW(struct recorder);
	struct eventpipe_options *options = request->options ?: &r->defaults;

	*r = (struct recorder){ { &ops, request },
				subject,
				options,
				.recording = recording,
				.client = { &subject->endpoint, recording->timeout_ns, take_block,
					    r, *greeting },
				.splice = { .max_size = recording->max_size } };
	*feed_out = &r->feed;
	if (recording->is_profile) {
		keywords_plan_session(&options->providers, recording, greeting->major);
		options->rundown_keywords = RUNDOWN_DEFAULT & ~KEYWORD_IL_MAPS;
		options->resume = true;
	}
	keywords_drop_absent(&options->providers, subject_target(subject), recording);
	if (!is_suspended(subject))
		keywords_warn_of_late(&options->providers, recording, greeting->major);
	annotator_init(&r->annotator, &r->splice, subject, r->client.greeting.version,
		       providers_find(&options->providers, DOTNET_SAMPLER_PROVIDER));
	r->annotator.with_arguments = recording->with_arguments;
	r->client.buffer_mb = choose_buffer(r);
	if (options->rundown_keywords)
		r->aot = aot_namer_create(subject_target(subject), recording->symbols, &r->splice);
	if (options->rundown_keywords & KEYWORD_JIT && subject_target(subject) && !r->aot)
		r->lines =
			line_namer_create(subject_target(subject), recording->symbols, &r->splice);
	if (recording->wants_requests && subject_target(subject))
		r->requests =
			request_feed_create(subject_target(subject), recording,
					    (struct request_output){ write_request_event, r });
	else if (recording->wants_requests)
		recording_notice(
			recording, true,
			"requests and calls are not recorded: the process cannot be seen from here");
	return start(r);
}
