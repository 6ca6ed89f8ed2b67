/*
 * code_feed.h: keep up with where a running CoreCLR has which methods, for samples that are taken
 * by other means. A rundown tells what is there, and load events what comes later.
 */
#pragma once

#include "runtime/dotnet/walker.h"
#include "source/eventpipe/client.h"
#include "source/eventpipe/type_namer.h"

enum feed_state { FEED_CONNECTING, FEED_RUNDOWN, FEED_LIVE, FEED_ENDED };

struct code_feed {
	enum feed_state state;
	struct dotnet_code code;
	uint64_t released_ns; /* when the stream's buffer was last given back */
	char *problem; /* why names are missing, or NULL */

	const char *variant; /* of the runtime, as in struct runtime */
	bool is_momentary; /* set it to end after the rundown: each session takes 100 ms to stop */

	struct endpoint endpoint;
	struct eventpipe_client client;
	struct type_namer *types;
	uint64_t name_bytes;
	uint64_t batch_bytes, busy_ns; /* of this advance; the last time that those were many */
	bool has_loaded; /* the runtime has begun to run code */
};

/** It talks to @target, which must outlive it, only in code_feed_advance(). */
struct code_feed *code_feed_create(const struct target *target,
				   const struct process_access *process,
				   const struct symbol_options *symbols, uint64_t timeout_ns);

/** Accepts NULL. */
void code_feed_destroy(struct code_feed *feed);

/** Append what must be taken at once. A trickle of events waits for the caller's next tick. */
void code_feed_watch(const struct code_feed *feed, poll_list *fds);

/** Take what has arrived. It waits only for the answers that start the sessions. */
void code_feed_advance(struct code_feed *feed);

/** Ask for the last events. Go on advancing until the state is FEED_ENDED. */
void code_feed_stop(struct code_feed *feed);

/** Whether the runtime has unloaded no code at all, and has loaded none of late. */
bool code_feed_is_quiet(const struct code_feed *feed);

/** End a quiet feed at once, without its last events. */
void code_feed_leave(struct code_feed *feed);
