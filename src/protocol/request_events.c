#include "protocol/request_events.h"

#include "base/text.h"
#include "model/filter.h"

static void write_numbers(struct buffer *payload, const uint64_t *numbers, size_t count)
{
	payload->size = 0;
	buffer_add(payload, numbers, count * sizeof(*numbers));
}

static uint64_t since(uint64_t origin_ns, uint64_t time_ns)
{
	return time_ns - MIN(time_ns, origin_ns);
}

void request_event_write(struct buffer *payload, const struct request_event *e, uint64_t origin_ns)
{
	const uint64_t numbers[] = { e->id,
				     since(origin_ns, e->start_ns),
				     e->duration_ns,
				     e->status,
				     e->outcome,
				     e->times.calls_ns,
				     e->times.pool_wait_ns,
				     e->times.thread_ns };

	write_numbers(payload, numbers, ARRAY_SIZE(numbers));
	text_to_utf16z(payload, e->route);
	text_to_utf16z(payload, e->longest_call ?: "");
}

void run_event_write(struct buffer *payload, const struct run_event *e, uint64_t origin_ns)
{
	const uint64_t numbers[] = { e->id, since(origin_ns, e->start_ns), e->duration_ns, e->tid };

	write_numbers(payload, numbers, ARRAY_SIZE(numbers));
	text_to_utf16z(payload, e->route);
}

void call_event_write(struct buffer *payload, const struct call_event *e, uint64_t origin_ns)
{
	const uint64_t numbers[] = { since(origin_ns, e->start_ns),
				     e->duration_ns,
				     e->kind,
				     e->outcome,
				     e->pool_wait_ns,
				     e->dns_ns,
				     e->connect_ns };

	write_numbers(payload, numbers, ARRAY_SIZE(numbers));
	text_to_utf16z(payload, e->target);
	text_to_utf16z(payload, e->route);
}

static uint64_t read_up_to(struct cursor *c, uint64_t most)
{
	uint64_t number = cursor_u64(c);

	return MIN(number, most);
}

static uint32_t read_string(struct cursor *c, struct profile *profile)
{
	return profile_string(profile, text_read_utf16z(c, &profile->scratch));
}

void request_event_read(struct cursor c, struct profile *profile)
{
	struct served_request r = { cursor_u64(&c) };

	if (!profile->requests)
		return;
	r.start_ns = read_up_to(&c, RECORD_MAX_VALUE);
	r.duration_ns = read_up_to(&c, RECORD_MAX_VALUE);
	r.status = (uint32_t)read_up_to(&c, UINT32_MAX);
	r.outcome = (enum outcome)read_up_to(&c, OUTCOME_UNKNOWN);
	r.times.calls_ns = read_up_to(&c, r.duration_ns);
	r.times.pool_wait_ns = read_up_to(&c, r.times.calls_ns);
	r.times.thread_ns = read_up_to(&c, r.duration_ns - r.times.calls_ns);
	r.route = read_string(&c, profile);
	r.longest_call = read_string(&c, profile);
	if (!c.problem && filter_keeps_request(profile, r.start_ns, r.route))
		requests_add(profile->requests, &r);
}

void run_event_read(struct cursor c, struct profile *profile)
{
	struct record record = { RECORD_REQUEST, .amount = cursor_u64(&c) };

	if (!profile->requests)
		return;
	record.time_ns = read_up_to(&c, RECORD_MAX_VALUE);
	record.duration_ns = cursor_u64(&c);
	record.tid = cursor_u64(&c);
	record.name = read_string(&c, profile);
	if (!c.problem)
		records_add(profile->records, &record);
}

void call_event_read(struct cursor c, struct profile *profile, uint32_t stack,
		     struct requests **unnamed)
{
	struct call call = { .start_ns = read_up_to(&c, RECORD_MAX_VALUE), .stack = stack };

	call.duration_ns = read_up_to(&c, RECORD_MAX_VALUE);
	call.kind = (enum call_kind)read_up_to(&c, CALL_KINDS);
	call.outcome = (enum outcome)read_up_to(&c, OUTCOME_UNKNOWN);
	call.pool_wait_ns = read_up_to(&c, call.duration_ns);
	call.dns_ns = read_up_to(&c, call.duration_ns);
	call.connect_ns = read_up_to(&c, call.duration_ns);
	call.target = read_string(&c, profile);
	call.route = read_string(&c, profile);
	if (c.problem || call.kind == CALL_KINDS || !profile->requests ||
	    !filter_keeps_request(profile, call.start_ns, call.route))
		return;
	*unnamed = *unnamed ?: NEW(struct requests);
	(*unnamed)->others = profile->requests->others;
	requests_add_call(*unnamed, &call);
}

void call_events_name(struct requests **unnamed, struct profile *profile,
		      uint32_t (*name)(void *context, uint32_t stack), void *context)
{
	if (!*unnamed)
		return;
	VEC_EACH (sum, &(*unnamed)->calls) {
		sum->stack = sum->stack ? name(context, sum->stack) : STACK_EMPTY;
		call_sum_merge(requests_call_sum(profile->requests, sum), sum);
	}
	requests_destroy(MOVE(*unnamed));
}
