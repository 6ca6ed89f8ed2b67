/* events.h: .NET's providers, and what their events mean to us. */
#pragma once

#include "base/arena.h"
#include "model/event.h"

#define DOTNET_RUNTIME_PROVIDER "Microsoft-Windows-DotNETRuntime"
#define DOTNET_RUNDOWN_PROVIDER "Microsoft-Windows-DotNETRuntimeRundown"
#define DOTNET_SAMPLER_PROVIDER "Microsoft-DotNETCore-SampleProfiler"
#define DOTNET_EVENTPIPE_PROVIDER "Microsoft-DotNETCore-EventPipe"

/* EventPipe walks from the leaf and stops here, so it is the root end that is lost. */
#define EVENTPIPE_MAX_DEPTH 100
#define EVENTPIPE_CUT_LABEL "[stack cut at 100 frames]"

/* Ids in the rundown provider. Each "start" event has the payload of its "end" twin. */
enum dotnet_rundown_event {
	RUNDOWN_METHOD_START = 143,
	RUNDOWN_METHOD_END = 144,
	RUNDOWN_COMPLETE = 146,
	RUNDOWN_MODULE_START = 153,
	RUNDOWN_MODULE_END = 154,
	RUNDOWN_RUNTIME_INFO = 187,
};

/* Ids in the runtime's provider. */
enum dotnet_runtime_event {
	RUNTIME_GC_START = 1,
	RUNTIME_GC_END = 2,
	RUNTIME_RESTART_END = 3,
	RUNTIME_HEAP_STATS = 4,
	RUNTIME_SUSPEND_END = 8,
	RUNTIME_SUSPEND_BEGIN = 9,
	RUNTIME_WORKER_START = 50,
	RUNTIME_POOL_ADJUSTMENT = 55,
	RUNTIME_WORKER_WAIT = 57,
	RUNTIME_METHOD_LOAD = 141,
	RUNTIME_METHOD_LOAD_VERBOSE = 143,
	RUNTIME_JITTING_STARTED = 145,
	RUNTIME_HEAP_HISTORY = 204,
};

/** A flag of a module's events. */
#define DOTNET_MODULE_IS_NATIVE 0x2

/** Flags of a method's events. */
#define DOTNET_METHOD_IS_DYNAMIC 0x1
#define DOTNET_METHOD_IS_COMPILED 0x8
#define DOTNET_METHOD_TIER 0x380
#define DOTNET_TIER_OSR 0x280

/** The values of event_schema's ->role. */
enum dotnet_role {
	DOTNET_IGNORED,
	DOTNET_SAMPLE,
	DOTNET_METHOD_LOADED,
	DOTNET_METHOD_UNLOADED,
	DOTNET_METHOD_PRESENT,
	DOTNET_METHOD_ENTRY, /* a ReadyToRun method is about to run for the first time */
	DOTNET_IL_MAP,
	DOTNET_MODULE,
	DOTNET_RUNDOWN_COMPLETE,
	DOTNET_RUNTIME_INFO,
	DOTNET_PROCESS_INFO,
	DOTNET_GC_START,
	DOTNET_ALLOCATION,
	DOTNET_ALLOCATION_SAMPLED,
	DOTNET_CONTENTION,
	DOTNET_CONTENTION_STOP,
	DOTNET_WAIT_START,
	DOTNET_WAIT_STOP,
	DOTNET_EXCEPTION,
	DOTNET_RECORD, /* of use only for records */
	DOTNET_COUNTER, /* see counter_events.h */
	DOTNET_OWN, /* of the Sideflame provider */
};

/** Whether events of @role describe methods, their IL or modules. */
static inline bool dotnet_role_names_code(uint32_t role)
{
	return role >= DOTNET_METHOD_LOADED && role <= DOTNET_MODULE;
}

/** Set the role of @schema, and fill in the name, label and fields that the runtime leaves out. */
void dotnet_events_describe(struct event_schema *schema, struct arena *arena);

/**
 * If ->label is the LTTng name of one of the runtime's events, as "DotNETRuntime:GCStart_V2" is,
 * set the provider, id and version of @schema, for dotnet_events_describe(), and return true.
 */
bool dotnet_events_identify(struct event_schema *schema);

/** Whether the runtime provider has an event that goes by @name. */
bool dotnet_events_has_runtime_event(const char *name);
