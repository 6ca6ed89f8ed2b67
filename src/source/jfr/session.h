/*
 * session.h: our recordings in one JVM, and their files in its temporary folder.
 *
 * A recording's end cannot be moved once it has begun, and its data comes only when it stops. So a
 * session is a relay of short recordings, of which each starts just before the last one stops.
 * Each ends by itself; and if we die or stall, a guard process ends it at once.
 */
#pragma once

#include "source/jfr/guard.h"
#include "target/target.h"

#define JFR_SLOTS 2

struct jfr_session {
	const struct target *target;
	uint64_t timeout_ns;
	int folder;
	char *name; /* of the session; its recordings and files are named after it */
	char *settings; /* as JFR.start takes them */
	int dumps[JFR_SLOTS]; /* where each recording will be written; -1 if the slot is free */
	bool may_run[JFR_SLOTS];
	struct jfr_guard guard;
	struct buffer reply;
};

#define JFR_SESSION_INIT ((struct jfr_session){ .folder = -1, .dumps = { -1, -1 } })

/** Set the first two members first. The guard keeps ballast in @disk, and watches @client too. */
MUST_CHECK struct error *jfr_session_open(struct jfr_session *session, int disk, pid_t client);

/** Later recordings get the settings in @text, on top of the JVM's @built_in ones unless NULL. */
MUST_CHECK struct error *jfr_session_configure(struct jfr_session *session, const char *built_in,
					       const char *text);

/** Whatever may still run is left to the guard, which is not waited for. */
void jfr_session_deinit(struct jfr_session *session);

/**
 * Start a recording that ends by itself after @lease_ns, and keeps at most about @max_size bytes.
 */
MUST_CHECK struct error *jfr_session_start(struct jfr_session *session, size_t slot,
					   uint64_t lease_ns, uint64_t max_size,
					   uint64_t timeout_ns);

/** Afterwards the recording is in its dump. */
MUST_CHECK struct error *jfr_session_stop(struct jfr_session *session, size_t slot);

/** Remove the settings and the dumps. */
void jfr_session_remove_files(struct jfr_session *session);

/** Remove the dump. */
void jfr_session_free_slot(struct jfr_session *session, size_t slot);
