/* engine.h: the ways of getting data out of a live process, and what they all deliver. */
#pragma once

#include "model/series.h"
#include "protocol/dotnet/endpoint.h"
#include "runtime/discover.h"
#include "symbols/options.h"
#include "target/diagnosis.h"
#include "target/launch.h"

struct feed;
struct read_format;
struct segments;

/** What is to be recorded. At first, one of the first three is set. Start from SUBJECT_INIT. */
struct subject {
	const struct process *process;
	char **command;
	const char *port; /* a .NET diagnostic port */

	/* An engine fills these, and they outlast its recording. */
	struct launch launch;
	struct target *found; /* the runtime's process in the command or at the port; or NULL */
	struct process launched; /* the same, for an engine that attaches after the launch */
	struct endpoint endpoint; /* any runtime that calls at its listener must be answered */
};

#define SUBJECT_INIT ((struct subject){ .endpoint = ENDPOINT_INIT })

/** NULL if no process is known, or not yet. */
static inline const struct target *subject_target(const struct subject *subject)
{
	return subject->process ? subject->process->target : subject->found;
}

/**
 * Launch the command, and wait until it or a descendant runs a runtime that is @wanted, which
 * messages call @what. That becomes ->process: any engine can then attach to it.
 */
MUST_CHECK struct error *subject_launch(struct subject *subject,
					bool (*wanted)(const struct runtime *), const char *what,
					uint64_t timeout_ns);

/** The same for any managed runtime, unless the subject has its process already. */
MUST_CHECK struct error *subject_launch_managed(struct subject *subject, uint64_t timeout_ns);

/** What to record for how long, and where it goes. An interrupt ends a recording too. */
struct recording {
	bool is_profile; /* samples of ->kind are wanted; else the events in the engine's options */
	enum sample_kind kind; /* the timed one, if there is one; a perf event is the only one */
	unsigned kinds; /* 1 << kind for any others that are recorded with it */
	bool wants_summary_events; /* GCs, lock waits and exceptions are recorded too */
	bool wants_requests; /* routes and outgoing calls too, beside any profile */
	bool wants_waits; /* snapshots of who waits for what, at the start and at the end */
	bool wants_gc_pauses; /* if they are cheap to record */
	uint64_t interval_ns; /* between samples; 0 for the engine's default */
	bool with_arguments; /* the target's arguments, environment and properties may be kept */
	const struct symbol_options *symbols;
	const char *format; /* the name of the only format that the trace may have; or NULL */

	uint64_t duration_ns; /* 0 for no limit */
	uint64_t max_size; /* of the trace, in bytes; 0 for no limit */
	uint64_t timeout_ns; /* for each step of talking to the target */
	const struct segments *segments; /* NULL for one trace */
	bool stops_on_enter;
	bool shows_live; /* its events are shown as they come */
	bool is_snapshot; /* of a wall-clock profile, only one stack for each thread is wanted */

	/** Takes the next bytes of the trace. The first call tells that recording has begun. */
	struct error *(*write)(void *context, const void *data, size_t size);
	void (*notice)(void *context, bool is_warning, const char *text);
	void (*progress)(void *context, const char *text);
	void *context;
};

/**
 * Ask for a profile of @kinds, which has 1 << kind for each. Several bring the summary events too.
 */
void recording_set_kinds(struct recording *recording, unsigned kinds);

static inline bool recording_wants(const struct recording *recording, enum sample_kind kind)
{
	return recording->is_profile && (recording->kind == kind || recording->kinds & 1U << kind);
}

/** Whether it wants requests, or samples that no timer takes, and so the runtime's own events. */
bool recording_wants_events(const struct recording *recording);

/** Whether an engine that samples stacks can record all that @recording wants of @subject. */
bool recording_suits_sampling(const struct recording *recording, const struct subject *subject);

PRINTF_LIKE(3, 4)
void recording_notice(const struct recording *recording, bool is_warning, const char *format, ...);

/** Say which process is being recorded. */
void recording_note_attached(const struct recording *recording, const struct process *process);

/** What an engine is opened with. It outlives the feed. */
struct request {
	const struct engine *engine;
	struct subject *subject;
	const struct recording *recording;
	void *options; /* the engine's own struct; NULL for its defaults */
	struct diagnosis *diagnosis; /* why it failed, if it knows more than ->diagnose */
};

enum engine_fit {
	ENGINE_UNFIT, /* it does not do that, or not for such a process */
	ENGINE_ON_REQUEST, /* only --engine chooses it */
	ENGINE_FIT,
};

struct engine {
	const char *name;
	const char *summary; /* what it gives when it works */
	const struct read_format *format; /* of the bytes that it writes; NULL if it writes none */
	bool needs_options; /* it has no defaults */
	bool loads_agent; /* --no-agent rules it out, and it serves one recording at a time */
	bool counts_perf_events; /* such as page faults and cycles */
	bool sees_awaits;
	bool sees_kernel; /* its stacks may need the kernel's symbols */
	bool sees_only_managed, sees_only_sleepers;
	bool samples_in_bursts; /* it costs too much to run all the time, and has no interval */

	/** Whether it is meant for the job. For doctor, @recording is NULL: any job will do. */
	enum engine_fit (*fit)(const struct subject *subject, const struct recording *recording);

	/**
	 * Find out whether it can record @process; if not, fill @diagnosis. It may talk to the
	 * process, harmlessly, waiting @timeout_ns for each answer.
	 */
	void (*diagnose)(const struct process *process, uint64_t timeout_ns,
			 struct diagnosis *diagnosis);

	/** A check as in diagnosis.h, made before anything is asked of @target. May be NULL. */
	bool (*diagnose_cost)(struct diagnosis *diagnosis, const struct target *target);

	/**
	 * Begin to record; see feed.h. It sets *@feed_out as soon as there is anything to release,
	 * even if it then fails. An engine that is done at once leaves it NULL.
	 */
	struct error *(*open)(const struct request *request, struct feed **feed_out);
};

extern const struct engine procmem_engine, perf_engine, agent_engine, jfr_engine, eventpipe_engine,
	lttng_engine;

/**
 * It takes no samples and costs the target nothing, so no table lists it and nothing is checked.
 */
extern const struct engine metrics_engine;

/** These take only snapshots. */
extern const struct engine jcmd_engine, proc_engine;
