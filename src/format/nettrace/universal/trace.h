/*
 * trace.h: make a profile of the Universal providers' events, in which `dotnet-trace collect-linux`
 * stores what the kernel sampled. They are specified in microsoft/perfview,
 * src/TraceEvent/EventPipe/UniversalProviders.md, and written by microsoft/one-collect.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "model/event.h"
#include "model/profile.h"

#define UNIVERSAL_EVENTS_PROVIDER "Universal.Events"
#define UNIVERSAL_SYSTEM_PROVIDER "Universal.System"

/** Values of event_schema's ->role, above those of enum dotnet_role. */
enum universal_role {
	UNIVERSAL_CPU = 0x100,
	UNIVERSAL_SWITCH,
	UNIVERSAL_OWN_SAMPLE, /* those with OWN are of the Sideflame provider */
	UNIVERSAL_PROCESS,
	UNIVERSAL_MAPPING,
	UNIVERSAL_SYMBOL,
	UNIVERSAL_OWN_FRAME,
	UNIVERSAL_OWN_FREE,
	UNIVERSAL_OWN_WAIT, /* any part of a snapshot of waits */
};

static inline bool universal_role_is_sample(uint32_t role)
{
	return role >= UNIVERSAL_CPU && role <= UNIVERSAL_OWN_SAMPLE;
}

/** If @schema is of a Universal provider, set its role and correct its fields. */
void universal_describe(struct event_schema *schema, struct arena *arena);

struct universal_trace;

/** @interval_ns is the sampler's setting, or 0 if the trace does not say. */
struct universal_trace *universal_trace_create(struct profile *profile, uint64_t interval_ns,
					       uint64_t ticks_per_second);

/** Accepts NULL. */
void universal_trace_destroy(struct universal_trace *trace);

/** Whether an event with @role is a sample, or one of .NET's that a wanted series takes for one. */
bool universal_trace_wants_sample(const struct universal_trace *trace, uint32_t role);

/** Take such an event, with @size bytes of stack. */
void universal_trace_sample(struct universal_trace *trace, const struct event *event, uint64_t pid,
			    const void *addresses, size_t size);

/** A handle for the @size bytes of the stack of @event, which has its pid. */
uint32_t universal_trace_stack(struct universal_trace *trace, const struct event *event,
			       const void *addresses, size_t size);

/** For an event_sink's ->name_stack: the profile's stack for @handle. */
uint32_t universal_trace_name_stack(void *trace, uint32_t handle, uint64_t time_ns);

/**
 * Take any other event. Returns whether it is one for a dotnet_trace too, which can know the code
 * and the samples of only one process.
 */
bool universal_trace_event(struct universal_trace *trace, const struct event *event, uint64_t pid);

/** Fails if the trace has outgrown a stated limit. */
MUST_CHECK struct error *universal_trace_check_limits(const struct universal_trace *trace);

/** Call after dotnet_trace_finish(): measured samples take the place of EventPipe's. */
MUST_CHECK struct error *universal_trace_finish(struct universal_trace *trace);

/** Likewise after dotnet_trace_publish(). */
void universal_trace_publish(struct universal_trace *trace);
