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

/* Against a runtime that never stops telling. */
#define MAX_SIGHTINGS 8000000
#define MAX_NAME_BYTES (1024 * MIB)

struct code_feed *code_feed_create(const struct target *target, uint64_t timeout_ns)
{
	struct code_feed *feed = NEW(struct code_feed);

	feed->endpoint = ENDPOINT_INIT;
	feed->endpoint.target = target;
	feed->host = (struct session_host){ .endpoint = &feed->endpoint, .timeout_ns = timeout_ns };
	return feed;
}

static void end(struct code_feed *feed, struct error *err)
{
	feed->code.is_whole &= !err;
	if (err && !feed->problem)
		feed->problem = MOVE(err->message);
	error_destroy(err);
	session_abandon(&feed->rundown);
	session_abandon(&feed->loads);
	guard_release(&feed->host.guard);
	feed->state = FEED_ENDED;
	feed->code.settled_ns = UINT64_MAX;
}

void code_feed_destroy(struct code_feed *feed)
{
	if (!feed)
		return;
	end(feed, NULL);
	session_deinit(&feed->rundown);
	session_deinit(&feed->loads);
	endpoint_deinit(&feed->endpoint);
	dotnet_code_deinit(&feed->code);
	free(feed->problem);
	free(feed);
}

static struct error *start(struct code_feed *feed)
{
	struct session_host *host = &feed->host;
	SCOPED(providers_deinit) struct providers loads = { 0 };

	TRY(session_check_cost(feed->endpoint.target));
	TRY(endpoint_greet(&feed->endpoint, host->timeout_ns, &feed->greeting));
	host->runtime_major = feed->greeting.major;
	host->buffer_mb = session_fitting_buffer_mb(feed->endpoint.target, BUFFER_MB);
	names_add_provider(&loads);
	/* Once begun it takes no more memory, and names matter most just before a kill for memory.
	 */
	TRY(session_host_start(host, feed->endpoint.target, false));
	/* If the process exits first, it makes the rundown on its way out. */
	TRY(session_start(&feed->rundown, host, SESSION_EARLY_RUNDOWN, &loads,
			  RUNDOWN_DEFAULT & ~KEYWORD_IL_MAPS));
	feed->state = FEED_RUNDOWN;
	feed->has_loaded = !target_is_starting(feed->endpoint.target);
	feed->started_ns = wait_now_ns();
	return session_start(&feed->loads, host, SESSION_NAMES, &loads, 0);
}

static void take_events(struct code_feed *feed, const struct session *session,
			const struct nettrace_block *block)
{
	for (struct nettrace_rows rows = nettrace_rows_begin(block); nettrace_rows_next(&rows);) {
		const struct nettrace_row *row = &rows.row;
		struct event event = { nettrace_metadata_find(&session->metadata, row->metadata_id),
				       row->ticks + (uint64_t)feed->clock_offset_ns, row->tid,
				       row->payload, row->payload_size };

		feed->code.is_whole |= event.schema &&
				       event.schema->role == DOTNET_RUNDOWN_COMPLETE;
		if (!event.schema || !dotnet_role_names_code(event.schema->role))
			continue;
		size_t known = feed->code.methods.strings.strings.count;

		dotnet_code_read(&feed->code, &event);
		if (feed->code.methods.strings.strings.count > known)
			feed->name_bytes += event.payload_size;
		feed->has_loaded |= event.schema->role == DOTNET_METHOD_LOADED;
		if (feed->state == FEED_LIVE && row->is_sorted)
			feed->code.settled_ns = event.time_ns;
	}
}

static void receive(struct code_feed *feed, struct session *session)
{
	struct nettrace_block block;

	if (!session->is_open)
		return;
	session_receive(session);
	while (session_next_block(session, &block)) {
		if (block.kind == NETTRACE_HEADER)
			feed->clock_offset_ns = session_clock_offset_ns(session, feed->started_ns);
		if (block.kind == NETTRACE_EVENTS)
			take_events(feed, session, &block);
		if (session == &feed->rundown &&
		    (wait_now_ns() - feed->started_ns) / feed->host.timeout_ns < MAX_TIMEOUTS)
			session->stop_step.deadline_ns = wait_now_ns() + feed->host.timeout_ns;
	}
	if (session->framer.problem)
		end(feed, error_create(ERROR_FAILED, "the runtime's stream cannot be read: %s",
				       session->framer.problem));
	else if (feed->code.methods.code.ranges.count > MAX_SIGHTINGS ||
		 feed->name_bytes > MAX_NAME_BYTES)
		end(feed, error_create(ERROR_FAILED, "it told of more than the limit of 8 million "
						     "pieces of code, or 1 GiB of names"));
	else if (session->is_open && session->is_stopping &&
		 wait_now_ns() >= session->stop_step.deadline_ns)
		end(feed, ipc_stalled(&session->stop_step));
}

static void stop(struct code_feed *feed, struct session *session, const char *what)
{
	struct error *err = session_ask_to_stop(session, what);

	if (err)
		end(feed, err);
}

static void stop_rundown(struct code_feed *feed)
{
	stop(feed, &feed->rundown, "taking the rundown (StopTracing)");
}

/* After a stall, a new rundown tells of the code that came meanwhile. */
static void start_again(struct code_feed *feed)
{
	session_deinit(&feed->rundown);
	session_deinit(&feed->loads);
	guard_release(&feed->host.guard);
	feed->rundown = feed->loads = (struct session){ 0 };
	feed->host.guard = (struct guard){ 0 };
	feed->state = FEED_CONNECTING;
}

void code_feed_advance(struct code_feed *feed)
{
	if (feed->state == FEED_CONNECTING) {
		struct error *err = start(feed);

		if (err && session_is_too_early(err, feed->endpoint.target))
			error_destroy(err);
		else if (err)
			end(feed, err);
	}
	receive(feed, &feed->rundown);
	receive(feed, &feed->loads);
	if (feed->host.guard.takeover && feed->state != FEED_ENDED)
		start_again(feed);
	if (feed->state == FEED_RUNDOWN &&
	    (feed->has_loaded || wait_now_ns() - feed->started_ns >= STARTUP_NS))
		stop_rundown(feed);
	if (feed->state == FEED_RUNDOWN && !feed->rundown.is_open)
		feed->state = FEED_LIVE;
	if (feed->state == FEED_LIVE && !feed->loads.is_open)
		end(feed, NULL);
}

void code_feed_stop(struct code_feed *feed)
{
	if (feed->state == FEED_CONNECTING)
		end(feed, error_create(ERROR_FAILED, "the runtime had not begun to listen"));
	else if (feed->state == FEED_RUNDOWN)
		stop_rundown(feed);
	else
		stop(feed, &feed->loads, "stopping the session for names (StopTracing)");
}

void code_feed_descriptors(const struct code_feed *feed, int fds_out[2])
{
	fds_out[0] = feed->rundown.is_open ? feed->rundown.stream : -1;
	fds_out[1] = feed->loads.is_open ? feed->loads.stream : -1;
}
