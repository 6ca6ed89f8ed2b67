/*
 * waits.h: who waits for what at one moment: threads for locks, and async methods or virtual
 * threads for whatever they await. Strings and stacks are the profile's.
 */
#pragma once

#include "base/idmap.h"

/* Recordings store these numbers, and those of enum wait_flag. */
enum wait_part { WAITS_LOCKS, WAITS_AWAITS, WAITS_FINALIZER, WAIT_PARTS };

enum wait_flag {
	WAIT_TIMED = 1 << 0, /* it will give up on its lock, so it is in no deadlock */
	WAIT_FINALIZER = 1 << 1, /* the finalizer thread, asleep inside a finalizer */
	WAIT_RUNNING = 1 << 2, /* it ran meanwhile, so it is in no deadlock, and has no stack */
	WAIT_OWNER_INFERRED =
		1 << 3, /* only the stacks tell who owns its lock: no deadlock either */
};

/**
 * A thread that waits for a lock, or owns one that another waits for, or is a blocked finalizer.
 */
struct wait_thread {
	uint64_t tid; /* as the process knows it */
	uint32_t name, stack;
	uint64_t lock; /* that it waits for, unique in the snapshot; or 0 */
	uint32_t lock_name; /* "Shop.Stock.Gate (Monitor)" */
	uint32_t flags;
	uint64_t switches; /* its context switches so far, or 0: if equal in two snapshots, it never
			      ran */
	uint32_t deadlock; /* the number, from 1, of the cycle that it is part of; or 0 */
};

/** A lock that is held for reading has several. One whose owner is unknown has none. */
struct lock_owner {
	uint64_t lock, tid;
};

/** Chains of pending async methods, or unmounted virtual threads, that have the same stack. */
struct await_group {
	uint32_t stack; /* its leaf is the innermost method, at the line of its await */
	uint32_t awaited; /* "Task.Delay", "SemaphoreSlim"; 0 if unknown */
	uint64_t count;
	uint64_t lasting; /* at least so many were in the very same await in the snapshot before */
};

struct wait_snapshot {
	uint64_t time_ns; /* from the recording's start */
	uint64_t pause_ns; /* for which the process was stopped */
	unsigned parts; /* 1 << part for each that was read */
	uint32_t gaps[WAIT_PARTS]; /* a clause on why a part was not read, or not all of it; or 0 */
	uint64_t finalizer_queue; /* objects that wait for a blocked finalizer; 0 if unknown */
	bool has_virtual_threads; /* they are what ->awaiting counts */
	uint32_t deadlocks; /* how many */

	VEC(struct wait_thread) threads;
	VEC(struct lock_owner) owners;
	VEC(struct await_group) awaiting;
};

/** In order of time. One may have only some of the parts. */
typedef VEC(struct wait_snapshot) wait_snapshots;

void wait_snapshot_deinit(struct wait_snapshot *snapshot);
void wait_snapshots_deinit(wait_snapshots *snapshots);

static inline bool wait_snapshot_has(const struct wait_snapshot *snapshot, enum wait_part part)
{
	return snapshot->parts & 1U << part;
}

/** The first or the last one in which @part was read; or NULL. */
const struct wait_snapshot *waits_first(const wait_snapshots *snapshots, enum wait_part part);
const struct wait_snapshot *waits_last(const wait_snapshots *snapshots, enum wait_part part);

/** Why @part is missing or incomplete, by the last snapshot that says; or 0. */
uint32_t waits_gap(const wait_snapshots *snapshots, enum wait_part part);

/**
 * Call this once a snapshot is filled. It sorts ->threads by id, ->owners by lock and ->awaiting
 * by falling count, and finds the deadlocks. The functions below need that.
 */
void wait_snapshot_finish(struct wait_snapshot *snapshot);

/** NULL if @tid is not among ->threads. */
const struct wait_thread *wait_snapshot_thread(const struct wait_snapshot *snapshot, uint64_t tid);

/** The owners of @lock follow one another. Returns the first. */
const struct lock_owner *wait_snapshot_owners(const struct wait_snapshot *snapshot, uint64_t lock,
					      size_t *count_out);

/** How often a thread was seen to wait for a lock at one stack, while its owner was at another. */
struct lock_holding {
	uint32_t waiter_stack, owner_stack; /* either may be empty */
	uint32_t lock_name, owner_name;
	bool is_owner_running, is_owner_inferred;
	uint64_t waiter_tid, owner_tid; /* as last seen */
	uint64_t count;
};

/** What many snapshots saw, added up. All zeroes is none. */
struct lock_holdings {
	VEC(struct lock_holding) list;
	struct idmap keys;
};

void lock_holdings_deinit(struct lock_holdings *holdings);

/** Add ->count to that of the equal holding. */
void lock_holdings_add(struct lock_holdings *holdings, struct lock_holding holding);

/** Add each wait of the finished @snapshot whose lock has a known owner. */
void lock_holdings_add_snapshot(struct lock_holdings *holdings,
				const struct wait_snapshot *snapshot);
