/*
 * request_events.h: the Sideflame provider's events for requests and calls; see model/requests.h.
 */
#pragma once

#include "model/requests.h"
#include "protocol/own_events.h"

/** OWN_REQUEST */
struct request_event {
	uint64_t id, start_ns, duration_ns, status;
	enum outcome outcome;
	struct request_times times; /* without the CPU time */
	const char *route, *longest_call; /* the latter may be NULL */
};

/** OWN_REQUEST_RUN: a thread worked for a request. */
struct run_event {
	uint64_t id, start_ns, duration_ns, tid;
	const char *route;
};

/** OWN_CALL, whose stack is that of its start. */
struct call_event {
	uint64_t start_ns, duration_ns;
	enum call_kind kind;
	enum outcome outcome;
	uint64_t pool_wait_ns, dns_ns, connect_ns;
	const char *target, *route;
};

/** Replace @payload with that of an event, in a recording that began at @origin_ns. */
void request_event_write(struct buffer *payload, const struct request_event *event,
			 uint64_t origin_ns);
void run_event_write(struct buffer *payload, const struct run_event *event, uint64_t origin_ns);
void call_event_write(struct buffer *payload, const struct call_event *event, uint64_t origin_ns);

/** Add an OWN_REQUEST or an OWN_REQUEST_RUN to @profile, if it wants them. */
void request_event_read(struct cursor c, struct profile *profile);
void run_event_read(struct cursor c, struct profile *profile);

/** Add an OWN_CALL to *@unnamed, which is made if need be. @stack is in the reader's own ids. */
void call_event_read(struct cursor c, struct profile *profile, uint32_t stack,
		     struct requests **unnamed);

/** Move the calls of *@unnamed to @profile. @name gives its stack for one of the reader's. */
void call_events_name(struct requests **unnamed, struct profile *profile,
		      uint32_t (*name)(void *context, uint32_t stack), void *context);
