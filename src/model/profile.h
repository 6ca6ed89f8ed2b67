/* profile.h: what every reader fills and every writer and report reads. */
#pragma once

#include "base/buffer.h"
#include "base/strtab.h"
#include "model/event_sink.h"
#include "model/frame.h"
#include "model/info.h"
#include "model/owner.h"
#include "model/records.h"
#include "model/series.h"
#include "model/stacks.h"
#include "model/waits.h"

struct filter;
struct metrics;
struct overlap;
struct requests;
/** Longer names are cut. */
#define PROFILE_MAX_NAME (32 * KIB)

struct symbol_options;

/** A frame_text, with strings of the profile. */
struct frame {
	uint32_t name, module;
	enum frame_kind kind;
	uint32_t file, line;
	uint32_t path, build_id;
	uint32_t box; /* the first frame of the same function, which stands for all: see boxes.h */
	uint64_t offset;
};

/** If @frame stands for a run of unnamed frames, those as a stack; else STACK_EMPTY. */
static inline uint32_t frame_folded_run(const struct frame *frame)
{
	return frame->kind == FRAME_NATIVE ? (uint32_t)frame->offset : STACK_EMPTY;
}

struct thread {
	uint64_t tid;
	uint32_t name;
};

struct profile {
	bool raw; /* no renaming, folding or repair, and one weight for all samples */
	bool drops_addresses; /* folded frames keep no run, so that ->stacks may be emptied */
	bool wants_leaks; /* of native memory, only what was not freed; then ->own_kind says so */
	bool wants_totals; /* only ->info is read, and its counts must be exact, though that takes
			      stacks */
	const struct symbol_options *symbols; /* for readers; may be NULL */
	const char *sample_index; /* the column of a pprof file to read; NULL: all that are known */
	uint64_t file_size; /* of the input as stored, or as far as a pipe is read; 0 if live */
	struct filter *filter; /* owned; NULL if everything is kept: see filter.h */
	void (*destroy_filter)(struct filter *filter);
	struct overlap *overlap; /* borrowed; NULL unless it is one of several inputs */
	struct trace_info info;
	struct series series[SAMPLE_KINDS];
	struct records *records; /* NULL unless DETAIL_RECORDS is wanted */
	struct metrics *metrics; /* never NULL: see metrics.h */
	struct requests *requests; /* likewise, and unless the trace tells of requests or calls */
	wait_snapshots waits;
	struct lock_holdings holdings;
	struct event_sink *events; /* borrowed; NULL unless every event is wanted */
	struct strtab strings; /* clean text: see text_clean() */
	struct stacks stacks;
	VEC(struct frame) frames;
	VEC(struct thread) threads;
	struct owners owners;
	id_list boxes;
	struct idmap frame_index, thread_index, box_index;
	struct buffer scratch;
};

/** An empty profile that wants no samples: reading into it yields only ->info. */
struct profile *profile_create(void);
void profile_destroy(struct profile *profile);

static inline void profile_drop(struct profile **profile)
{
	profile_destroy(*profile);
}

/**
 * What to keep of samples beyond their sum for each stack; each costs memory or a temporary file.
 */
enum sample_detail {
	DETAIL_THREADS = 1 << 0,
	DETAIL_TIMELINE = 1 << 1,
	DETAIL_RECORDS = 1 << 2, /* of the whole profile: collections, compilations and so on */
};

/** Ask readers for samples of @kind. @details are bits of enum sample_detail. */
void profile_want(struct profile *profile, enum sample_kind kind, unsigned details);

/**
 * Fail if a tree of stacks with @nodes nodes is past the limit. Memory and time follow that number,
 * so a small file is allowed fewer than a large one.
 */
MUST_CHECK struct error *profile_check_stack_nodes(const struct profile *profile, size_t nodes);

/** Its ->requests, made if need be; NULL unless it has ->records. */
struct requests *profile_requests(struct profile *profile);

/** The id of @text, cleaned. */
uint32_t profile_string(struct profile *profile, const char *text);

/** A clean copy of @text that lasts as long as @profile; NULL for NULL. */
const char *profile_keep(struct profile *profile, const char *text);

/** The series for what a file measures, if the table of kinds has no row for it. */
struct series *profile_own_series(struct profile *profile, const char *name, enum weight_unit unit);

uint32_t profile_frame(struct profile *profile, const char *name, const char *module,
		       enum frame_kind kind);

/** profile_frame() with all that is known. It takes the raw name if ->raw is set. */
uint32_t profile_add_frame(struct profile *profile, const struct frame_text *text);

/**
 * The same for a @frame whose strings are the profile's. If its function is new, it shares the box
 * of the frame @namesake, unless that is IDMAP_NONE.
 */
uint32_t profile_intern_frame(struct profile *profile, struct frame frame, uint32_t namesake);

/** Where threads of several processes meet, one id may have several names: each is a thread. */
uint32_t profile_named_thread(struct profile *profile, struct thread wanted);

static inline uint32_t profile_thread(struct profile *profile, uint64_t tid)
{
	struct thread *thread = IDMAP_ITEM(&profile->thread_index, &profile->threads, tid);

	thread->tid = tid;
	return (uint32_t)(thread - profile->threads.items);
}

static inline const char *profile_frame_name(const struct profile *profile, uint32_t frame)
{
	return strtab_get(&profile->strings, profile->frames.items[frame].name);
}

static inline const char *profile_frame_module(const struct profile *profile, uint32_t frame)
{
	return strtab_get(&profile->strings, profile->frames.items[frame].module);
}

/** "Thread 17 (.NET TP Worker)". It lasts until the next call on @profile. */
const char *profile_thread_label(struct profile *profile, uint32_t thread);

/**
 * Put each added-up sample of @series under a frame that names its thread. Needs DETAIL_THREADS.
 */
MUST_CHECK struct error *profile_split_by_thread(struct profile *profile, struct series *series);
