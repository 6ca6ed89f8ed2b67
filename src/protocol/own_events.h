/*
 * own_events.h: the Sideflame provider, through which our recordings say what the runtime's events
 * cannot. docs/recordings.md specifies it. Stored files depend on these ids, keys and layouts: add
 * events, keys and trailing fields, and change none.
 */
#pragma once

#include "base/cursor.h"
#include "base/slice.h"
#include "model/event.h"
#include "model/frame.h"
#include "model/profile.h"

struct counter_reading;
struct metric_reading;

#define OWN_PROVIDER "Sideflame"

enum own_event {
	OWN_PROPERTY = 1,
	OWN_THREAD_NAME,
	OWN_THREAD_CPU,
	OWN_LIMITS, /* only from 0.1.0: a struct resource_limits, counted from the start */
	OWN_PROCESS_CPU,
	OWN_FRAME, /* in version 6: what a made-up address stands for */
	OWN_SAMPLE, /* likewise: a sample of any kind, with its weight */
	OWN_LINE, /* where a real address is in the source */
	OWN_RECORD, /* in version 6: a struct record */
	OWN_TYPE_NAME, /* laid out as OWN_THREAD_NAME is, for the address of a .NET type */
	OWN_ALLOCATION, /* likewise: an OWN_SAMPLE of native memory, with the number of its block */
	OWN_FREE, /* that block was freed */
	OWN_METRICS, /* a struct metric_reading */
	OWN_COUNTER, /* a struct counter_reading */
	OWN_WAIT_THREAD, /* in version 6: these four are the parts of a struct wait_snapshot */
	OWN_LOCK_OWNER,
	OWN_AWAITING,
	OWN_WAIT_SNAPSHOT,
	OWN_REQUEST, /* see request_events.h for these three */
	OWN_CALL,
	OWN_REQUEST_RUN,
	OWN_EVENTS,
};

/** A counter whose name is this, a rule and "]" has the readings for which that trigger fired. */
#define OWN_TRIGGER_COUNTER "Trigger["

/* Keys of OWN_PROPERTY. */
#define OWN_KEY_RECORDER "recorder"
#define OWN_KEY_ENGINE "engine"
#define OWN_KEY_COMMAND "command"
#define OWN_KEY_APPLICATION "application" /* ->evidence of struct owners */
#define OWN_KEY_HOST "host"
#define OWN_KEY_RUNTIME "runtime"
#define OWN_KEY_THREAD_CPU "thread-cpu" /* OWN_THREAD_CPU events will follow */
#define OWN_KEY_CUT_SHORT "cut-short"
#define OWN_KEY_CAVEAT "caveat" /* there may be several */
#define OWN_KEY_UNNAMED "unnamed"
#define OWN_KEY_THROTTLED "throttled"
#define OWN_KEY_INTERVAL "interval" /* the nanoseconds between samples that were achieved */
#define OWN_KEY_WAITS "waits" /* the recording has context switches, if any came */
#define OWN_KEY_ENDED \
	"ended" /* how the process did; at first empty, to tell that it is watched \
		 */
#define OWN_KEY_OOM_KILL "oom-kill" /* "yes" or "maybe" */
#define OWN_KEY_STOPPED "stopped"

#define OWN_KEY_RECORDS "records" /* 1 << kind for each kind of record that was asked for */
#define OWN_KEY_ROUTES "routes" /* OWN_REQUEST and OWN_REQUEST_RUN events will follow */
#define OWN_KEY_CALLS "calls" /* OWN_CALL events will, for calls of at least these nanoseconds */
#define OWN_KEY_LOCK_THRESHOLD "lock-threshold"
#define OWN_KEY_ESTIMATE "estimate-" /* and the name of a kind of sample */

/** The thread ended during the window, and took its clock with it. */
#define OWN_CPU_UNKNOWN UINT64_MAX

/** What a thread did in the window that ends at the event's time. */
struct own_thread_cpu {
	uint64_t tid;
	uint64_t idle_before_ns; /* it did not run for this long before the window */
	uint64_t window_ns;
	uint64_t cpu_ns, queued_ns; /* running, and waiting for a processor */
};

/** The schema to declare for @id. */
struct event_schema own_event_schema(enum own_event id);

/** Replace @payload with that of an event. */
void own_event_property(struct buffer *payload, const char *key, const char *value);
void own_event_thread_name(struct buffer *payload, uint64_t tid, const char *name);
void own_event_thread_cpu(struct buffer *payload, const struct own_thread_cpu *cpu);
void own_event_line(struct buffer *payload, uint64_t address, const struct frame_text *frame);
void own_event_process_cpu(struct buffer *payload, uint64_t cpu_ns);
void own_event_metrics(struct buffer *payload, const struct metric_reading *reading);
void own_event_counter(struct buffer *payload, const struct counter_reading *reading);
void own_event_frame(struct buffer *payload, uint64_t address, const struct frame_text *frame);
void own_event_sample(struct buffer *payload, enum sample_kind kind, uint64_t weight,
		      uint64_t start_ns);
void own_event_record(struct buffer *payload, const struct record *record,
		      const struct strtab *strings);

/** Append @text as version 6 has it in payloads: a 16-bit size, then UTF-8. */
void own_event_add_text(struct buffer *payload, const char *text);

/** Read such a string, up to any zero byte in it. */
struct slice own_event_text(struct cursor *c);

/** The same, as a string of @profile. */
uint32_t own_event_string(struct cursor *c, struct profile *profile);

/**
 * Read an OWN_FRAME, whose strings are put in @strings. Returns its address; 0 if it is damaged.
 */
uint64_t own_event_read_frame(struct cursor *c, struct buffer *strings,
			      struct frame_text *frame_out);

/** Likewise an OWN_LINE, which has a frame's ->line, ->file, ->path, ->build_id and ->offset. */
uint64_t own_event_read_line(struct cursor *c, struct buffer *strings,
			     struct frame_text *frame_out);

/** Read an OWN_RECORD, whose strings are put in @profile. Returns false if it is not understood. */
bool own_event_read_record(struct cursor *c, struct profile *profile, struct record *record_out);

/** Add what an OWN_METRICS, an OWN_COUNTER or an OWN_LIMITS holds to @profile. */
void own_event_read_metrics(enum own_event id, struct cursor c, struct profile *profile);

/** Store a property in @profile, if it is one that belongs there. */
void own_property_apply(struct profile *profile, const char *key, const char *value);
