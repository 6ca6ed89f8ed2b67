#include "source/eventpipe/event_feed.h"

#include "base/wait.h"
#include "format/nettrace/rows.h"
#include "runtime/dotnet/events.h"

/* Half a second of the heaviest traffic, in the target. It is taken only as it is needed. */
#define BUFFER_MB 32
#define SESSIONS 2
#define MAX_QUEUED_BYTES (16 * MIB)
#define MAX_STACK_BYTES (64 * MIB)
#define MAX_PAYLOAD_SIZE (64 * KIB)
#define MAX_THREADS 1000000

/* The runtime sends what it has every 100 ms, so a stream this silent has nothing. */
#define SILENCE_NS (2 * NS_PER_S)

/* ExceptionCatchStart to ExceptionThrownStop, which come with each exception and add nothing. */
#define FIRST_HANDLER_EVENT 250
#define LAST_HANDLER_EVENT 256

struct stack_place {
	uint32_t offset, size;
};

/* What has come in one session. A session has one level, so there is one for each level. */
struct lane {
	struct idmap stack_ids, tids;
	VEC(struct stack_place) stacks; /* since the last sequence point */
	struct buffer stack_bytes;
	VEC(uint32_t) sequences;
	uint64_t sorted_ns; /* it will send no earlier event */
};

struct event_feed {
	enum feed_state state;
	const struct recording *recording;
	const struct event_choice *choice;
	uint64_t begin_ns, end_ns;
	struct endpoint endpoint;
	struct eventpipe_client client;
	struct lane lanes[SESSION_SLOTS];
	unsigned records;
	char *problem;

	VEC(struct fed_event *) queue;
	size_t taken, queued_bytes;
	bool is_sorted;
	uint64_t count;
	uint32_t lost;
};

static void end(struct event_feed *feed, struct error *err)
{
	if (err && feed->state != FEED_ENDED)
		feed->problem = MOVE(err->message);
	error_destroy(err);
	client_end(&feed->client);
	feed->state = FEED_ENDED;
}

void event_feed_destroy(struct event_feed *feed)
{
	if (!feed)
		return;
	client_deinit(&feed->client);
	for (struct lane *lane = feed->lanes; lane < feed->lanes + SESSION_SLOTS; lane++) {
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

static struct error *plan_runtime_events(const struct target *target,
					 const struct recording *recording, unsigned runtime_major,
					 struct providers *first, struct providers *second)
{
	struct profile_keywords keywords = keywords_for_profile(recording, runtime_major);

	(void)target;
	if (keywords.informational)
		providers_push(first, DOTNET_RUNTIME_PROVIDER, keywords.informational,
			       LEVEL_INFORMATIONAL);
	if (keywords.verbose)
		providers_push(second, DOTNET_RUNTIME_PROVIDER, keywords.verbose, LEVEL_VERBOSE);
	return NULL;
}

static struct error *start_lane(struct event_feed *feed, enum session_slot slot,
				const struct providers *providers)
{
	if (!providers->list.count)
		return NULL;
	TRY(client_start(&feed->client, slot, providers, 0));
	feed->records |= keywords_records(providers);
	return NULL;
}

static struct error *start(struct event_feed *feed)
{
	SCOPED(providers_deinit) struct providers first = { 0 }, second = { 0 };
	/* Requests have a feed of their own. All feeds' sessions share the room of one buffer. */
	uint32_t sessions = feed->recording->wants_requests ? 2 * SESSIONS : SESSIONS;

	TRY(client_connect(&feed->client, sessions * BUFFER_MB, true));
	feed->client.buffer_mb = MAX(feed->client.buffer_mb / sessions, 1);
	feed->state = FEED_LIVE;
	TRY(feed->choice->plan(feed->endpoint.target, feed->recording, feed->client.greeting.major,
			       &first, &second));
	keywords_drop_absent(&first, feed->endpoint.target, feed->recording);
	keywords_drop_absent(&second, feed->endpoint.target, feed->recording);
	TRY(start_lane(feed, SESSION_MAIN, &first));
	TRY(start_lane(feed, SESSION_NAMES, &second));
	feed->begin_ns = wait_now_ns();
	return NULL;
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

static bool is_needed_runtime_event(const struct event_schema *schema)
{
	return !strcmp(schema->provider, DOTNET_RUNTIME_PROVIDER) &&
	       (schema->id < FIRST_HANDLER_EVENT || schema->id > LAST_HANDLER_EVENT) &&
	       (schema->role || schema->level < LEVEL_VERBOSE);
}

const struct event_choice runtime_event_choice = { plan_runtime_events, is_needed_runtime_event };

static size_t size_of(const struct fed_event *event)
{
	return sizeof(*event) + event->depth * sizeof(uint64_t) + event->payload_size;
}

static void enqueue(struct event_feed *feed, const struct eventpipe_session *session,
		    const struct event_schema *schema, const struct nettrace_row *row)
{
	const struct lane *lane = &feed->lanes[session->slot];
	const struct stack_place *stack =
		IDMAP_LOOKUP(&lane->stack_ids, &lane->stacks, row->stack_id);
	struct fed_event head = {
		schema,
		row->ticks + (uint64_t)session->clock_offset_ns,
		feed->count++,
		row->tid,
		{ 0 },
		stack ? (uint32_t)(stack->size / sizeof(uint64_t)) : 0,
		MIN(row->payload_size, MAX_PAYLOAD_SIZE),
	};
	struct fed_event *event = mem_resize(NULL, 1, size_of(&head));

	*event = head;
	if (row->activity)
		memcpy(event->activity, row->activity, sizeof(event->activity));
	if (head.depth)
		memcpy(event->addresses, lane->stack_bytes.data + stack->offset,
		       head.depth * sizeof(uint64_t));
	if (head.payload_size)
		memcpy(event->addresses + head.depth, row->payload, head.payload_size);
	VEC_PUSH(&feed->queue, event);
	feed->queued_bytes += size_of(event);
	feed->is_sorted = false;
}

static void take_block(void *context, struct eventpipe_session *session,
		       const struct nettrace_block *block)
{
	struct event_feed *feed = context;
	struct lane *lane = &feed->lanes[session->slot];

	if (block->kind == NETTRACE_STACKS)
		take_stacks(lane, block);
	if (block->kind == NETTRACE_SEQUENCE_POINT)
		take_sequence_point(feed, lane, block);
	if (block->kind != NETTRACE_EVENTS)
		return;
	for (struct nettrace_rows rows = nettrace_rows_begin(block); nettrace_rows_next(&rows);) {
		const struct event_schema *schema =
			nettrace_metadata_find(&session->metadata, rows.row.metadata_id);

		count_lost(feed, lane, rows.row.capture_tid, rows.row.sequence - 1, true);
		if (rows.row.is_sorted)
			lane->sorted_ns = rows.row.ticks + (uint64_t)session->clock_offset_ns;
		if (schema && feed->choice->keeps(schema))
			enqueue(feed, session, schema, &rows.row);
	}
}

struct event_feed *event_feed_create(const struct target *target, const struct recording *recording,
				     const struct event_choice *choice)
{
	struct event_feed *feed = NEW(struct event_feed);

	feed->recording = recording;
	feed->choice = choice;
	feed->end_ns = WAIT_FOREVER;
	feed->endpoint = ENDPOINT_INIT;
	feed->endpoint.target = target;
	feed->client = (struct eventpipe_client){ &feed->endpoint, recording->timeout_ns,
						  take_block, feed };
	return feed;
}

static struct error *receive(struct event_feed *feed)
{
	TRY(client_receive(&feed->client));
	for (const struct lane *lane = feed->lanes; lane < feed->lanes + SESSION_SLOTS; lane++)
		if (lane->stack_bytes.size + lane->stacks.count * sizeof(uint64_t) >
			    MAX_STACK_BYTES ||
		    lane->sequences.count > MAX_THREADS)
			return error_create(ERROR_FAILED,
					    "it told of more than the limit of 64 MiB of "
					    "stacks at a time, or a million threads");
	return NULL;
}

enum feed_state event_feed_advance(struct event_feed *feed, bool may_connect)
{
	struct error *err = feed->state == FEED_CONNECTING && may_connect ? start(feed) : NULL;

	VEC_SHIFT(&feed->queue, feed->taken); // NOLINT(bugprone-sizeof-expression)
	feed->taken = 0;
	if (!err && feed->state == FEED_LIVE)
		err = receive(feed);
	if (err && client_is_too_early(&feed->client, err))
		error_destroy(err);
	else if (err || (feed->state == FEED_LIVE && !client_first_open(&feed->client)))
		end(feed, err);
	return feed->state;
}

void event_feed_give_up(struct event_feed *feed, const char *reason)
{
	end(feed, error_create(ERROR_FAILED, "%s", reason));
}

unsigned event_feed_runtime_major(const struct event_feed *feed)
{
	return feed->client.greeting.major;
}

unsigned event_feed_records(const struct event_feed *feed)
{
	return feed->records;
}

struct event_span event_feed_span(const struct event_feed *feed)
{
	struct event_span span = { feed->begin_ns, feed->end_ns, WAIT_FOREVER };
	uint64_t now_ns = wait_now_ns();

	for (size_t slot = 0; slot < SESSION_SLOTS; slot++) {
		const struct eventpipe_session *session = &feed->client.sessions[slot];
		bool is_silent = now_ns - MAX(session->heard_ns, session->started_ns) > SILENCE_NS;

		if (session->is_open)
			span.settled_ns = MIN(span.settled_ns, is_silent ?
								       now_ns - SILENCE_NS :
								       feed->lanes[slot].sorted_ns);
	}
	return span;
}

void event_feed_stop(struct event_feed *feed)
{
	if (feed->state != FEED_ENDED)
		feed->end_ns = MIN(feed->end_ns, wait_now_ns());
	if (feed->state == FEED_CONNECTING)
		event_feed_give_up(feed, "the runtime had not begun to listen");
	struct error *err = client_stop_next(&feed->client);

	if (err)
		end(feed, err);
}

void event_feed_watch(const struct event_feed *feed, poll_list *fds)
{
	client_watch(&feed->client, fds);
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
