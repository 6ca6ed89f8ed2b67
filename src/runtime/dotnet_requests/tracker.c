#include "runtime/dotnet_requests/tracker.h"

#define MAX_OPEN 100000
#define MAX_HELD 64
#define MIN_REMOVED_TO_COMPACT 1024

struct open_run {
	struct open_request *request;
	uint64_t tid, start_ns;
};

static void *table_find(const struct open_table *table, uint64_t key)
{
	void *const *item = IDMAP_LOOKUP(&table->index, &table->items, key);

	return item ? *item : NULL;
}

static void table_deinit(struct open_table *table)
{
	idmap_deinit(&table->index);
	free(table->items.items);
}

/* A NULL @item removes the key, and moves no other. */
static void table_set(struct open_table *table, uint64_t key, void *item)
{
	if (item && table->items.count > 2 * table->count + MIN_REMOVED_TO_COMPACT) {
		struct open_table old = *table;

		*table = (struct open_table){ .count = old.count };
		for (size_t i = 0; i < old.items.count; i++)
			if (old.items.items[i])
				*IDMAP_ITEM(&table->index, &table->items, old.index.keys.items[i]) =
					old.items.items[i];
		table_deinit(&old);
	}
	void **slot = IDMAP_ITEM(&table->index, &table->items, key);

	table->count += (size_t)(!!item - !!*slot);
	*slot = item;
}

static void *table_find_innermost(const struct open_table *table, const struct activity_path *path)
{
	void *item = NULL;

	for (size_t i = path->depth; !item && i--;)
		item = table_find(table, path->keys[i]);
	return item;
}

struct open_request *tracker_find_request(const struct request_tracker *tracker,
					  const struct activity_path *path)
{
	return table_find_innermost(&tracker->requests, path);
}

struct open_call *tracker_find_call(const struct request_tracker *tracker,
				    const struct activity_path *path)
{
	return table_find_innermost(&tracker->calls, path);
}

struct open_call *tracker_call(const struct request_tracker *tracker, uint64_t key)
{
	return table_find(&tracker->calls, key);
}

static void release(struct open_request *request)
{
	if (!request || --request->users)
		return;
	free((char *)request->event.route);
	free(request->presumed_route);
	free((char *)request->event.longest_call);
	free(request->held_runs.items);
	free(request->held_calls.items);
	free(request);
}

/* Add up the time since the last change of what @request is doing. */
static void count_time(struct open_request *request, uint64_t time_ns)
{
	struct request_times *times = &request->event.times;

	if (request->end_ns || time_ns < request->counted_ns)
		return;
	if (request->calls || request->threads)
		*(request->calls ? &times->calls_ns : &times->thread_ns) +=
			time_ns - request->counted_ns;
	request->counted_ns = time_ns;
}

static void send_run(const struct request_tracker *t, const struct open_request *request,
		     struct run_event run)
{
	run.route = request->event.route;
	if (t->sink.run)
		t->sink.run(t->sink.context, &run);
}

static void free_call(struct open_call *call)
{
	release(call->request);
	free((char *)call->event.target);
	free(call);
}

static void send_call(const struct request_tracker *t, struct open_call *call)
{
	call->event.route = call->request ? call->request->event.route : "";
	if (t->sink.call)
		t->sink.call(t->sink.context, &call->event, call->addresses, call->depth);
	free_call(call);
}

void tracker_set_route(struct request_tracker *tracker, struct open_request *request, char *route)
{
	if (request->has_route) {
		free(route);
		return;
	}
	route = route ?: MOVE(request->presumed_route);
	if (route)
		mem_replace((char **)&request->event.route, route);
	request->has_route = true;
	VEC_EACH (run, &request->held_runs)
		send_run(tracker, request, *run);
	VEC_EACH (call, &request->held_calls)
		send_call(tracker, *call);
}

static bool holds_more(struct request_tracker *t, struct open_request *request)
{
	if (request->held_runs.count + request->held_calls.count >= MAX_HELD)
		tracker_set_route(t, request, NULL);
	return !request->has_route;
}

struct open_request *tracker_begin_request(struct request_tracker *tracker, uint64_t key,
					   uint64_t time_ns, char *route)
{
	if (tracker->requests.count >= MAX_OPEN || table_find(&tracker->requests, key)) {
		tracker->refused++;
		free(route);
		return NULL;
	}
	struct open_request *request = NEW(struct open_request);

	*request = (struct open_request){
		{ ++tracker->last_id, time_ns, .outcome = OUTCOME_UNKNOWN, .route = route },
		key,
		.users = 1,
		.counted_ns = time_ns,
	};
	table_set(&tracker->requests, key, request);
	return request;
}

void tracker_end_request(struct request_tracker *tracker, struct open_request *request,
			 uint64_t time_ns)
{
	struct request_event *event = &request->event;

	count_time(request, time_ns);
	request->end_ns = request->counted_ns;
	event->duration_ns = request->end_ns - event->start_ns;
	event->times.pool_wait_ns = MIN(event->times.pool_wait_ns, event->times.calls_ns);
	tracker_set_route(tracker, request, NULL);
	if (tracker->sink.request)
		tracker->sink.request(tracker->sink.context, event);
	table_set(&tracker->requests, request->key, NULL);
	release(request);
}

static void end_run(struct request_tracker *t, struct open_run *run, uint64_t time_ns)
{
	struct open_request *request = run->request;
	uint64_t end_ns = request->end_ns ?: time_ns;
	struct run_event event = { request->event.id, run->start_ns,
				   end_ns - MIN(end_ns, run->start_ns), run->tid };

	count_time(request, time_ns);
	request->threads--;
	if (holds_more(t, request))
		VEC_PUSH(&request->held_runs, event);
	else
		send_run(t, request, event);
	table_set(&t->threads, run->tid, NULL);
	release(request);
	free(run);
}

void tracker_switch_thread(struct request_tracker *tracker, uint64_t tid,
			   struct open_request *request, uint64_t time_ns)
{
	struct open_run *run = table_find(&tracker->threads, tid);

	if (run && run->request == request)
		return;
	if (run)
		end_run(tracker, run, time_ns);
	if (!request || tracker->threads.count >= MAX_OPEN)
		return;
	count_time(request, time_ns);
	request->threads++;
	request->users++;
	run = NEW(struct open_run);
	*run = (struct open_run){ request, tid, time_ns };
	table_set(&tracker->threads, tid, run);
}

static void count_steps(struct open_call *call, uint64_t time_ns)
{
	if (time_ns < call->counted_ns)
		return;
	if (call->resolving || call->connecting)
		*(call->resolving ? &call->event.dns_ns : &call->event.connect_ns) +=
			time_ns - call->counted_ns;
	call->counted_ns = time_ns;
}

/* Count @call as under way, or no longer, in what it is a part of. */
static void count_part(struct request_tracker *t, const struct open_call *call, int change,
		       uint64_t time_ns)
{
	struct open_call *whole = call->whole ? tracker_call(t, call->whole) : NULL;

	if (whole) {
		count_steps(whole, time_ns);
		*(call->event.kind == CALL_DNS ? &whole->resolving : &whole->connecting) +=
			(unsigned)change;
	}
	if (call->request && !call->is_tentative && call->event.kind != CALL_BLOCKED) {
		count_time(call->request, time_ns);
		call->request->calls += (unsigned)change;
	}
}

static void unlist(struct request_tracker *t, const struct open_call *call)
{
	table_set(&t->calls, call->key, NULL);
	if (call->alias)
		table_set(&t->calls, call->alias, NULL);
}

/* A key that comes again belongs to a call whose end was not told. */
static void list(struct request_tracker *t, struct open_call *call, uint64_t key)
{
	struct open_call *old = tracker_call(t, key);

	if (old && old != call) {
		count_part(t, old, -1, call->event.start_ns);
		unlist(t, old);
		free_call(old);
	}
	table_set(&t->calls, key, call);
}

void tracker_begin_call(struct request_tracker *tracker, const struct open_call *call,
			const uint64_t *addresses)
{
	if (tracker->calls.count >= MAX_OPEN) {
		tracker->refused++;
		free((char *)call->event.target);
		return;
	}
	struct open_call *copy = mem_alloc(1, sizeof(*call) + call->depth * sizeof(*addresses));

	*copy = *call;
	copy->counted_ns = call->event.start_ns;
	memcpy(copy->addresses, addresses, call->depth * sizeof(*addresses));
	if (copy->request)
		copy->request->users++;
	list(tracker, copy, copy->key);
	if (copy->alias)
		list(tracker, copy, copy->alias);
	count_part(tracker, copy, 1, call->event.start_ns);
}

void tracker_rekey_call(struct request_tracker *tracker, struct open_call *call, uint64_t key)
{
	unlist(tracker, call);
	call->key = key;
	call->alias = 0;
	list(tracker, call, key);
	if (!call->is_tentative)
		return;
	call->is_tentative = false;
	count_part(tracker, call, 1, call->event.start_ns);
}

void tracker_count_queue(struct open_call *call, uint64_t queued_ns, uint64_t time_ns)
{
	count_steps(call, time_ns);
	uint64_t steps_ns = call->event.dns_ns + call->event.connect_ns;

	queued_ns = MIN(queued_ns, call->counted_ns - call->event.start_ns);
	call->event.pool_wait_ns += queued_ns - MIN(queued_ns, steps_ns - call->queued_steps_ns);
	call->queued_steps_ns = steps_ns;
}

static void charge_request(struct open_request *request, const struct call_event *call)
{
	request->event.times.pool_wait_ns += call->pool_wait_ns;
	if (call->duration_ns <= request->longest_call_ns)
		return;
	request->longest_call_ns = call->duration_ns;
	mem_replace((char **)&request->event.longest_call, mem_strdup(call->target));
}

void tracker_end_call(struct request_tracker *tracker, struct open_call *call, uint64_t time_ns)
{
	struct open_request *request = call->request;

	count_steps(call, time_ns);
	call->event.duration_ns = call->counted_ns - call->event.start_ns;
	if (call->event.kind == CALL_POOL)
		tracker_count_queue(call, call->event.duration_ns, time_ns);
	call->event.pool_wait_ns = MIN(call->event.pool_wait_ns, call->event.duration_ns);
	count_part(tracker, call, -1, time_ns);
	unlist(tracker, call);
	if (call->whole || call->is_tentative) {
		free_call(call);
		return;
	}
	if (request && call->event.kind != CALL_BLOCKED)
		charge_request(request, &call->event);
	if (request && holds_more(tracker, request))
		VEC_PUSH(&request->held_calls, call); // NOLINT(bugprone-sizeof-expression)
	else
		send_call(tracker, call);
}

void tracker_finish(struct request_tracker *tracker, uint64_t end_ns, uint64_t last_loss_ns)
{
	struct request_sink sink = tracker->sink;

	VEC_EACH (run, &tracker->threads.items)
		if (*run)
			end_run(tracker, *run, end_ns);
	VEC_EACH (item, &tracker->calls.items) {
		struct open_call *call = *item;

		if (!call)
			continue;
		if (call->event.start_ns < last_loss_ns)
			call->whole = call->key; /* so that it is dropped */
		call->event.outcome = OUTCOME_UNFINISHED;
		tracker_end_call(tracker, call, end_ns);
	}
	VEC_EACH (item, &tracker->requests.items) {
		struct open_request *request = *item;

		if (!request)
			continue;
		request->event.outcome = OUTCOME_UNFINISHED;
		tracker->sink.request = request->event.start_ns < last_loss_ns ? NULL :
										 sink.request;
		tracker_end_request(tracker, request, end_ns);
	}
	tracker->sink = sink;
}

void tracker_deinit(struct request_tracker *tracker)
{
	tracker->sink = (struct request_sink){ 0 };
	tracker_finish(tracker, 0, 0);
	table_deinit(&tracker->requests);
	table_deinit(&tracker->calls);
	table_deinit(&tracker->threads);
}
