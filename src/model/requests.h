/*
 * requests.h: the requests that a server answered, and the calls that it made to others.
 *
 * Both are added up as they come, so memory follows distinct routes, targets and stacks. Which
 * request a sample belongs to is in model/contexts.h. Strings and stacks are the profile's.
 */
#pragma once

#include "model/records.h"
#include "model/spread.h"

#define REQUESTS_MAX_SLOWEST 100

/** Recordings store the numbers of this file's enums: add new ones at the end. */
enum call_kind {
	CALL_HTTP, /* the target is a host and port */
	CALL_DATABASE, /* a statement without its literals; or a host and port */
	CALL_POOL, /* getting a database connection, or any other, from a pool */
	CALL_CONNECT, /* a new connection, if it is no part of another call; likewise the next */
	CALL_DNS,
	CALL_SOCKET, /* one read or write, of a protocol that is not known */
	CALL_FILE,
	CALL_BLOCKED, /* no call: a request's thread was blocked, and its stack tells on what */
	CALL_KINDS,
};

/** "http", "database", "pool" and so on. */
extern const char *const call_kind_names[CALL_KINDS];

enum outcome {
	OUTCOME_SUCCESS,
	OUTCOME_ERROR, /* an exception, or a status from 500 on */
	OUTCOME_UNFINISHED, /* it was under way when the recording ended */
	OUTCOME_UNKNOWN, /* it ended, and the runtime does not tell how */
	OUTCOMES,
};

/** Where the time of one request went, or of several. */
struct request_times {
	uint64_t calls_ns; /* while at least one call was under way */
	uint64_t pool_wait_ns; /* the part of that in which calls waited for pooled connections */
	uint64_t thread_ns; /* the rest of the time on a thread, whether running or blocked */
	uint64_t cpu_ns; /* by the samples; see ->has_cpu */
};

struct served_request {
	uint64_t id; /* as its RECORD_REQUEST records have it */
	uint64_t start_ns, duration_ns;
	uint32_t route; /* "GET /orders/{id}" */
	uint32_t status; /* 0 if unknown */
	enum outcome outcome;
	struct request_times times;
	uint32_t longest_call; /* its target, or 0 */
};

struct call {
	enum call_kind kind;
	enum outcome outcome;
	uint64_t start_ns, duration_ns;
	uint64_t pool_wait_ns, dns_ns, connect_ns; /* parts of the duration */
	uint32_t target, route; /* the latter is 0 outside any request */
	uint32_t stack; /* where it began */
};

/** Requests or calls, added up. */
struct outcome_sum {
	struct spread durations; /* of those that ended */
	uint64_t errors, unknown;
	uint64_t unfinished, unfinished_ns;
};

/** The time that they took, or have taken so far. */
static inline uint64_t outcome_sum_ns(const struct outcome_sum *sum)
{
	return sum->durations.total + sum->unfinished_ns;
}

struct route_sum {
	uint32_t route;
	struct outcome_sum outcomes;
	struct request_times times;
};

struct call_sum {
	enum call_kind kind;
	uint32_t target, route, stack; /* with the kind, its key */
	struct outcome_sum outcomes;
	uint64_t pool_wait_ns, dns_ns, connect_ns;
};

/** What the profile's filter keeps. It is complete after filter_apply(). */
struct requests {
	bool has_routes, has_calls; /* they were recorded, even if there were none */
	bool has_cpu; /* there are CPU samples, and it is known whose they are */
	uint64_t threshold_ns; /* shorter calls were left out */
	VEC(struct route_sum) routes;
	VEC(struct call_sum) calls;
	VEC(struct served_request) slowest; /* the slowest first */

	struct idmap route_index, call_index;
	uint32_t others; /* the name under which routes and calls past the limits are added up */
	bool is_charged; /* contexts_charge_cpu() is done with it */

	/** If set, it takes the calls instead. */
	void (*forward)(void *context, const struct call *call);
	void *context;
};

/** Accepts NULL. */
void requests_destroy(struct requests *requests);

/** Ask filter_keeps_request() first. */
void requests_add(struct requests *requests, const struct served_request *request);
void requests_add_call(struct requests *requests, const struct call *call);

/** The sum with the key of @key, which is made if need be. It lasts until the next call. */
struct call_sum *requests_call_sum(struct requests *requests, const struct call_sum *key);
struct route_sum *requests_route_sum(struct requests *requests, uint32_t route);

/** Add the figures of @part, whatever its key. */
void call_sum_merge(struct call_sum *sum, const struct call_sum *part);
void route_sum_merge(struct route_sum *sum, const struct route_sum *part);

/** Keep @request if it is among the slowest. */
void requests_rank(struct requests *requests, const struct served_request *request);

/** Replace each call's stack with what @restack returns, which may be STACK_DROPPED. */
void requests_restack(struct requests *requests, uint32_t (*restack)(void *context, uint32_t stack),
		      void *context);
