#include "allocations.h"

#include "capture.h"
#include "imports.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>

/* The agent loads without any of them. */
#pragma weak malloc
#pragma weak calloc
#pragma weak realloc
#pragma weak free
#pragma weak posix_memalign
#pragma weak aligned_alloc
#pragma weak memalign
#pragma weak valloc
#pragma weak mmap
#pragma weak munmap
#pragma weak mremap

/*
 * The interval between samples is 2^shift bytes. It doubles when a tick's samples have cost too
 * much, and halves after a quiet tick. A sample costs 1, and more for a deep stack. A tick's budget
 * follows the CPU time in the last, so that a throttled process pays less.
 */
#define TICK_NS (50 * NS_PER_MS)
#define CPU_NS_PER_COST (4 * NS_PER_MS)
#define MIN_BUDGET 12U
#define MAX_BUDGET 48U
#define COST_PER_DOUBLING 8
#define STACK_PER_COST (16U << 10)
#define MIN_SHIFT 10U
#define FIRST_SHIFT 16U
#define MAX_SHIFT 36U

/* So that the table never fills, the least interval doubles for every so many blocks in it. */
#define BLOCKS_PER_DOUBLING 2048
#define BLOCKS_PER_MAPPING 8

/* Looking for new libraries takes 0.25% of a processor at most. */
#define SCAN_REST 400

#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL
#define MULTIPLIER 0xf1357aea2e62a9c5ULL /* of a generator, whose state is odd */
#define GENERATOR_BITS 7

struct caller {
	uint64_t ip, sp, fp;
};

/** In a hook: its caller's registers, as they will be when it returns. */
#define CALLER \
	(struct caller) \
	{ \
		(uint64_t) __builtin_return_address(0), (uint64_t)__builtin_dwarf_cfa(), \
			*(uint64_t *)__builtin_frame_address(0) \
	}

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_RELAXED)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELAXED)
#define ADD(variable, value) __atomic_add_fetch(&(variable), value, __ATOMIC_RELAXED)

static struct agent_blocks *blocks; /* NULL between sessions */
static void *place; /* of the table. It stays mapped, since a slow thread may still look there */
static unsigned shift; /* 0 between sessions */
static long owner; /* a forked child shares the table, and must not change it */
static _Alignas(64) unsigned spent, budget;
static uint64_t process_cpu_ns, tick_due_ns, scan_due_ns;
static uint32_t left_out; /* at the last scan */

/*
 * Thread-local storage is not free to a late library. Threads that share one of these do no harm.
 */
static struct {
	_Alignas(64) uint64_t state;
} generators[1 << GENERATOR_BITS];

/* With a chance of @size in the interval, returns the weight of a sample; else 0. */
static inline uint64_t draw(size_t size)
{
	unsigned bits = LOAD(shift);

	if (__builtin_expect(!bits, 0))
		return 0;
	size_t own = machine_control_block() * GOLDEN_RATIO >> (64 - GENERATOR_BITS);
	uint64_t random = LOAD(generators[own].state) * MULTIPLIER;

	STORE(generators[own].state, random);
	return __builtin_expect(size > random >> (-bits & 63), 0) ? MAX(size, 1ULL << bits) : 0;
}

static inline size_t bucket_of(uint64_t address)
{
	return address * GOLDEN_RATIO >> (64 - AGENT_BUCKET_BITS);
}

static void count_block(struct agent_blocks *table, size_t index, int change)
{
	if (index < AGENT_HEAP_BLOCKS)
		ADD(table->counts[index / AGENT_BUCKET_SIZE], (uint8_t)change);
	ADD(table->load, change * (index < AGENT_HEAP_BLOCKS ? 1 : BLOCKS_PER_MAPPING));
}

/* Returns whether any of the places from @first up to @end had an address in the range. */
static bool release(struct agent_blocks *table, size_t first, size_t end, uint64_t start,
		    uint64_t size)
{
	bool has_found = false;

	for (size_t i = first; i < end; i++) {
		uint64_t address = LOAD(table->addresses[i]);

		if (address - start < size && address && KERNEL(getpid) == owner &&
		    __atomic_compare_exchange_n(&table->addresses[i], &address, 0, false,
						__ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
			count_block(table, i, -1);
			has_found = true;
		}
	}
	return has_found;
}

static inline bool may_be_sampled(const void *block)
{
	const struct agent_blocks *table = LOAD(blocks);

	return __builtin_expect(!!table, 1) &&
	       __builtin_expect(LOAD(table->counts[bucket_of((uint64_t)block)]), 0);
}

/* This comes before the real call, after which another thread may get the same address. */
static void forget_block(void *block)
{
	struct agent_blocks *table = LOAD(blocks);
	size_t first = bucket_of((uint64_t)block) * AGENT_BUCKET_SIZE;

	if (table)
		release(table, first, first + AGENT_BUCKET_SIZE, (uint64_t)block, 1);
}

static bool forget_mappings(void *start, size_t size)
{
	struct agent_blocks *table = LOAD(blocks);

	return table &&
	       release(table, AGENT_HEAP_BLOCKS, MIN(LOAD(table->mappings_end), AGENT_BLOCKS),
		       (uint64_t)start, size);
}

/* Returns the block's number, which is its place plus one; or 0 if there is no room. */
static uint32_t remember(struct agent_blocks *table, uint64_t address, bool is_mapping)
{
	uint32_t first = is_mapping ? AGENT_HEAP_BLOCKS : bucket_of(address) * AGENT_BUCKET_SIZE;
	uint32_t end = is_mapping ? AGENT_BLOCKS : first + AGENT_BUCKET_SIZE;

	/* If it is there, it was freed behind our back. */
	if (!is_mapping)
		release(table, first, end, address, 1);
	for (uint32_t i = first; i < end; i++) {
		if (LOAD(table->addresses[i]) ||
		    !__atomic_compare_exchange_n(&table->addresses[i], &(uint64_t){ 0 }, address,
						 false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
			continue;
		count_block(table, i, 1);
		for (uint32_t known = LOAD(table->mappings_end); is_mapping && known <= i;)
			if (__atomic_compare_exchange_n(&table->mappings_end, &known, i + 1, false,
							__ATOMIC_RELAXED, __ATOMIC_RELAXED))
				break;
		return i + 1;
	}
	ADD(table->unfollowed, 1);
	return 0;
}

/* The shift stays 0 if the session has ended meanwhile. */
static void change_shift(unsigned from, unsigned to)
{
	if (from)
		__atomic_compare_exchange_n(&shift, &from, MIN(to, MAX_SHIFT), false,
					    __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

static void pay(unsigned cost)
{
	unsigned total = ADD(spent, cost), bits = LOAD(shift);

	if (capture_is_crowded() || (total > LOAD(budget) && total % COST_PER_DOUBLING < cost))
		change_shift(bits, bits + 1);
}

static __attribute__((noinline, cold)) void sample(enum agent_function function, void *address,
						   uint64_t weight, struct caller caller)
{
	if (!address || KERNEL(getpid) != owner || !capture_enter())
		return;
	struct agent_blocks *table = LOAD(blocks);
	struct agent_record *record = table ? capture_reserve(caller.sp, machine_control_block()) :
					      NULL;

	pay(1 + (record ? record->stack_size / STACK_PER_COST : 0));
	if (record) {
		record->registers[AGENT_IP] = caller.ip;
		record->registers[AGENT_SP] = caller.sp;
		record->registers[AGENT_FP] = caller.fp;
		record->function = function;
		record->block = remember(table, (uint64_t)address, function >= AGENT_MMAP);
		KERNEL(prctl, PR_GET_NAME, record->name);
		capture_commit(record, AGENT_ALLOCATED, (int)KERNEL(gettid), weight);
	}
	capture_leave();
}

// NOLINTBEGIN(clang-analyzer-optin.portability.UnixAPI): a size of 0 is the caller's business

/*
 * A hook ends in a jump, to the real function or to one that samples the call. So it needs no
 * frame, and the latter's caller is the program.
 */
#define SAMPLING_HOOK(hook, name, function, size, arguments, ...) \
	static __attribute__((noinline)) void *sample_##name(__VA_ARGS__, uint64_t weight) \
	{ \
		void *result = name arguments; \
\
		sample(function, result, weight, CALLER); \
		return result; \
	} \
\
	static void *hook(__VA_ARGS__) \
	{ \
		uint64_t weight = draw(size); \
\
		return weight ? sample_##name(LIST arguments, weight) : name arguments; \
	}
#define LIST(...) __VA_ARGS__

/* clang-format off */
SAMPLING_HOOK(hook_malloc, malloc, AGENT_MALLOC, size, (size), size_t size)
SAMPLING_HOOK(hook_calloc, calloc, AGENT_CALLOC, count * size, (count, size), size_t count, size_t size)
SAMPLING_HOOK(reallocate, realloc, AGENT_REALLOC, size, (block, size), void *block, size_t size)
SAMPLING_HOOK(hook_aligned_alloc, aligned_alloc, AGENT_ALIGNED_ALLOC, size, (unit, size), size_t unit, size_t size)
SAMPLING_HOOK(hook_memalign, memalign, AGENT_MEMALIGN, size, (unit, size), size_t unit, size_t size)
SAMPLING_HOOK(hook_valloc, valloc, AGENT_VALLOC, size, (size), size_t size)
/* clang-format on */

static void *hook_realloc(void *block, size_t size)
{
	if (may_be_sampled(block))
		forget_block(block);
	return reallocate(block, size);
}

static int hook_posix_memalign(void **block_out, size_t alignment, size_t size)
{
	uint64_t weight = draw(size);
	int result = posix_memalign(block_out, alignment, size);

	if (weight && !result)
		sample(AGENT_POSIX_MEMALIGN, *block_out, weight, CALLER);
	return result;
}

// NOLINTEND(clang-analyzer-optin.portability.UnixAPI)

static __attribute__((noinline)) void forget_and_free(void *block)
{
	forget_block(block);
	free(block);
}

static void hook_free(void *block)
{
	if (may_be_sampled(block))
		forget_and_free(block);
	else
		free(block);
}

/* A mapping is known by its middle, which is still there when its ends have been trimmed. */
static void *hook_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	uint64_t weight = flags & MAP_ANONYMOUS && protection != PROT_NONE ? draw(size) : 0;

	if (flags & MAP_FIXED)
		forget_mappings(address, size);
	char *result = mmap(address, size, protection, flags, fd, offset);

	if (weight && result != MAP_FAILED)
		sample(AGENT_MMAP, result + size / 2, weight, CALLER);
	return result;
}

static int hook_munmap(void *address, size_t size)
{
	forget_mappings(address, size);
	return munmap(address, size);
}

/* Only of a sampled mapping do we know that it is anonymous. */
static void *hook_mremap(void *address, size_t old_size, size_t size, int flags, ...)
{
	va_list rest;

	va_start(rest, flags);
	void *wanted = flags & ~MREMAP_MAYMOVE ? va_arg(rest, void *) : NULL;
	va_end(rest);
	bool was_sampled = forget_mappings(address, old_size);
	char *result = mremap(address, old_size, size, flags, wanted);

	if (was_sampled && result != MAP_FAILED)
		sample(AGENT_MREMAP, result + size / 2, MAX(size, 1ULL << LOAD(shift)), CALLER);
	return result;
}

#define HOOK(name) #name, (void *)(name), (void *)hook_##name

static const struct import functions[] = {
	{ HOOK(malloc) },	  { HOOK(free) },
	{ HOOK(calloc) },	  { HOOK(realloc) },
	{ HOOK(posix_memalign) }, { HOOK(aligned_alloc) },
	{ HOOK(memalign) },	  { HOOK(valloc) },
	{ HOOK(mmap), true },	  { "mmap64", (void *)mmap, (void *)hook_mmap, true },
	{ HOOK(munmap), true },	  { HOOK(mremap), true },
};

static struct imports imports = { functions, sizeof(functions) / sizeof(*functions) };

/* After a failure the old mapping may be gone, and its addresses another's. */
static long map_table(int flags, int fd, uint64_t offset)
{
	long address = KERNEL(mmap, place, sizeof(*blocks), PROT_READ | PROT_WRITE,
			      flags | (place ? MAP_FIXED : 0), fd, offset);

	place = address < 0 ? NULL : (void *)address; // NOLINT(performance-no-int-to-ptr)
	return MIN(address, 0);
}

struct agent_reply allocations_begin(int fd, uint64_t page_size)
{
	uint64_t now_ns = kernel_clock_ns(CLOCK_MONOTONIC);
	long result = map_table(MAP_SHARED, fd, AGENT_BLOCKS_OFFSET);

	if (result)
		return (struct agent_reply){ AGENT_NO_RING, (uint32_t)-result };
	for (size_t i = 0; i < 1 << GENERATOR_BITS; i++)
		generators[i].state = (now_ns + i) * GOLDEN_RATIO | 1;
	imports.page_size = page_size;
	owner = KERNEL(getpid);
	spent = 0;
	budget = MAX_BUDGET;
	process_cpu_ns = kernel_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	tick_due_ns = scan_due_ns = now_ns + TICK_NS;
	STORE(blocks, place);
	/* Nothing is sampled until every free is seen. */
	left_out = imports_hook(&imports);
	if (left_out == IMPORTS_UNHOOKABLE)
		return (struct agent_reply){ AGENT_UNHOOKABLE };
	__atomic_store_n(&shift, FIRST_SHIFT, __ATOMIC_RELEASE);
	return (struct agent_reply){ AGENT_OK };
}

static void scan(uint64_t now_ns)
{
	uint64_t cpu_ns = kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	uint32_t before = left_out;

	/* A library that is being loaded is left out only once. */
	left_out = imports_hook(&imports);
	blocks->unhooked = MAX(blocks->unhooked, MIN(before, left_out));
	scan_due_ns = now_ns + SCAN_REST * (kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
}

uint64_t allocations_work(uint64_t now_ns)
{
	if (now_ns < tick_due_ns)
		return tick_due_ns - now_ns;
	unsigned bits = LOAD(shift), least = MIN_SHIFT + LOAD(blocks->load) / BLOCKS_PER_DOUBLING;
	bool is_quiet = __atomic_exchange_n(&spent, 0, __ATOMIC_RELAXED) < budget / 2 &&
			!capture_is_crowded();
	uint64_t cpu_ns = kernel_clock_ns(CLOCK_PROCESS_CPUTIME_ID);

	STORE(budget,
	      MAX(MIN((cpu_ns - process_cpu_ns) / CPU_NS_PER_COST, MAX_BUDGET), MIN_BUDGET));
	process_cpu_ns = cpu_ns;
	change_shift(bits, MAX(bits - is_quiet, least));
	if (now_ns >= scan_due_ns)
		scan(now_ns);
	tick_due_ns = now_ns + TICK_NS;
	return TICK_NS;
}

void allocations_end(void)
{
	if (!blocks)
		return;
	STORE(shift, 0);
	STORE(blocks, NULL);
	imports_unhook(&imports);
	map_table(MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}
