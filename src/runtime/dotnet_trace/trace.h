/* trace.h: understand the events of one .NET process, and make a profile of them. */
#pragma once

#include "base/error.h"
#include "model/event.h"
#include "model/profile.h"
#include "runtime/dotnet/events.h"

struct dotnet_trace;

/** @profile is filled until dotnet_trace_finish(). @interval_ns is the sampler's setting. */
struct dotnet_trace *dotnet_trace_create(struct profile *profile, uint64_t interval_ns);

/** Accepts NULL. */
void dotnet_trace_destroy(struct dotnet_trace *trace);

/** Whether samples or events need their stacks. */
bool dotnet_trace_wants_stacks(const struct dotnet_trace *trace);

/** A handle for the @size bytes of a stack, leaf first. The empty stack's is 0. */
uint32_t dotnet_trace_stack(struct dotnet_trace *trace, const void *addresses, size_t size);

/** For an event_sink's ->name_stack: the profile's stack for @handle, by the names so far. */
uint32_t dotnet_trace_name_stack(void *trace, uint32_t handle, uint64_t time_ns);

/** An event of role DOTNET_SAMPLE. */
struct dotnet_sample {
	uint64_t time_ns, tid;
	uint32_t stack; /* a handle */
	uint8_t type; /* the first byte of its payload */
	bool after_loss; /* the sampler's events before it were lost */
};

void dotnet_trace_samples(struct dotnet_trace *trace, const struct dotnet_sample *samples,
			  size_t count);

/** Whether an event with @role is an allocation, a wait or an exception for a wanted series. */
bool dotnet_trace_wants_occurrence(const struct dotnet_trace *trace, uint32_t role);

/** Take such an event as a sample at the stack with @handle. It is for dotnet_trace_event() too. */
void dotnet_trace_occurrence(struct dotnet_trace *trace, const struct event *event,
			     uint32_t handle);

/** Take an event of any role but DOTNET_SAMPLE. */
void dotnet_trace_event(struct dotnet_trace *trace, const struct event *event);

/** Events need not come in order of time, but none before @time_ns is still to come. */
void dotnet_trace_settle(struct dotnet_trace *trace, uint64_t time_ns);

/** Fails if the trace has outgrown a stated limit. */
MUST_CHECK struct error *dotnet_trace_check_limits(const struct dotnet_trace *trace);

/** After the last event, name NativeAOT's frames. Fails if --symbols gives another program. */
MUST_CHECK struct error *dotnet_trace_use_symbols(struct dotnet_trace *trace);

void dotnet_trace_finish(struct dotnet_trace *trace);

/** See ->publish of struct reader. */
void dotnet_trace_publish(struct dotnet_trace *trace);
