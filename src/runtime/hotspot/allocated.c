#include "runtime/hotspot/allocated.h"

#include <math.h>

#define MAX_BUFFER_SIZE (1024 * MIB)

struct count {
	struct jvm *jvm;
	struct thread_counts *last, now;
	uint64_t bytes_at, start_at, top_at;
	double growth;
};

static void counts_deinit(struct thread_counts *counts)
{
	idmap_deinit(&counts->threads);
	free(counts->bytes.items);
}

void java_allocated_deinit(struct java_allocated *allocated)
{
	java_threads_deinit(&allocated->threads);
	counts_deinit(&allocated->last);
}

/* A thread's count lacks what it has taken from its current buffer. */
static bool count_thread(void *context, uint64_t thread, uint32_t tid)
{
	struct count *c = context;
	struct jvm_memory *memory = &c->jvm->memory;
	uint64_t bytes = jvm_word(memory, thread + c->bytes_at);
	uint64_t start = jvm_word(memory, thread + c->start_at);
	uint64_t used = jvm_word(memory, thread + c->top_at) - start;
	const uint64_t *last = IDMAP_LOOKUP(&c->last->threads, &c->last->bytes, tid);
	uint64_t before = last ? *last : 0;

	if (idmap_find(&c->now.threads, tid) != IDMAP_NONE)
		return false;
	bytes = MAX(bytes + (start && used < MAX_BUFFER_SIZE ? used : 0), before);
	*IDMAP_ITEM(&c->now.threads, &c->now.bytes, tid) = bytes;
	c->growth += tid ? (double)(bytes - before) : 0;
	return false;
}

double java_allocated_growth(struct java_allocated *allocated, struct jvm *jvm)
{
	struct vmstructs *tables = &jvm->tables;
	uint64_t buffer_at = vmstructs_find(tables, "Thread::_tlab");
	struct count c = {
		jvm,
		&allocated->last,
		.bytes_at = vmstructs_find(tables, "Thread::_allocated_bytes"),
		.start_at = buffer_at + vmstructs_find(tables, "ThreadLocalAllocBuffer::_start"),
		.top_at = buffer_at + vmstructs_find(tables, "ThreadLocalAllocBuffer::_top"),
	};

	if (c.bytes_at == VM_ABSENT || buffer_at == VM_ABSENT)
		return NAN;
	java_threads_each(&allocated->threads, jvm, count_thread, &c);
	/* The list may be replaced while it is read. A thread that was missed would seem new. */
	if (c.now.bytes.count &&
	    c.now.bytes.count >= jvm_u32(&jvm->memory, allocated->threads.living))
		SWAP(allocated->last, c.now);
	else
		c.growth = NAN;
	counts_deinit(&c.now);
	return c.growth;
}
