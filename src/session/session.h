/* session.h: choose an engine, check that the target can afford it, record, and fall back. */
#pragma once

#include "source/engine.h"

/** The best first. */
extern const struct engine *const engines[];
extern const size_t engine_count;

/** The engine called @name, in any letter case; or NULL, as for NULL and "auto". */
const struct engine *engine_find(const char *name);

/** Fail unless @name is an engine's, "auto" or NULL. */
MUST_CHECK struct error *engine_check_name(const char *name);

/** Options of one engine, in the struct that its header declares. */
struct engine_options {
	const char *engine;
	void *options;
};

/** Start from SESSION_INIT. */
struct session {
	struct subject subject;
	const struct recording *recording;
	const struct engine_options *options; /* ends in a zero entry; may be NULL */

	const struct engine *named; /* the only one to try; or NULL */
	const struct engine *preferred; /* the first to try for a running process; or NULL */
	bool forbids_agent;

	/** If set, it records with ->engine, by calling session_run_engine() once or often. */
	struct error *(*run)(void *context);

	/** ->engine cannot record, for @reason. @next is tried instead, unless it is NULL. */
	void (*refused)(void *context, const struct engine *next, const char *reason);

	const struct engine *engine; /* the one that records, or was tried last; or NULL */
	struct diagnosis diagnosis; /* why it could not */
	bool has_begun; /* the recording's ->write sets this, and there is no fallback afterwards */
	bool has_ended; /* the process has */
};

#define SESSION_INIT ((struct session){ .subject = SUBJECT_INIT })

/** Kills a launched command that still runs. */
void session_deinit(struct session *session);

/**
 * Record with the first engine that can. If none can, the error and ->diagnosis are the last one's.
 * The callbacks get the recording's ->context.
 */
MUST_CHECK struct error *session_record(struct session *session);

/** Make one recording with ->engine, if the target can afford it. */
MUST_CHECK struct error *session_run_engine(struct session *session);

/** Fill @diagnosis if @process cannot afford @engine, or @engine cannot record it. */
void session_diagnose(const struct engine *engine, const struct process *process,
		      uint64_t timeout_ns, struct diagnosis *diagnosis);
