#include "source/eventpipe/code_feed.h"

#include "base/wait.h"
#include "format/nettrace/rows.h"
#include "runtime/dotnet/events.h"
#include "source/eventpipe/names.h"

/* Load events are few, and a rundown does not go through the buffer. */
#define BUFFER_MB 16

/* A runtime that is still starting makes no rundown. One that loads nothing for so long is up. */
#define STARTUP_NS (500 * NS_PER_MS)

/* A step that makes progress may take this many time-outs. */
#define MAX_TIMEOUTS 12

/*
 * The runtime writes each block in several pieces, and each would wake us. A socket holds 200 KiB.
 */
#define BUSY_BYTES (32 * KIB)
#define BUSY_NS NS_PER_S

#define QUIET_NS (500 * NS_PER_MS)

/* Older runtimes are not trusted with a stream that closes while they stop its session. */
#define FIRST_TO_LEAVE_EARLY 8

/* After so long a silence, the buffer of the stream is given back. */
#define RELEASE_NS (2 * NS_PER_S)

/* Limits on method-load events. */
#define MAX_SIGHTINGS 8000000
#define MAX_NAME_BYTES (1024 * MIB)

static void take_block(void *context, struct eventpipe_session *session,
		       const struct nettrace_block *block)
{
	struct code_feed *feed = context;

	if ((wait_now_ns() - session->started_ns) / feed->client.timeout_ns < MAX_TIMEOUTS)
		client_extend(session);
	feed->batch_bytes += block->size;
	if (block->kind != NETTRACE_EVENTS)
		return;
	for (struct nettrace_rows rows = nettrace_rows_begin(block); nettrace_rows_next(&rows);) {
		const struct nettrace_row *row = &rows.row;
		struct event event = { nettrace_metadata_find(&session->metadata, row->metadata_id),
				       row->ticks + (uint64_t)session->clock_offset_ns, row->tid,
				       row->payload, row->payload_size };

		feed->code.is_whole |= event.schema &&
				       event.schema->role == DOTNET_RUNDOWN_COMPLETE;
		if (!event.schema || !dotnet_role_names_code(event.schema->role))
			continue;
		size_t known = feed->code.methods.strings.strings.count;

		dotnet_code_read(&feed->code, &event);
		if (feed->code.methods.strings.strings.count > known)
			feed->name_bytes += event.payload_size;
		type_namer_take(feed->types, &event);
		feed->has_loaded |= event.schema->role == DOTNET_METHOD_LOADED;
		if (feed->state == FEED_LIVE && row->is_sorted)
			feed->code.settled_ns = event.time_ns;
	}
}

static void name_type(void *methods, uint64_t type, const char *name)
{
	dotnet_methods_name_type(methods, type, name);
}

struct code_feed *code_feed_create(const struct target *target,
				   const struct process_access *process,
				   const struct symbol_options *symbols, uint64_t timeout_ns)
{
	struct code_feed *feed = NEW(struct code_feed);

	feed->code.lines.pdbs = (struct pdb_files){ process, symbols };
	feed->types = type_namer_create(target, process, name_type, &feed->code.methods);
	feed->endpoint = ENDPOINT_INIT;
	feed->endpoint.target = target;
	feed->client = (struct eventpipe_client){ &feed->endpoint, timeout_ns, take_block, feed };
	return feed;
}

static void end(struct code_feed *feed, struct error *err)
{
	feed->code.is_whole &= !err;
	if (err && !feed->problem)
		feed->problem = MOVE(err->message);
	error_destroy(err);
	client_end(&feed->client);
	feed->state = FEED_ENDED;
	feed->code.settled_ns = UINT64_MAX;
}

void code_feed_destroy(struct code_feed *feed)
{
	if (!feed)
		return;
	client_deinit(&feed->client);
	endpoint_deinit(&feed->endpoint);
	type_namer_destroy(feed->types);
	dotnet_code_deinit(&feed->code);
	free(feed->problem);
	free(feed);
}

static struct error *start(struct code_feed *feed)
{
	SCOPED(providers_deinit) struct providers loads = { .omits_stacks = true };

	/*
	 * Once begun it takes no more memory, and names matter most just before a kill for memory.
	 */
	TRY(client_connect(&feed->client, BUFFER_MB, false));
	names_add_provider(&loads);
	/* If the process exits first, it makes the rundown on its way out. */
	TRY(client_start(&feed->client, SESSION_EARLY_RUNDOWN, &loads, RUNDOWN_DEFAULT));
	feed->state = FEED_RUNDOWN;
	feed->has_loaded = !target_is_starting(feed->endpoint.target);
	return feed->is_momentary ? NULL : client_start(&feed->client, SESSION_NAMES, &loads, 0);
}

static struct error *advance(struct code_feed *feed)
{
	const struct eventpipe_session *rundown = &feed->client.sessions[SESSION_EARLY_RUNDOWN];

	if (feed->state == FEED_CONNECTING)
		TRY(start(feed));
	feed->batch_bytes = 0;
	TRY(client_receive(&feed->client));
	if (feed->batch_bytes >= BUSY_BYTES)
		feed->busy_ns = wait_now_ns();
	if (feed->code.methods.code.ranges.count > MAX_SIGHTINGS ||
	    feed->name_bytes > MAX_NAME_BYTES)
		return error_create(ERROR_FAILED, "it told of more than the limit of 8 million "
						  "pieces of code, or 1 GiB of names");
	if (!rundown->is_open)
		feed->state = FEED_LIVE;
	else if (feed->has_loaded || wait_now_ns() - rundown->started_ns >= STARTUP_NS)
		return client_stop_next(&feed->client);
	return NULL;
}

void code_feed_watch(const struct code_feed *feed, poll_list *fds)
{
	const struct eventpipe_session *names = &feed->client.sessions[SESSION_NAMES];

	if (feed->state == FEED_LIVE && names->is_open && !names->is_stopping &&
	    wait_now_ns() - feed->busy_ns >= BUSY_NS)
		VEC_PUSH(fds, (struct pollfd){ names->stream, POLLRDHUP, 0 });
	else
		client_watch(&feed->client, fds);
}

static void release_input(struct nettrace_framer *framer)
{
	buffer_deinit(&framer->input);
	framer->input = (struct buffer){ 0 };
	framer->pos = 0;
}

/* watch keeps a feed for each process, for days, and most are quiet. */
static void release_memory(struct code_feed *feed)
{
	struct eventpipe_session *rundown = &feed->client.sessions[SESSION_EARLY_RUNDOWN];
	struct eventpipe_session *names = &feed->client.sessions[SESSION_NAMES];

	type_namer_rest(feed->types);
	if (!rundown->is_open && rundown->framer.ended)
		release_input(&rundown->framer);
	if (names->framer.input.size || feed->released_ns > names->heard_ns ||
	    wait_now_ns() - names->heard_ns < RELEASE_NS)
		return;
	release_input(&names->framer);
	feed->released_ns = wait_now_ns();
}

void code_feed_advance(struct code_feed *feed)
{
	if (feed->state == FEED_ENDED)
		return;
	struct error *err = advance(feed);

	if (feed->state == FEED_LIVE)
		release_memory(feed);
	/* After a stall, a new rundown tells of the code that came meanwhile. */
	if (err && (feed->client.guard.takeover || client_is_too_early(&feed->client, err))) {
		error_destroy(err);
		client_deinit(&feed->client);
		feed->state = FEED_CONNECTING;
	} else if (err || !client_first_open(&feed->client)) {
		end(feed, err);
	}
}

void code_feed_stop(struct code_feed *feed)
{
	struct error *err =
		feed->state == FEED_CONNECTING ?
			error_create(ERROR_FAILED, "the runtime had not begun to listen") :
			client_stop_next(&feed->client);

	if (err)
		end(feed, err);
}

bool code_feed_is_quiet(const struct code_feed *feed)
{
	return feed->state == FEED_LIVE && feed->client.greeting.major >= FIRST_TO_LEAVE_EARLY &&
	       !feed->code.unloaded_pages.keys.count &&
	       wait_now_ns() - feed->client.sessions[SESSION_NAMES].heard_ns >= QUIET_NS;
}

void code_feed_leave(struct code_feed *feed)
{
	code_feed_stop(feed);
	if (feed->state == FEED_ENDED)
		return;
	/* The runtime has the request. A guard that stayed for the answer would outlive us. */
	guard_forget(&feed->client.guard, SESSION_NAMES);
	end(feed, NULL);
}
