/* The roots of a heap. Any word on a stack that points into an object counts as one. */
#include "runtime/clr/walker.h"

#include <inttypes.h>
#include <stdio.h>

#define RED_ZONE 128
#define USUAL_FRAME_SIZE 128 /* below the record of a call to native code */
#define MAX_STACK_SIZE (256 * MIB) /* of all threads */

static void add_gc_root(void *context, enum gc_hold hold, uint64_t object, uint64_t dependent)
{
	struct heap_graph *graph = context;

	if (hold == GC_DEPENDENT)
		heap_add_link(graph, object, dependent);
	else if (hold == GC_FINALIZER_QUEUE)
		heap_add_root(graph, HEAP_ROOT_FINALIZER, NULL, object);
	else
		heap_add_root(graph, HEAP_ROOT_HANDLE, hold == GC_PINNING ? "pinned" : "strong",
			      object);
}

static void add_words(struct heap_walker *w, const char *name, const uint64_t *words, size_t count)
{
	for (const uint64_t *word = words; word < words + count; word++) {
		size_t end = VEC_COUNT_UP_TO(&w->regions.list, start, *word);

		if (end && *word < w->regions.list.items[end - 1].end)
			heap_add_interior_root(w->graph, HEAP_ROOT_STACK, name, *word);
	}
}

static void add_stack(struct heap_walker *w, const struct clr_thread *thread,
		      const struct walker_registers *registers, uint64_t *room)
{
	uint64_t at = thread->managed_low, words[512];
	char name[32] = "a thread";

	if (thread->id)
		snprintf(name, sizeof(name), "thread %" PRIu64, thread->id);
	if (!at &&
	    thread->last_frame - thread->stack_low < thread->stack_high - thread->stack_low) {
		uint64_t lowest = registers ? registers->stack_pointer : thread->stack_low;

		at = MAX(thread->last_frame - USUAL_FRAME_SIZE, lowest);
	} else if (!at && registers) {
		at = MAX(registers->stack_pointer - RED_ZONE, thread->stack_low);
		add_words(w, name, registers->values, registers->count);
	}
	if (at < thread->stack_low || at > thread->stack_high || thread->stack_high - at > *room) {
		w->unread_stacks++;
		return;
	}
	*room -= thread->stack_high - at;
	for (size_t size; (size = MIN(thread->stack_high - at, sizeof(words))); at += size) {
		if (!process_read(w->runtime->gc.memory, at, words, size))
			return;
		add_words(w, name, words, size / 8);
	}
}

static int by_address(const void *left, const void *right)
{
	const struct clr_static *a = left, *b = right;

	return COMPARE(a->address, b->address);
}

static int by_next_object(const void *left, const void *right)
{
	const struct clr_thread *a = left, *b = right;

	return COMPARE(a->next_object, b->next_object);
}

bool heap_walker_add_roots(struct heap_walker *w, const struct walker_registers *registers,
			   size_t count)
{
	uint64_t room = MAX_STACK_SIZE;

	w->runtime->read_roots(w->runtime, &w->roots);
	VEC_SORT(&w->roots.statics, by_address);
	VEC_SORT(&w->roots.threads, by_next_object);
	VEC_EACH (object, &w->roots.thread_locals)
		heap_add_root(w->graph, HEAP_ROOT_THREAD_STATIC, NULL, *object);
	VEC_EACH (thread, &w->roots.threads) {
		const struct walker_registers *own = NULL;

		for (size_t i = 0; i < count && !own && !thread->managed_low; i++)
			if (registers[i].stack_pointer >= thread->stack_low &&
			    registers[i].stack_pointer < thread->stack_high)
				own = &registers[i];
		add_stack(w, thread, own, &room);
	}
	return gc_each_root(&w->runtime->gc, add_gc_root, w->graph);
}
