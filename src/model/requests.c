#include "model/requests.h"

#include "model/timeline.h"

#include <string.h>
#include <xxhash.h>

/* Past this many, further routes or calls are added up as one. */
#define MAX_ROUTES 10000
#define MAX_CALL_SUMS 100000

const char *const call_kind_names[CALL_KINDS] = { "http", "database", "pool", "connect",
						  "dns",  "socket",   "file", "blocked" };

static void forget_calls(struct requests *requests)
{
	VEC_EACH (sum, &requests->calls)
		spread_deinit(&sum->outcomes.durations);
	free(requests->calls.items);
	idmap_deinit(&requests->call_index);
}

void requests_destroy(struct requests *requests)
{
	if (!requests)
		return;
	VEC_EACH (sum, &requests->routes)
		spread_deinit(&sum->outcomes.durations);
	forget_calls(requests);
	free(requests->routes.items);
	free(requests->slowest.items);
	idmap_deinit(&requests->route_index);
	free(requests);
}

static uint64_t call_key(const struct call_sum *sum)
{
	const uint32_t parts[] = { sum->kind, sum->target, sum->route, sum->stack };

	return XXH3_64bits(parts, sizeof(parts));
}

struct call_sum *requests_call_sum(struct requests *requests, const struct call_sum *key)
{
	struct call_sum *sum = IDMAP_ITEM(&requests->call_index, &requests->calls, call_key(key));

	sum->kind = key->kind;
	sum->target = key->target;
	sum->route = key->route;
	sum->stack = key->stack;
	return sum;
}

struct route_sum *requests_route_sum(struct requests *requests, uint32_t route)
{
	struct route_sum *sum = IDMAP_ITEM(&requests->route_index, &requests->routes, route);

	sum->route = route;
	return sum;
}

static void count(struct outcome_sum *sum, enum outcome outcome, uint64_t duration_ns)
{
	sum->errors += outcome == OUTCOME_ERROR;
	sum->unknown += outcome == OUTCOME_UNKNOWN;
	if (outcome == OUTCOME_UNFINISHED) {
		sum->unfinished++;
		sum->unfinished_ns += duration_ns;
	} else {
		spread_add(&sum->durations, duration_ns);
	}
}

static void merge_outcomes(struct outcome_sum *sum, const struct outcome_sum *part)
{
	spread_merge(&sum->durations, &part->durations);
	sum->errors += part->errors;
	sum->unknown += part->unknown;
	sum->unfinished += part->unfinished;
	sum->unfinished_ns += part->unfinished_ns;
}

void call_sum_merge(struct call_sum *sum, const struct call_sum *part)
{
	merge_outcomes(&sum->outcomes, &part->outcomes);
	sum->pool_wait_ns += part->pool_wait_ns;
	sum->dns_ns += part->dns_ns;
	sum->connect_ns += part->connect_ns;
}

static void add_times(struct request_times *sum, const struct request_times *part)
{
	sum->calls_ns += part->calls_ns;
	sum->pool_wait_ns += part->pool_wait_ns;
	sum->thread_ns += part->thread_ns;
	sum->cpu_ns += part->cpu_ns;
}

void route_sum_merge(struct route_sum *sum, const struct route_sum *part)
{
	merge_outcomes(&sum->outcomes, &part->outcomes);
	add_times(&sum->times, &part->times);
}

void requests_rank(struct requests *requests, const struct served_request *request)
{
	size_t at = requests->slowest.count;

	if (at < REQUESTS_MAX_SLOWEST)
		VEC_PUSH(&requests->slowest, *request);
	else if (requests->slowest.items[--at].duration_ns >= request->duration_ns)
		return;
	struct served_request *slowest = requests->slowest.items;

	for (; at && slowest[at - 1].duration_ns < request->duration_ns; at--)
		slowest[at] = slowest[at - 1];
	slowest[at] = *request;
}

void requests_add(struct requests *requests, const struct served_request *request)
{
	uint32_t route = request->route;

	if (requests->routes.count >= MAX_ROUTES &&
	    idmap_find(&requests->route_index, route) == IDMAP_NONE)
		route = requests->others;
	struct route_sum *sum = requests_route_sum(requests, route);

	count(&sum->outcomes, request->outcome, request->duration_ns);
	add_times(&sum->times, &request->times);
	requests_rank(requests, request);
}

void requests_add_call(struct requests *requests, const struct call *call)
{
	struct call_sum key = { call->kind, call->target, call->route, call->stack };

	if (requests->forward) {
		requests->forward(requests->context, call);
		return;
	}
	if (requests->calls.count >= MAX_CALL_SUMS &&
	    idmap_find(&requests->call_index, call_key(&key)) == IDMAP_NONE)
		key = (struct call_sum){ call->kind, requests->others };
	struct call_sum *sum = requests_call_sum(requests, &key);

	count(&sum->outcomes, call->outcome, call->duration_ns);
	sum->pool_wait_ns += call->pool_wait_ns;
	sum->dns_ns += call->dns_ns;
	sum->connect_ns += call->connect_ns;
}

void requests_restack(struct requests *requests, uint32_t (*restack)(void *context, uint32_t stack),
		      void *context)
{
	struct requests old = { .calls = requests->calls, .call_index = requests->call_index };

	memset(&requests->calls, 0, sizeof(requests->calls));
	requests->call_index = (struct idmap){ 0 };
	VEC_EACH (sum, &old.calls) {
		sum->stack = restack(context, sum->stack);
		if (sum->stack != STACK_DROPPED)
			call_sum_merge(requests_call_sum(requests, sum), sum);
	}
	forget_calls(&old);
}
