#include "source/eventpipe/request_feed.h"

#include "base/wait.h"
#include "runtime/dotnet_requests/events.h"

#define FIRST_WITH_REQUESTS 6

/* The runtime walks the stack of every event of a session, or of none: that is most of the cost. */
#define FIRST_WITH_EVENT_FILTERS 10

struct request_feed {
	struct event_feed *events;
	const struct recording *recording;
	struct request_output output;
	struct request_tracker tracker;
	struct buffer payload;
	uint64_t origin_ns; /* of the recording that has been told what follows; or 0 */
	uint64_t begin_ns, last_ns, last_loss_ns;
};

struct plan {
	struct providers *with_stacks, *plain;
	bool has_filters;
};

static void push(struct providers *providers, const struct request_provider *wanted,
		 const uint32_t *ids)
{
	providers_push(providers, wanted->name, wanted->keywords,
		       wanted == &blocking_provider ? LEVEL_VERBOSE : LEVEL_INFORMATIONAL);
	struct provider *provider = &providers->list.items[providers->list.count - 1];

	provider->arguments = wanted->arguments ? mem_strdup(wanted->arguments) : NULL;
	for (; ids && *ids; ids++)
		VEC_PUSH(&provider->only_ids, *ids);
}

/* Only the starts of calls need stacks. Without filters, so do all events of their providers. */
static void place(const struct plan *plan, const struct request_provider *p, bool needs_stacks)
{
	if (!plan->has_filters || !*p->other_ids) {
		push(needs_stacks ? plan->with_stacks : plan->plain, p, NULL);
		return;
	}
	if (needs_stacks)
		push(plan->with_stacks, p, (uint32_t[]){ p->start_id, 0 });
	push(plan->plain, p, p->other_ids);
}

/* Samples of waiting threads tell more. */
static bool wants_blocking(const struct recording *recording, unsigned runtime_major)
{
	return runtime_major >= FIRST_WITH_BLOCKING_EVENTS &&
	       !recording_wants(recording, SAMPLE_WALL);
}

static struct error *make_plan(const struct target *target, const struct recording *recording,
			       unsigned runtime_major, struct providers *with_stacks,
			       struct providers *plain)
{
	struct plan plan = { with_stacks, plain, runtime_major >= FIRST_WITH_EVENT_FILTERS };
	bool bridges_calls = request_bridge_needs_stacks(target);

	if (runtime_major < FIRST_WITH_REQUESTS)
		return error_create(ERROR_UNSUPPORTED, "that takes .NET %d or later",
				    FIRST_WITH_REQUESTS);
	plain->omits_stacks = true;
	for (const struct request_provider *p = request_providers; p->name; p++)
		place(&plan, p, p->arguments ? bridges_calls : p->begins_calls);
	if (wants_blocking(recording, runtime_major))
		place(&plan, &blocking_provider, true);
	return NULL;
}

bool request_feed_misses_blocking(const struct runtime *runtime)
{
	return runtime->has_eventpipe &&
	       strtoul(runtime->version, NULL, 10) < FIRST_WITH_BLOCKING_EVENTS;
}

static void write_plain(struct request_feed *feed, enum own_event id)
{
	feed->output.write(feed->output.context, id, &feed->payload, 0, NULL, 0);
}

static void write_request(void *context, const struct request_event *event)
{
	struct request_feed *feed = context;

	request_event_write(&feed->payload, event, feed->origin_ns);
	write_plain(feed, OWN_REQUEST);
}

static void write_run(void *context, const struct run_event *event)
{
	struct request_feed *feed = context;

	run_event_write(&feed->payload, event, feed->origin_ns);
	write_plain(feed, OWN_REQUEST_RUN);
}

static void write_call(void *context, const struct call_event *event, const uint64_t *addresses,
		       size_t depth)
{
	struct request_feed *feed = context;

	call_event_write(&feed->payload, event, feed->origin_ns);
	feed->output.write(feed->output.context, OWN_CALL, &feed->payload, event->start_ns,
			   addresses, depth);
}

struct request_feed *request_feed_create(const struct target *target,
					 const struct recording *recording,
					 struct request_output output)
{
	static const struct event_choice choice = { make_plan, request_events_need };
	struct request_feed *feed = NEW(struct request_feed);

	feed->events = event_feed_create(target, recording, &choice);
	feed->recording = recording;
	feed->output = output;
	feed->tracker.sink = (struct request_sink){ write_request, write_run, write_call, feed };
	return feed;
}

void request_feed_destroy(struct request_feed *feed)
{
	if (!feed)
		return;
	event_feed_destroy(feed->events);
	tracker_deinit(&feed->tracker);
	buffer_deinit(&feed->payload);
	free(feed);
}

struct event_feed *request_feed_events(const struct request_feed *feed)
{
	return feed->events;
}

static void tell_what_follows(struct request_feed *feed, uint64_t origin_ns)
{
	feed->origin_ns = origin_ns;
	own_event_property(&feed->payload, OWN_KEY_ROUTES, "1");
	write_plain(feed, OWN_PROPERTY);
	own_event_property(&feed->payload, OWN_KEY_CALLS, "0");
	write_plain(feed, OWN_PROPERTY);
	if (!wants_blocking(feed->recording, event_feed_runtime_major(feed->events)))
		return;
	SCOPED(mem_drop) char *records = mem_printf("%u", 1U << RECORD_BLOCKED);

	own_event_property(&feed->payload, OWN_KEY_RECORDS, records);
	write_plain(feed, OWN_PROPERTY);
}

uint32_t request_feed_write(struct request_feed *feed, uint64_t origin_ns, uint64_t end_ns)
{
	struct event_span span = event_feed_span(feed->events);
	uint32_t lost = event_feed_take_lost(feed->events);

	if (!span.begin_ns)
		return 0;
	feed->begin_ns = feed->begin_ns ?: MAX(span.begin_ns, origin_ns);
	if (feed->origin_ns != origin_ns)
		tell_what_follows(feed, origin_ns);
	feed->last_loss_ns = lost ? wait_now_ns() : feed->last_loss_ns;
	end_ns = MIN(end_ns, span.end_ns);
	for (struct fed_event *e; (e = event_feed_take(feed->events, span.settled_ns)); free(e)) {
		/* While the providers are turned on or off, one's events come without another's. */
		if (e->time_ns < feed->begin_ns || e->time_ns > end_ns)
			continue;
		feed->last_ns = MAX(feed->last_ns, e->time_ns);
		request_events_take(&feed->tracker,
				    &(struct library_event){
					    e->schema, e->time_ns, e->tid, e->activity,
					    cursor_over(e->addresses + e->depth, e->payload_size),
					    e->addresses, e->depth });
	}
	/* If the streams broke off, nothing is known of the time after their last event. */
	if (span.settled_ns == WAIT_FOREVER)
		tracker_finish(&feed->tracker, span.end_ns == WAIT_FOREVER ? feed->last_ns : end_ns,
			       feed->last_loss_ns);
	lost += feed->tracker.refused;
	feed->tracker.refused = 0;
	return lost;
}

char *request_feed_take_problem(struct request_feed *feed)
{
	SCOPED(mem_drop) char *problem = event_feed_take_problem(feed->events);

	return problem ? mem_printf("requests and calls were %s: %s",
				    event_feed_span(feed->events).begin_ns ?
					    "recorded only for a while" :
					    "not recorded",
				    problem) :
			 NULL;
}
