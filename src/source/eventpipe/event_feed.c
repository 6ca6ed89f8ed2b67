#include "source/eventpipe/event_feed.h"

#include "base/wait.h"
#include "format/nettrace/rows.h"
#include "runtime/dotnet/events.h"

/* Half a second of the heaviest traffic, in the target. It is taken only as it is needed. */
#define BUFFER_MB 32
#define MAX_QUEUED_BYTES (16 * MIB)
#define MAX_STACK_BYTES (64 * MIB)
#define MAX_PAYLOAD_SIZE (64 * KIB)
#define MAX_THREADS 1000000

/* ExceptionCatchStart to ExceptionThrownStop, which come with each exception and add nothing. */
#define FIRST_HANDLER_EVENT 250
#define LAST_HANDLER_EVENT 256

struct stack_place {
	uint32_t offset, size;
};

/* A session has one level, so there is one for each. */
struct lane {
	struct session session;
	int64_t clock_offset_ns;
	struct idmap stack_ids, tids;
	VEC(struct stack_place) stacks; /* since the last sequence point */
	struct buffer stack_bytes;
	VEC(uint32_t) sequences;
};

struct event_feed {
	enum feed_state state;
	const struct recording *recording;
	struct endpoint endpoint;
	struct session_host host;
	struct lane lanes[EVENT_FEED_SESSIONS];
	uint64_t started_ns;
	unsigned records;
	char *problem;

	VEC(struct fed_event *) queue;
	size_t taken, queued_bytes;
	bool is_sorted;
	uint64_t count;
	uint32_t lost;
};

struct event_feed *event_feed_create(const struct target *target, const struct recording *recording)
{
	struct event_feed *feed = NEW(struct event_feed);

	feed->recording = recording;
	feed->endpoint = ENDPOINT_INIT;
	feed->endpoint.target = target;
	feed->host = (struct session_host){ .endpoint = &feed->endpoint,
					    .timeout_ns = recording->timeout_ns };
	return feed;
}

static void end(struct event_feed *feed, struct error *err)
{
	if (err && feed->state != FEED_ENDED)
		feed->problem = MOVE(err->message);
	error_destroy(err);
	for (size_t i = 0; i < EVENT_FEED_SESSIONS; i++)
		session_abandon(&feed->lanes[i].session);
	guard_release(&feed->host.guard);
	feed->state = FEED_ENDED;
}

void event_feed_destroy(struct event_feed *feed)
{
	if (!feed)
		return;
	end(feed, NULL);
	for (struct lane *lane = feed->lanes; lane < feed->lanes + EVENT_FEED_SESSIONS; lane++) {
		session_deinit(&lane->session);
		idmap_deinit(&lane->stack_ids);
		idmap_deinit(&lane->tids);
		free(lane->stacks.items);
		buffer_deinit(&lane->stack_bytes);
		free(lane->sequences.items);
	}
	for (size_t i = feed->taken; i < feed->queue.count; i++)
		free(feed->queue.items[i]);
	free(feed->queue.items);
	endpoint_deinit(&feed->endpoint);
	free(feed->problem);
	free(feed);
}

static struct error *start_lane(struct event_feed *feed, size_t index, uint64_t keywords,
				uint32_t level)
{
	SCOPED(providers_deinit) struct providers providers = { 0 };

	if (!keywords)
		return NULL;
	providers_push(&providers, DOTNET_RUNTIME_PROVIDER, keywords, level);
	TRY(session_start(&feed->lanes[index].session, &feed->host,
			  index ? SESSION_NAMES : SESSION_MAIN, &providers, 0));
	feed->records |= keywords_records(&providers);
	return NULL;
}

static struct error *start(struct event_feed *feed)
{
	struct session_host *host = &feed->host;
	struct runtime_greeting greeting = { 0 };

	TRY(session_check_cost(feed->endpoint.target));
	TRY(endpoint_greet(&feed->endpoint, host->timeout_ns, &greeting));
	struct profile_keywords keywords = keywords_for_profile(feed->recording, greeting.major);

	host->runtime_major = greeting.major;
	host->buffer_mb = session_fitting_buffer_mb(feed->endpoint.target, BUFFER_MB);
	TRY(session_host_start(host, feed->endpoint.target, true));
	feed->state = FEED_LIVE;
	feed->started_ns = wait_now_ns();
	TRY(start_lane(feed, 0, keywords.informational, LEVEL_INFORMATIONAL));
	return start_lane(feed, 1, keywords.verbose, LEVEL_VERBOSE);
}

/* A thread has numbered its events up to @reached. A number that went back is a new thread's. */
static void count_lost(struct event_feed *feed, struct lane *lane, uint64_t tid, uint32_t reached,
		       bool has_next)
{
	uint32_t *last = IDMAP_ITEM(&lane->tids, &lane->sequences, tid);

	if (reached - *last <= INT32_MAX) {
		feed->lost += reached - *last;
		*last = reached;
	}
	if (has_next)
		*last = reached + 1;
}

static void take_stacks(struct lane *lane, const struct nettrace_block *block)
{
	struct cursor c = cursor_over(block->data, block->size);
	uint32_t id = cursor_u32(&c);

	for (size_t count = cursor_count(&c, 4); count-- && !c.problem; id++) {
		struct cursor stack = cursor_sub(&c, cursor_u32(&c));
		size_t size = MIN(stack.size, EVENTPIPE_MAX_DEPTH * sizeof(uint64_t));

		*IDMAP_ITEM(&lane->stack_ids, &lane->stacks, id) =
			(struct stack_place){ (uint32_t)lane->stack_bytes.size, (uint32_t)size };
		buffer_add(&lane->stack_bytes, stack.data, size);
	}
}

static void take_sequence_point(struct event_feed *feed, struct lane *lane,
				const struct nettrace_block *block)
{
	struct cursor c = cursor_over(block->data, block->size);

	cursor_u64(&c); /* its time */
	for (size_t count = cursor_count(&c, 12); count--;) {
		uint64_t tid = cursor_u64(&c);

		count_lost(feed, lane, tid, cursor_u32(&c), false);
	}
	idmap_deinit(&lane->stack_ids);
	lane->stacks.count = lane->stack_bytes.size = 0;
}

static bool is_kept(const struct event_schema *schema)
{
	return !strcmp(schema->provider, DOTNET_RUNTIME_PROVIDER) &&
	       (schema->id < FIRST_HANDLER_EVENT || schema->id > LAST_HANDLER_EVENT) &&
	       (schema->role || schema->level < LEVEL_VERBOSE);
}

static size_t size_of(const struct fed_event *event)
{
	return sizeof(*event) + event->depth * sizeof(uint64_t) + event->payload_size;
}

static void enqueue(struct event_feed *feed, const struct lane *lane,
		    const struct event_schema *schema, const struct nettrace_row *row)
{
	const struct stack_place *stack =
		IDMAP_LOOKUP(&lane->stack_ids, &lane->stacks, row->stack_id);
	struct fed_event head = {
		schema,
		row->ticks + (uint64_t)lane->clock_offset_ns,
		feed->count++,
		row->tid,
		stack ? (uint32_t)(stack->size / sizeof(uint64_t)) : 0,
		MIN(row->payload_size, MAX_PAYLOAD_SIZE),
	};
	struct fed_event *event = mem_resize(NULL, 1, size_of(&head));

	*event = head;
	if (head.depth)
		memcpy(event->addresses, lane->stack_bytes.data + stack->offset,
		       head.depth * sizeof(uint64_t));
	if (head.payload_size)
		memcpy(event->addresses + head.depth, row->payload, head.payload_size);
	VEC_PUSH(&feed->queue, event);
	feed->queued_bytes += size_of(event);
	feed->is_sorted = false;
}

static void take_events(struct event_feed *feed, struct lane *lane,
			const struct nettrace_block *block)
{
	for (struct nettrace_rows rows = nettrace_rows_begin(block); nettrace_rows_next(&rows);) {
		const struct event_schema *schema =
			nettrace_metadata_find(&lane->session.metadata, rows.row.metadata_id);

		count_lost(feed, lane, rows.row.capture_tid, rows.row.sequence - 1, true);
		if (schema && is_kept(schema))
			enqueue(feed, lane, schema, &rows.row);
	}
}

static void receive(struct event_feed *feed, struct lane *lane)
{
	struct session *session = &lane->session;
	struct nettrace_block block;

	if (!session->is_open)
		return;
	session_receive(session);
	while (session_next_block(session, &block)) {
		if (block.kind == NETTRACE_HEADER)
			lane->clock_offset_ns = session_clock_offset_ns(session, feed->started_ns);
		else if (block.kind == NETTRACE_STACKS)
			take_stacks(lane, &block);
		else if (block.kind == NETTRACE_SEQUENCE_POINT)
			take_sequence_point(feed, lane, &block);
		else if (block.kind == NETTRACE_EVENTS)
			take_events(feed, lane, &block);
	}
	if (feed->host.guard.takeover)
		event_feed_give_up(feed, guard_takeover(&feed->host.guard));
	else if (session->framer.problem)
		end(feed, error_create(ERROR_FAILED, "the runtime's stream cannot be read: %s",
				       session->framer.problem));
	else if (lane->stack_bytes.size + lane->stacks.count * sizeof(uint64_t) > MAX_STACK_BYTES ||
		 lane->sequences.count > MAX_THREADS)
		end(feed, error_create(ERROR_FAILED, "it told of more than the limit of 64 MiB of "
						     "stacks at a time, or a million threads"));
	else if (session->is_open && session->is_stopping &&
		 wait_now_ns() >= session->stop_step.deadline_ns)
		end(feed, ipc_stalled(&session->stop_step));
}

enum feed_state event_feed_advance(struct event_feed *feed, bool may_connect)
{
	bool is_open = false;

	if (feed->state == FEED_CONNECTING && may_connect) {
		struct error *err = start(feed);

		if (err && feed->state == FEED_CONNECTING &&
		    session_is_too_early(err, feed->endpoint.target))
			error_destroy(err);
		else if (err)
			end(feed, err);
	}
	VEC_SHIFT(&feed->queue, feed->taken); // NOLINT(bugprone-sizeof-expression)
	feed->taken = 0;
	for (size_t i = 0; i < EVENT_FEED_SESSIONS; i++) {
		receive(feed, &feed->lanes[i]);
		is_open |= feed->lanes[i].session.is_open;
	}
	if (feed->state == FEED_LIVE && !is_open)
		end(feed, NULL);
	return feed->state;
}

void event_feed_give_up(struct event_feed *feed, const char *reason)
{
	end(feed, error_create(ERROR_FAILED, "%s", reason));
}

unsigned event_feed_records(const struct event_feed *feed)
{
	return feed->records;
}

void event_feed_stop(struct event_feed *feed)
{
	if (feed->state == FEED_CONNECTING)
		event_feed_give_up(feed, "the runtime had not begun to listen");
	for (size_t i = 0; i < EVENT_FEED_SESSIONS; i++) {
		struct error *err = session_ask_to_stop(&feed->lanes[i].session,
							"stopping the session (StopTracing)");

		if (err)
			end(feed, err);
		if (feed->lanes[i].session.is_open)
			return; /* the runtime serves one command at a time */
	}
}

void event_feed_descriptors(const struct event_feed *feed, int fds_out[EVENT_FEED_SESSIONS])
{
	for (size_t i = 0; i < EVENT_FEED_SESSIONS; i++)
		fds_out[i] = feed->lanes[i].session.is_open ? feed->lanes[i].session.stream : -1;
}

static int by_time(const void *left, const void *right)
{
	const struct fed_event *a = *(struct fed_event *const *)left,
			       *b = *(struct fed_event *const *)right;

	return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->order, b->order);
}

struct fed_event *event_feed_take(struct event_feed *feed, uint64_t time_ns)
{
	if (!feed->is_sorted)
		VEC_SORT(&feed->queue, by_time);
	feed->is_sorted = true;
	if (feed->taken == feed->queue.count ||
	    (feed->queue.items[feed->taken]->time_ns > time_ns &&
	     feed->queued_bytes <= MAX_QUEUED_BYTES))
		return NULL;
	feed->queued_bytes -= size_of(feed->queue.items[feed->taken]);
	return feed->queue.items[feed->taken++];
}

uint32_t event_feed_take_lost(struct event_feed *feed)
{
	uint32_t lost = feed->lost;

	feed->lost = 0;
	return lost;
}

char *event_feed_take_problem(struct event_feed *feed)
{
	return MOVE(feed->problem);
}
