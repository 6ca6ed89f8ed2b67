/*
 * locks.h: which lock each thread of a CoreCLR waits for, and which threads own it.
 *
 * The process is not stopped, so what is read of a thread holds only if that slept meanwhile.
 */
#pragma once

#include "runtime/clr/statics.h"
#include "runtime/clr/types.h"

enum clr_lock_kind { CLR_MONITOR, CLR_LOCK, CLR_READ_LOCK, CLR_WRITE_LOCK, CLR_UPGRADE_LOCK };

/** Thread ids are those that the process sees. */
struct clr_lock_wait {
	uint64_t tid;
	enum clr_lock_kind kind;
	uint64_t object; /* the lock, or the object whose monitor it is */
	uint64_t inner_lock; /* the Lock that is waited for, if it is one */
	bool is_timed;
	size_t first_owner, owner_count; /* in ->owners */
};

struct clr_lock_waits {
	VEC(struct clr_lock_wait) list;
	VEC(uint64_t) owners;
};

void clr_lock_waits_deinit(struct clr_lock_waits *waits);

/**
 * The runtime keeps no note of a wait for a ReaderWriterLockSlim. It is found by words on the stack
 * that may be stale, so it counts only if the thread is in such a @method. Nor is
 * ->is_timed known.
 */
bool clr_lock_is_reader_writer_method(const char *method);

static inline bool clr_lock_is_reader_writer(enum clr_lock_kind kind)
{
	return kind >= CLR_READ_LOCK;
}

/** Set the first two members; the rest is zeroes. */
struct clr_locks {
	struct coreclr *clr;
	const struct mappings *mappings;

	uint64_t core_module, reader_writer_type;
	uint32_t lock_owner; /* the offset in a Lock */
	struct idmap other_types;
	struct coreclr_statics statics, reader_statics;
	bool has_statics;
};

void clr_locks_deinit(struct clr_locks *locks);

/** Replace @waits. Without @with_reader_writer it reads only a few words of each thread. */
void clr_locks_read(struct clr_locks *locks, bool with_reader_writer, struct clr_lock_waits *waits);

/** Append "Shop.Stock.Gate (Monitor)": the static field that holds the lock, or else its type. */
void clr_locks_name(struct clr_locks *locks, const struct clr_lock_wait *wait, struct buffer *out);
