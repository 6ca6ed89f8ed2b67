#include "format/thread_dump/locks.h"

#include "base/text.h"
#include "runtime/hotspot/java_name.h"
#include "runtime/purposes.h"

#define LOCKS "java.util.concurrent.locks."

/* Each takes a pass over all threads. */
#define MAX_SEARCHES 256
#define MAX_DEADLOCK_SEARCHES 4096

struct search {
	const struct dumped_locks *dump;
	struct profile *profile;
	struct wait_snapshot *snapshot;
	struct idmap listed, locks;
	VEC(uint32_t) lock_flags;
	size_t searches;
};

/* A thread that is parked on anything else is idle, or waits for what has no owner. */
static bool waits_for_lock(const struct dumped_thread *thread)
{
	return thread->lock && (slice_is(thread->state, "BLOCKED") ||
				slice_starts(thread->lock_class, LOCKS "Reentrant") ||
				slice_starts(thread->lock_class, LOCKS "StampedLock"));
}

static struct wait_thread *list_thread(struct search *s, const struct dumped_thread *dumped)
{
	const struct thread *who = &s->profile->threads.items[dumped->thread];
	struct wait_thread *thread = IDMAP_ITEM(&s->listed, &s->snapshot->threads, who->tid);

	thread->tid = who->tid;
	thread->name = who->name;
	thread->stack = dumped->stack;
	return thread;
}

static uint32_t function_at(const struct profile *profile, uint32_t stack)
{
	return profile->frames.items[stacks_frame(&profile->stacks, stack)].box;
}

static bool has_frame(const struct profile *profile, uint32_t stack, uint32_t function)
{
	for (; stack; stack = stacks_parent(&profile->stacks, stack))
		if (function_at(profile, stack) == function)
			return true;
	return false;
}

static const struct dumped_thread *find_named(const struct search *s, struct slice name)
{
	const struct dumped_thread *found = NULL;
	size_t count = 0;

	VEC_EACH (thread, &s->dump->threads) {
		if (thread->name.text == name.text)
			return thread;
		if (waits_for_lock(thread) && thread->name.size == name.size &&
		    !memcmp(thread->name.text, name.text, name.size)) {
			found = thread;
			count++;
		}
	}
	return count == 1 ? found : NULL;
}

/*
 * Without a search of its heap, the JVM does not tell who holds a ReentrantLock. Most likely it is
 * the one thread that is in the method which takes the lock, and is past the place where others
 * wait.
 */
static const struct dumped_thread *infer_owner(const struct search *s,
					       const struct dumped_thread *waiter)
{
	const struct profile *profile = s->profile;
	const struct dumped_thread *found = NULL;
	uint32_t stack = waiter->stack;

	for (; stack; stack = stacks_parent(&profile->stacks, stack)) {
		const char *name = profile_frame_name(profile, function_at(profile, stack));

		if (!text_starts_with(name, LOCKS) && !strstr(name, ".misc."))
			break;
	}
	if (!stack || slice_is(waiter->state, "BLOCKED"))
		return NULL;
	VEC_EACH (thread, &s->dump->threads) {
		if (thread->lock == waiter->lock ||
		    (thread->lock_class.size &&
		     slice_after(thread->lock_class, "$Condition").size) ||
		    !has_frame(profile, thread->stack, function_at(profile, stack)))
			continue;
		if (found)
			return NULL;
		found = thread;
	}
	return found && !waits_for_lock(found) ? found : NULL;
}

/* Returns the flags for its waiters. */
static uint32_t add_owner(struct search *s, const struct dumped_thread *waiter)
{
	const struct holder *holder =
		IDMAP_LOOKUP(&s->dump->addresses, &s->dump->holders, waiter->lock);

	if (++s->searches > MAX_SEARCHES &&
	    !(holder && holder->is_deadlocked && s->searches < MAX_DEADLOCK_SEARCHES))
		return 0;
	const struct dumped_thread *owner = holder ? find_named(s, holder->name) :
						     infer_owner(s, waiter);

	if (!owner || owner == waiter)
		return 0;
	VEC_PUSH(&s->snapshot->owners,
		 (struct lock_owner){ waiter->lock, list_thread(s, owner)->tid });
	return holder ? 0 : WAIT_OWNER_INFERRED;
}

static void add_waiter(struct search *s, const struct dumped_thread *dumped)
{
	SCOPED(buffer_deinit) struct buffer name = { 0 };
	uint32_t id = idmap_intern(&s->locks, dumped->lock);
	struct slice class = dumped->lock_class;

	if (id == s->lock_flags.count)
		VEC_PUSH(&s->lock_flags, add_owner(s, dumped));
	/* What a thread parks on is a class within the lock's. */
	java_class_name(&name, slice_starts(class, LOCKS) ? slice_split(&class, '$') : class);
	struct wait_thread *thread = list_thread(s, dumped);

	thread->lock = dumped->lock;
	thread->lock_name = profile_string(s->profile, buffer_text(&name));
	thread->flags |= s->lock_flags.items[id] |
			 (slice_is(dumped->state, "TIMED_WAITING") ? WAIT_TIMED : 0);
}

static bool is_blocked_finalizer(const struct profile *profile, const struct dumped_thread *thread)
{
	if (!slice_is(thread->name, "Finalizer") || slice_is(thread->state, "RUNNABLE"))
		return false;
	for (uint32_t stack = thread->stack; stack; stack = stacks_parent(&profile->stacks, stack))
		if (runtime_is_finalizer(profile_frame_name(profile, function_at(profile, stack))))
			return true;
	return false;
}

void dumped_locks_snapshot(const struct dumped_locks *dump, struct profile *profile,
			   struct wait_snapshot *snapshot)
{
	struct search s = { dump, profile, snapshot };

	snapshot->parts |= 1U << WAITS_LOCKS | 1U << WAITS_FINALIZER;
	VEC_EACH (thread, &dump->threads) {
		if (waits_for_lock(thread))
			add_waiter(&s, thread);
		if (is_blocked_finalizer(profile, thread))
			list_thread(&s, thread)->flags |= WAIT_FINALIZER;
	}
	wait_snapshot_finish(snapshot);
	idmap_deinit(&s.listed);
	idmap_deinit(&s.locks);
	free(s.lock_flags.items);
}
