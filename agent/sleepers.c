#include "sleepers.h"

#include "capture.h"

#include <fcntl.h>

#define MAX_UNTOLD_NS NS_PER_S

static char *prepend(char *start, const char *text, size_t size)
{
	while (size)
		*--start = text[--size];
	return start;
}

static long open_syscall_file(int tid)
{
	static const char folder[] = "/proc/self/task/", file[] = "/syscall";
	char path[64], *start = prepend(path + sizeof(path), file, sizeof(file));

	for (; tid; tid /= 10)
		*--start = (char)('0' + tid % 10);
	return KERNEL(openat, AT_FDCWD, prepend(start, folder, sizeof(folder) - 1),
		      O_RDONLY | O_CLOEXEC);
}

/* The file says "running", or ends in the stack pointer and the instruction pointer, in hex. */
static bool read_pointers(int tid, uint64_t *sp_out, uint64_t *ip_out)
{
	static char text[256];
	long fd = open_syscall_file(tid);

	if (fd < 0)
		return false;
	long size = KERNEL(read, fd, text, sizeof(text));

	KERNEL(close, fd);
	*sp_out = *ip_out = 0;
	for (long i = 0; i < size && text[i] != '\n'; i++) {
		if (text[i] == ' ')
			*sp_out = *ip_out;
		if (text[i] == ' ' || text[i] == 'x')
			*ip_out = 0;
		else
			*ip_out = *ip_out << 4 |
				  (uint64_t)(text[i] <= '9' ? text[i] - '0' : text[i] - 'a' + 10);
	}
	return *sp_out;
}

static void tell(struct timed_thread *thread)
{
	struct agent_record *record = thread->untold_ns ? capture_reserve(0, 0) : NULL;

	if (record)
		capture_commit(record, AGENT_STILL_ASLEEP, thread->tid, thread->untold_ns);
	thread->untold_ns = 0;
}

/* Returns whether it copied a stack. */
static bool visit(struct timed_thread *thread, uint64_t now_ns)
{
	uint64_t cpu_ns = kernel_clock_ns(thread_clock(thread->tid));
	uint64_t elapsed_ns = now_ns - thread->visited_ns, sp, ip, control_block = 0;

	/* A thread that has not run has not moved. */
	if (cpu_ns && cpu_ns == thread->asleep_at_cpu_ns) {
		thread->untold_ns += elapsed_ns;
		thread->visited_ns = now_ns;
		return false;
	}
	tell(thread);
	thread->asleep_at_cpu_ns = 0;
	if (capture_is_crowded())
		return false;
	if (!read_pointers(thread->tid, &sp, &ip)) {
		thread->visited_ns = now_ns;
		return false;
	}
	/* glibc keeps that list in the control block. */
	KERNEL(get_robust_list, thread->tid, &control_block, &(size_t){ 0 });
	struct agent_record *record = capture_reserve(sp, control_block);

	if (!record)
		return false;
	record->registers[AGENT_SP] = sp;
	record->registers[AGENT_IP] = ip;
	capture_objects(record, false);
	/* If it has run meanwhile, the copy is worthless, and the next look counts for both. */
	bool is_sound = kernel_clock_ns(thread_clock(thread->tid)) == cpu_ns;

	capture_commit(record, AGENT_ASLEEP, thread->tid, is_sound ? elapsed_ns : 0);
	if (is_sound) {
		thread->visited_ns = now_ns;
		thread->asleep_at_cpu_ns = cpu_ns;
	}
	return true;
}

size_t sleepers_visit(struct timers *timers, bool is_last)
{
	uint64_t now_ns = kernel_clock_ns(CLOCK_MONOTONIC);
	size_t copies = 0, first = timers->count ? timers_random(timers, timers->count) : 0;

	/* If the ring fills, it is not always the same threads that must wait. */
	for (size_t i = 0; i < timers->count; i++) {
		struct timed_thread *thread = &timers->threads[(first + i) % timers->count];

		copies += visit(thread, now_ns);
		if (is_last || thread->untold_ns >= MAX_UNTOLD_NS)
			tell(thread);
	}
	return copies;
}
