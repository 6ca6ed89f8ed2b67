#include "timers.h"

#include "capture.h"
#include "stack_room.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>

#define MAX_THREADS 16384UL
#define TABLE_SIZE (MAX_THREADS * sizeof(struct timed_thread))
#define THREADS_FOLDER "/proc/self/task"

#define DOT_ENTRIES 2
#define STEADY_NS (2 * NS_PER_S)

static uint64_t entries[1024];

long timers_init(struct timers *timers, uint64_t interval_ns)
{
	struct rlimit signals = { 0 };
	long table = KERNEL(mmap, NULL, TABLE_SIZE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (table < 0)
		return table;
	/*
	 * Each timer holds a queued signal, and .NET needs those to stop threads for a collection.
	 */
	KERNEL(prlimit64, 0, RLIMIT_SIGPENDING, NULL, &signals);
	*timers = (struct timers){ .interval_ns = interval_ns,
				   .random = kernel_clock_ns(CLOCK_MONOTONIC),
				   .threads = (void *)table, // NOLINT(performance-no-int-to-ptr)
				   .capacity = MIN(signals.rlim_cur / 4, MAX_THREADS),
				   .pace = -1 };
	return 0;
}

void timers_deinit(struct timers *timers)
{
	for (size_t i = 0; i < timers->count; i++)
		if (timers->threads[i].timer >= 0)
			KERNEL(timer_delete, timers->threads[i].timer);
	if (timers->pace >= 0)
		KERNEL(timer_delete, timers->pace);
	KERNEL(munmap, timers->threads, TABLE_SIZE);
}

uint64_t timers_random(struct timers *timers, uint64_t limit)
{
	timers->random = timers->random * 6364136223846793005 + 1442695040888963407;
	return (timers->random >> 24) % limit;
}

/* Returns the timer, or -1. */
static int start_timer(struct timers *timers, clockid_t clock, int tid, uint64_t cookie)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr)
	struct sigevent event = { .sigev_value.sival_ptr = (void *)cookie,
				  .sigev_signo = CAPTURE_SIGNAL,
				  .sigev_notify = SIGEV_THREAD_ID,
				  ._sigev_un._tid = tid };
	/* With a random start, a thread that runs for less than an interval has its fair chance. */
	struct itimerspec times = { kernel_timespec(timers->interval_ns),
				    kernel_timespec(1 +
						    timers_random(timers, timers->interval_ns)) };
	int timer = -1;
	long result = KERNEL(timer_create, clock, &event, &timer);

	if (!result && (result = KERNEL(timer_settime, timer, 0, &times, NULL)))
		KERNEL(timer_delete, timer);
	if (result)
		timers->refusal = result;
	return result ? -1 : timer;
}

/*
 * Sent to the process, its signal would go to a sleeping thread whenever the running one has
 * signals blocked, as in pthread_create(); and before Linux 6.4 mostly to the main thread.
 */
long timers_pace(struct timers *timers)
{
	timers->pace = start_timer(timers, CLOCK_PROCESS_CPUTIME_ID, (int)KERNEL(gettid), 0);
	return timers->pace < 0 ? timers->refusal : 0;
}

/* The kernel lists threads in the same order each time, so the next is nearly always the one. */
static struct timed_thread *find(struct timers *timers, int tid)
{
	for (size_t i = 0; i < timers->count; i++) {
		timers->cursor = (timers->cursor + 1) % timers->count;
		if (timers->threads[timers->cursor].tid == tid)
			return &timers->threads[timers->cursor];
	}
	return NULL;
}

static void spare(struct timers *timers, struct timed_thread *thread)
{
	if (thread->timer >= 0)
		KERNEL(timer_delete, thread->timer);
	thread->timer = -1;
	thread->is_spared = true;
	thread->counted_cpu_ns = kernel_clock_ns(thread_clock(thread->tid)) -
				 timers_random(timers, timers->interval_ns);
}

static void arm(struct timers *timers, struct timed_thread *thread)
{
	uint64_t floor = stack_room_floor(thread->tid, timers->memory_fd, timers->main_stack_top);

	if (floor == 1)
		spare(timers, thread);
	else
		thread->timer = start_timer(timers, thread_clock(thread->tid), thread->tid,
					    CAPTURE_COOKIE | (floor & CAPTURE_FLOOR_BITS));
}

/* Its CPU time still counts, with no stack. */
static void count_spared(const struct timers *timers, struct timed_thread *thread)
{
	uint64_t cpu_ns = kernel_clock_ns(thread_clock(thread->tid));
	uint64_t intervals = cpu_ns ? (cpu_ns - thread->counted_cpu_ns) / timers->interval_ns : 0;
	struct agent_record *record = intervals ? capture_reserve(0, 0) : NULL;

	if (!record)
		return;
	record->registers[AGENT_IP] = 0;
	capture_commit(record, AGENT_RAN, thread->tid, intervals);
	thread->counted_cpu_ns += intervals * timers->interval_ns;
}

static void meet(struct timers *timers, int tid)
{
	struct timed_thread *thread = find(timers, tid);

	if (!thread && timers->count < timers->capacity) {
		thread = &timers->threads[timers->count++];
		*thread = (struct timed_thread){ .tid = tid,
						 .timer = -1,
						 .visited_ns = kernel_clock_ns(CLOCK_MONOTONIC) };
	}
	if (thread && thread->timer < 0 && !thread->is_spared)
		arm(timers, thread);
	if (thread)
		thread->is_listed = true;
	/* One that has just ended has no clock either. */
	if ((!thread || (thread->timer < 0 && !thread->is_spared)) &&
	    kernel_clock_ns(thread_clock(tid)))
		timers->untimed++;
}

static int id_of(const struct dirent64 *entry)
{
	int tid = 0;

	for (const char *c = entry->d_name; *c >= '0' && *c <= '9'; c++)
		tid = 10 * tid + (*c - '0');
	return tid;
}

/* New threads are listed last. So if the list still ends in the same way, it is the same. */
static bool are_unchanged(const struct timers *timers, long folder)
{
	const struct dirent64 *entry = (void *)entries;
	long last = DOT_ENTRIES + (long)timers->listed_count - 1;

	if (!timers->listed_count || timers->listed_count != timers->count + 1 || timers->untimed ||
	    KERNEL(lseek, folder, last, SEEK_SET) != last)
		return false;
	long size = KERNEL(getdents64, folder, entries, sizeof(entries));

	if (size > 0 && size == entry->d_reclen && id_of(entry) == timers->last_tid)
		return true;
	KERNEL(lseek, folder, 0, SEEK_SET);
	return false;
}

static void list_threads(struct timers *timers, long folder)
{
	int self = (int)KERNEL(gettid);

	timers->untimed = timers->listed_count = 0;
	for (long size; (size = KERNEL(getdents64, folder, entries, sizeof(entries))) > 0;)
		for (long at = 0; at < size;) {
			const struct dirent64 *entry = (void *)((char *)entries + at);
			int tid = timers->last_tid = id_of(entry);

			timers->listed_count += tid != 0;
			if (tid && tid != self)
				meet(timers, tid);
			at += entry->d_reclen;
		}
}

static void forget(const struct timed_thread *thread)
{
	struct agent_record *record = capture_reserve(0, 0);

	if (record)
		capture_commit(record, AGENT_ENDED, thread->tid, thread->untold_ns);
	if (thread->timer >= 0)
		KERNEL(timer_delete, thread->timer);
}

bool timers_are_settled(const struct timers *timers, uint64_t now_ns)
{
	return !timers->has_changed && now_ns - timers->changed_ns >= STEADY_NS;
}

void timers_scan(struct timers *timers, uint64_t now_ns)
{
	size_t kept = 0, known = timers->count;
	int stopped = __atomic_exchange_n(&capture_stopped_timer, 0, __ATOMIC_RELAXED);

	for (size_t i = 0; i < timers->count; i++) {
		if (stopped && timers->threads[i].timer == stopped - 1)
			spare(timers, &timers->threads[i]);
		if (timers->threads[i].is_spared)
			count_spared(timers, &timers->threads[i]);
	}
	long folder = KERNEL(openat, AT_FDCWD, THREADS_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	bool is_same = folder >= 0 && are_unchanged(timers, folder);

	if (folder < 0)
		timers->refusal = folder;
	else if (!is_same)
		list_threads(timers, folder);
	KERNEL(close, folder);
	if (is_same)
		return;
	for (size_t i = 0; i < timers->count; i++) {
		struct timed_thread thread = timers->threads[i];

		/* A listing can skip a thread when another ends meanwhile. */
		if (!thread.is_listed && !kernel_clock_ns(thread_clock(thread.tid))) {
			forget(&thread);
			continue;
		}
		thread.is_listed = false;
		timers->threads[kept++] = thread;
	}
	if (timers->count != known || kept != known) {
		timers->has_changed = timers->changed_ns;
		timers->changed_ns = now_ns;
	}
	timers->count = kept;
}
