/*
 * companion.h: what a runtime records of itself while it is sampled, merged into the recording:
 * allocations, locks, exceptions and collections.
 */
#pragma once

#include "source/sampling/process.h"
#include "source/sampling/sample_file.h"

struct sampler;

/** One process's. Embed it as the first member. */
struct companion {
	const struct companion_kind *kind;
	struct sampler *sampler;
	struct sampled_process *process; /* NULL once it has ended */
	uint64_t pid; /* in its own namespace */
	enum feed_state state;

	struct idmap tids; /* as the process knows them */
	VEC(struct file_thread) threads;
};

struct companion_kind {
	const char *source; /* for people */
	bool is_prompt; /* its events come soon enough to be put in order with the samples */

	/** Take what has arrived, and set ->state. */
	void (*advance)(struct companion *self);

	/** Write what happened up to @time_ns; what happened after @end_ns is dropped. */
	void (*write)(struct companion *self, uint64_t time_ns, uint64_t end_ns);
	void (*watch)(const struct companion *self, poll_list *fds);
	void (*stop)(struct companion *self);
	void (*destroy)(struct companion *self);

	/**
	 * Ask for what happened up to @cut_ns. Returns whether that has been written. May be NULL.
	 */
	bool (*catch_up)(struct companion *self, uint64_t cut_ns);

	/** The file has been begun anew, and knows nothing that it was told. May be NULL. */
	void (*forget_file)(struct companion *self);
};

struct companion *companion_create_dotnet(struct sampler *sampler, struct sampled_process *process);
struct companion *companion_create_jvm(struct sampler *sampler, struct sampled_process *process);

/** The thread @tid of the companion's process, declared in the file. @name may be NULL. */
const struct file_thread *companion_thread(struct companion *companion, uint64_t tid,
					   const char *name);

/** Tell the user and the recording of @text. */
void companion_caveat(struct companion *companion, const char *text);

/** Tell them that its events are missing, or some of them. */
void companion_complain(struct companion *companion, const char *problem);

/** All zeroes is none. */
struct companions {
	VEC(struct companion *) list;
	uint64_t end_ns; /* of the recording, once that is known */
};

void companions_deinit(struct companions *all);

/** Take up with new runtimes, and take what has arrived. Returns the state furthest behind. */
enum feed_state companions_advance(struct sampler *sampler);

/** Whether samples should wait a little for events. */
bool companions_are_prompt(const struct companions *all);

/** Append what they wait for. Returns whether one has yet to connect. */
bool companions_watch(const struct companions *all, poll_list *fds);
void companions_write(struct companions *all, uint64_t time_ns);

/** Whether the file can end at @cut_ns: their events up to then are in it, or are overdue. */
bool companions_catch_up(struct companions *all, uint64_t cut_ns);
void companions_forget_file(struct companions *all);

/** Ask for the last events. Go on advancing until the state is FEED_ENDED. */
void companions_stop(struct companions *all);

/** @process is about to be destroyed: write all that it has sent. */
void companions_leave(struct companions *all, const struct sampled_process *process);
