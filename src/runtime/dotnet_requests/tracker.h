/*
 * tracker.h: follow requests and calls from their starts to their ends, and add up their times.
 *
 * They are known by keys, which events.c takes from activity ids. All comes in order of time.
 */
#pragma once

#include "protocol/request_events.h"
#include "runtime/dotnet_requests/activity_path.h"

/** Takes an event for the recording. Its times are on our clock, until it is encoded. */
struct request_sink {
	void (*request)(void *context, const struct request_event *event);
	void (*run)(void *context, const struct run_event *event);
	void (*call)(void *context, const struct call_event *event, const uint64_t *addresses,
		     size_t depth);
	void *context;
};

/** Items by key. */
struct open_table {
	struct idmap index;
	VEC(void *) items; /* NULL where one was removed */
	size_t count;
};

struct open_call {
	struct call_event event; /* it owns the target */
	struct open_request *request; /* or NULL */
	uint64_t key, alias; /* the latter may be 0 */
	uint64_t whole; /* the key of the call that it is a step of, as connecting is; or 0 */
	bool is_wrapper; /* the database driver under it may tell of the same call */
	bool is_tentative; /* it counts only if it ends */

	unsigned resolving, connecting; /* how many such steps are under way */
	uint64_t counted_ns; /* up to when their times are added up */
	uint64_t queued_steps_ns; /* how much of them was taken from waits for the pool */
	size_t depth;
	uint64_t addresses[];
};

struct open_request {
	struct request_event event; /* it owns the strings */
	uint64_t key;
	bool has_route; /* else its route is by its path, and may change */
	char *presumed_route; /* the one that it gets unless it is given another; or NULL */
	uint64_t end_ns; /* 0 while it is open */
	unsigned users; /* the table, its calls and its threads */
	unsigned calls, threads; /* under way */
	uint64_t counted_ns, longest_call_ns;
	VEC(struct run_event) held_runs; /* until it has its route; likewise the calls */
	VEC(struct open_call *) held_calls;
};

/** Set ->sink; the rest is zeroes. */
struct request_tracker {
	struct request_sink sink;
	struct open_table requests, calls, threads;
	uint64_t last_id;
	uint32_t refused; /* because too many were open */
};

void tracker_deinit(struct request_tracker *tracker);

/** What is open now may have lost its end: it is not told of as unfinished if it began earlier. */
void tracker_finish(struct request_tracker *tracker, uint64_t end_ns, uint64_t last_loss_ns);

/** The innermost that is open among the activities of @path, or NULL. */
struct open_request *tracker_find_request(const struct request_tracker *tracker,
					  const struct activity_path *path);
struct open_call *tracker_find_call(const struct request_tracker *tracker,
				    const struct activity_path *path);
struct open_call *tracker_call(const struct request_tracker *tracker, uint64_t key);

/** It takes @route, which holds until tracker_set_route(). Returns NULL if too many are open. */
struct open_request *tracker_begin_request(struct request_tracker *tracker, uint64_t key,
					   uint64_t time_ns, char *route);

/** It takes @route, which is NULL for the best that is known. Only the first call counts. */
void tracker_set_route(struct request_tracker *tracker, struct open_request *request, char *route);
void tracker_end_request(struct request_tracker *tracker, struct open_request *request,
			 uint64_t time_ns);

/** From @time_ns on, the thread works for @request, which may be NULL. */
void tracker_switch_thread(struct request_tracker *tracker, uint64_t tid,
			   struct open_request *request, uint64_t time_ns);

/** Begin a copy of @call, with its ->depth @addresses. It takes the target. */
void tracker_begin_call(struct request_tracker *tracker, const struct open_call *call,
			const uint64_t *addresses);

/** Let @call be found by @key alone. */
void tracker_rekey_call(struct request_tracker *tracker, struct open_call *call, uint64_t key);

/** @call has waited for a connection up to @time_ns. Making a new one is no wait for the pool. */
void tracker_count_queue(struct open_call *call, uint64_t queued_ns, uint64_t time_ns);
void tracker_end_call(struct request_tracker *tracker, struct open_call *call, uint64_t time_ns);
