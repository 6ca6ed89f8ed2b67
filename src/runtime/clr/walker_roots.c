/* The roots of a heap. */
#include "runtime/clr/walker.h"

#include <inttypes.h>
#include <stdio.h>

#define RED_ZONE 128
#define RUNTIME_FRAME_SIZE 1024 /* what the function that links a Frame has below it */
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

struct stack_owner {
	struct heap_walker *w;
	char name[32], doubtful_name[80];
};

/*
 * Other roots come last, so a path starts at a doubtful one only if nothing else holds the object.
 */
static void add_stack_root(void *context, uint64_t value, bool is_certain)
{
	const struct stack_owner *owner = context;
	const struct gc_regions *regions = &owner->w->regions;
	size_t end = VEC_COUNT_UP_TO(&regions->list, start, value);

	if (end && value < regions->list.items[end - 1].end)
		heap_add_interior_root(owner->w->graph,
				       is_certain ? HEAP_ROOT_STACK : HEAP_ROOT_OTHER,
				       is_certain ? owner->name : owner->doubtful_name, value);
}

void heap_walker_scan_stacks(struct heap_walker *w)
{
	VEC_EACH (stack, &w->stacks) {
		struct stack_owner owner = { w, "a thread" };

		if (stack->thread->id)
			snprintf(owner.name, sizeof(owner.name), "thread %" PRIu64,
				 stack->thread->id);
		snprintf(owner.doubtful_name, sizeof(owner.doubtful_name),
			 "possibly stale slot on the stack of %s", owner.name);
		if (w->runtime->scan_stack) {
			w->runtime->scan_stack(w->runtime, stack, add_stack_root, &owner);
			continue;
		}
		for (size_t i = 0; i < stack->registers.count; i++)
			add_stack_root(&owner, stack->registers.values[i], false);
		for (size_t i = 0; i < stack->size / 8; i++)
			add_stack_root(&owner, stack->words[i], false);
	}
}

static void copy_stack(struct heap_walker *w, const struct clr_thread *thread,
		       const struct clr_registers *registers, uint64_t *room)
{
	struct clr_stack stack = { thread };
	uint64_t at = thread->managed_low;

	if (at == thread->stack_high)
		return;
	if (at && w->runtime->scan_stack) {
		if (thread->first_protected > thread->stack_low)
			at = MIN(at, thread->first_protected);
		at = MAX(at - RUNTIME_FRAME_SIZE, thread->stack_low);
	} else if (!at && thread->last_frame - thread->stack_low <
				  thread->stack_high - thread->stack_low) {
		uint64_t lowest = registers ? registers->stack_pointer : thread->stack_low;

		at = MAX(thread->last_frame - USUAL_FRAME_SIZE, lowest);
	} else if (!at && registers) {
		at = MAX(registers->stack_pointer - RED_ZONE, thread->stack_low);
		stack.registers = *registers;
	}
	stack.low = at & ~(uint64_t)7;
	stack.size = (thread->stack_high - stack.low) & ~(uint64_t)7;
	if (at < thread->stack_low || at > thread->stack_high || stack.size > *room) {
		w->unread_stacks++;
		return;
	}
	*room -= stack.size;
	stack.words = mem_alloc(stack.size + 1, 1);
	if (process_read(w->runtime->gc.memory, stack.low, stack.words, stack.size))
		VEC_PUSH(&w->stacks, stack);
	else
		free(stack.words);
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

bool heap_walker_add_roots(struct heap_walker *w, const struct clr_registers *registers,
			   size_t count)
{
	uint64_t room = MAX_STACK_SIZE;

	w->runtime->read_roots(w->runtime, &w->roots);
	VEC_SORT(&w->roots.statics, by_address);
	VEC_SORT(&w->roots.threads, by_next_object);
	VEC_EACH (object, &w->roots.thread_locals)
		heap_add_root(w->graph, HEAP_ROOT_THREAD_STATIC, NULL, *object);
	VEC_EACH (thread, &w->roots.threads) {
		const struct clr_registers *own = NULL;

		for (size_t i = 0; i < count && !own && !thread->managed_low; i++)
			if (registers[i].stack_pointer >= thread->stack_low &&
			    registers[i].stack_pointer < thread->stack_high)
				own = &registers[i];
		copy_stack(w, thread, own, &room);
	}
	return gc_each_root(&w->runtime->gc, add_gc_root, w->graph);
}
