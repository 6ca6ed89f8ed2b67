/*
 * sampler.h: from the captures of an engine to a recording.
 *
 * Events are given in order of time. Each waits in a queue until the runtimes have told of the code
 * that it may point to; then its stack is walked, named and written.
 */
#pragma once

#include "source/sampling/companion.h"
#include "source/sampling/gaps.h"
#include "source/sampling/thread_table.h"
#include "source/sampling/wait_looks.h"

/** How well the copies of one source of captures fit the stacks. */
struct copy_stats {
	uint64_t count, too_short;
	uint64_t copied, most_needed; /* bytes in all, and of the deepest stack */
};

struct sampler {
	const struct recording *recording;
	struct frame_table table;
	struct code_library library;
	struct thread_table thread_table;
	struct sample_file file;
	struct gaps gaps;
	struct companions companions;
	struct wait_looks *looks; /* may be NULL */
	struct copy_stats running, waiting;

	bool has_kernel_frames;
	bool lacks_kernel; /* time in the kernel is not sampled */

	/* For an engine that is not told of mappings: look for new ones, as of @time_ns. */
	bool (*find_new_code)(void *context, const struct code_space *space, uint64_t time_ns);
	void *context;

	struct pending_event *first, **last;
	size_t queued_bytes;
	bool knows_runtime;
	struct v6_header header;
	const char *engine;
	uint64_t written_ns, review_due_ns, missed_due_ns;
	uint64_t changes, changed_ns; /* a count of threads and frames, and when it last moved */
	uint64_t cut_ns; /* see segments.h */
	struct buffer scratch;
};

/** @home must outlive the sampler; see struct code_library. */
void sampler_init(struct sampler *sampler, const struct recording *recording,
		  const struct target *home);
void sampler_deinit(struct sampler *sampler);

/** Add a process that is running, with its threads, and wait for its runtime's names. */
struct sampled_process *sampler_adopt(struct sampler *sampler, const struct process *process);

/** Start the recording's file. Nothing below may come before this. */
void sampler_begin(struct sampler *sampler, const struct v6_header *header, const char *engine);

/** @thread was running at @capture, which is copied. */
void sampler_ran(struct sampler *sampler, struct sampled_thread *thread,
		 const struct capture *capture);

/** The same for several @intervals or perf events, in which it also waited @queued_ns for a
 * processor. */
void sampler_ran_for(struct sampler *sampler, struct sampled_thread *thread,
		     const struct capture *capture, uint64_t intervals, uint64_t queued_ns);

/** It allocated native memory that stands for @bytes. See sample_file_allocation(). */
void sampler_allocated(struct sampler *sampler, struct sampled_thread *thread,
		       const struct capture *capture, uint64_t bytes, uint32_t block);
void sampler_freed(struct sampler *sampler, struct sampled_thread *thread, uint64_t time_ns,
		   uint32_t block);

/** For an engine that sees no switches: it has waited @wait_ns where it last was about to. */
void sampler_waited(struct sampler *sampler, struct sampled_thread *thread, uint64_t time_ns,
		    uint64_t wait_ns);

/** It is about to wait at @capture. */
void sampler_will_wait(struct sampler *sampler, struct sampled_thread *thread,
		       const struct capture *capture);

/** It left its processor, or got one. */
void sampler_switched(struct sampler *sampler, struct sampled_thread *thread, uint64_t time_ns,
		      bool is_out);

/** Add the threads that were born unseen, as while the runtime was asked for names. */
void sampler_adopt_threads(struct sampler *sampler);

/** Take the threads that are asleep now as waiting since @time_ns. */
void sampler_find_sleepers(struct sampler *sampler, uint64_t time_ns);

/** Append what the sampler waits for. Returns the time by which it wants to advance anyway. */
uint64_t sampler_watch(struct sampler *sampler, poll_list *fds);

/** All events up to @now_ns have been given: write what is ready. */
MUST_CHECK struct error *sampler_advance(struct sampler *sampler, uint64_t now_ns);

/** Write all the rest, as of @end_ns. The file may still be added to. */
void sampler_settle(struct sampler *sampler, uint64_t end_ns);
MUST_CHECK struct error *sampler_finish(struct sampler *sampler);
