#include "stack_room.h"

#include <errno.h>
#include <pthread.h>
#include <sys/resource.h>

#define PAGE 4096UL
#define MAX_GUARD (1UL << 20)
#define MAX_THREADS 16384

/* A stack this small may fill up at any moment. */
#define SMALL_STACK (64UL << 10)

/* How far the top of a stack's mapping may be above the control block. */
#define MAX_BLOCK (16UL << 10)

static uint64_t words[STACK_MARGIN / sizeof(uint64_t)];

static size_t read_words(int memory_fd, uint64_t address, size_t size)
{
	long got = KERNEL(pread64, memory_fd, words, size, address);

	return got < 0 ? 0 : (size_t)got / sizeof(*words);
}

/*
 * An address in the thread's control block, or 0. glibc tells the kernel of one. Both it and musl
 * also link the blocks in a ring, whose layout shows in where our own block has our id.
 */
static uint64_t find_control_block(int tid, int memory_fd)
{
	uint64_t self = (uint64_t)pthread_self(), block = 0;
	size_t id = 0;

	if (!KERNEL(get_robust_list, tid, &block, &(size_t){ 0 }) && block)
		return block;
	size_t count = read_words(memory_fd, self, 1024);

	for (int own = (int)KERNEL(gettid); id < count && (int)words[id] != own;)
		id++;
	if (id == count || id < 4)
		return 0;
	bool is_musl = id < 8;
	size_t link = is_musl ? id / 2 - 1 : id - 1;

	for (int i = 0; i < MAX_THREADS; i++) {
		block = words[link] - (is_musl ? 0 : (id - 2) * sizeof(*words));
		if (block == self || read_words(memory_fd, block, (id + 1) * sizeof(*words)) <= id)
			break;
		if ((int)words[id] == tid)
			return block;
	}
	return 0;
}

/* The kernel reads the set before it finds the operation wrong. /proc/self/mem reads guards too. */
static bool is_guard(uint64_t address)
{
	return KERNEL(rt_sigprocmask, -1, address, NULL, 8) == -EFAULT;
}

/* A control block has the start and the size of the mapping that it lies at the top of. */
static uint64_t find_floor(uint64_t block, int memory_fd)
{
	size_t count = block ? read_words(memory_fd, block, 2048) : 0;

	for (size_t i = 0; i + 1 < count; i++) {
		uint64_t start = words[i], size = words[i + 1], floor = start;

		if (!start || start >= block || size < PAGE || size > UINT32_MAX * 16ULL ||
		    start + size - block > MAX_BLOCK)
			continue;
		while (floor - start < MAX_GUARD && is_guard(floor))
			floor += PAGE;
		return floor;
	}
	return 0;
}

uint64_t stack_room_floor(int tid, int memory_fd, uint64_t main_stack_top)
{
	/* Reading the main thread's stack would make it grow, so only its samples are watched. */
	if (tid == KERNEL(getpid)) {
		struct rlimit limit = { 0 };

		KERNEL(prlimit64, 0, RLIMIT_STACK, NULL, &limit);
		return limit.rlim_cur && limit.rlim_cur < main_stack_top ?
			       main_stack_top - limit.rlim_cur :
			       0;
	}
	uint64_t block = find_control_block(tid, memory_fd), floor = find_floor(block, memory_fd);

	if (!floor)
		return 0;
	if (block < floor + SMALL_STACK)
		return 1;
	/* Unused stack is zero. A JVM probes far below its frames, but writes only 32 bits. */
	for (size_t i = read_words(memory_fd, floor, STACK_MARGIN); i--;)
		if (words[i] >> 32)
			return 1;
	return floor;
}
