/*
 * walk.h: one stack, captured inside a process and walked outside it.
 *
 * An engine delivers captures. The unwinder offers each frame to the runtimes that it was given,
 * and steps the rest as native code. Nothing that a walk reads can be trusted.
 */
#pragma once

#include "model/frame.h"
#include "model/process_access.h"
#include "model/stacks.h"
#include "symbols/cpu.h"

struct registers {
	uint64_t value[REGISTER_COUNT];
	uint64_t known; /* a REGISTER_BIT() each */
};

/** Everything here is borrowed. */
struct capture {
	uint32_t tid; /* as the process knows it */
	uint64_t time_ns; /* CLOCK_MONOTONIC */
	struct registers registers; /* in user space */
	const uint8_t *stack; /* from the stack pointer upwards */
	size_t stack_size;
	const char
		*callee; /* if CPU_IP is where a call returns to, the C function called; or NULL */
	bool is_partial; /* the stack may go on beyond the copy */

	/* Heap objects that were copied with it; see runtime/heap_copies.h. */
	const uint8_t *objects; /* NULL if none were looked for */
	size_t objects_size;
	size_t unsearched; /* so many bytes at the stack's leaf end may point to others */

	/* What the kernel found by itself, leaf first; either may be empty. */
	const uint64_t *user_chain, *kernel_chain; /* by frame pointers; in the kernel */
	size_t user_depth, kernel_depth;
};

struct code_space;
struct frame_table;
struct heap_plan;

#define WALK_MAX_SIGNALS 16

struct walk {
	const struct capture *capture;
	const struct process_access *process;
	const struct code_space *space;
	struct frame_table *table;
	bool may_wait; /* STEP_LATER is allowed */
	bool met_unmapped; /* a frame lay in no mapping that we know of */
	bool came_late; /* a frame has no name, and might have had one if it was walked sooner */

	struct registers registers; /* in the frame that is to be stepped */
	bool is_interrupted; /* it was stopped at CPU_IP, which is then no return address */
	bool is_sp_vague; /* its stack pointer may be higher; see RULE_AT_LEAST */
	id_list frames; /* of ->table, leaf first */
	bool ran_out; /* a read went past the end of the copy */
	bool keeps_frame_pointer; /* the frame that was pushed last */
	unsigned signals; /* the handlers that have been stepped out of */
	uint64_t highest; /* the end of the highest read of the stack */
};

enum step {
	STEP_NOT_MINE, /* nothing was changed */
	STEP_CALLER, /* frames were pushed, and ->registers are the caller's */
	STEP_ROOT, /* frames were pushed, and there is no caller */
	STEP_LOST, /* the caller cannot be found; the stack is marked as cut or broken */
	STEP_LATER, /* the runtime may not have reported this code yet */
};

/** Read a word of the stack as it was captured. */
bool walk_read(struct walk *walk, uint64_t address, uint64_t *value_out);

/** The same for a return address. */
static inline bool walk_read_return(struct walk *walk, uint64_t address, uint64_t *ip_out)
{
	if (!walk_read(walk, address, ip_out))
		return false;
	*ip_out = cpu_code_address(*ip_out);
	return true;
}

/** A speculative read, which does not cause longer copies to be asked for. */
bool walk_peek(const struct walk *walk, uint64_t address, uint64_t *value_out);

/** The return address, if the frame's function was entered with the stack pointer @sp. A peek. */
bool walk_bare_return(const struct walk *walk, uint64_t sp, uint64_t *ip_out);

/** Read up to @size bytes of code, which may end before a page that cannot be read. */
size_t walk_read_code(const struct walk *walk, uint64_t address, uint8_t *code, size_t size);

bool walk_is_code(const struct walk *walk, uint64_t address);

/** Whether @address can be a return address. If code cannot be read, any address in it can. */
bool walk_follows_call(const struct walk *walk, uint64_t address);

/** Move on to the caller, of which only these three registers are known. */
void walk_return(struct walk *walk, uint64_t ip, uint64_t sp, uint64_t fp);

/** Move on to the code that a signal interrupted, whose registers are these words of @context. */
bool walk_leave_handler(struct walk *walk, uint64_t context, const uint8_t slots[REGISTER_COUNT]);

/** The address to look up for the current frame: a return address may lie past its function. */
static inline uint64_t walk_address(const struct walk *walk)
{
	return walk->registers.value[CPU_IP] - !walk->is_interrupted;
}

/** The id of @frame in the walk's table. It stays valid for the whole recording, so cache it. */
uint32_t walk_intern(struct walk *walk, const struct frame_text *frame);

static inline void walk_push(struct walk *walk, uint32_t frame)
{
	VEC_PUSH(&walk->frames, frame);
}

/** Push a frame that says that some are missing. */
void walk_push_gap(struct walk *walk);

/** What knows the frames of one runtime in one process. Embed it in that runtime's state. */
struct runtime_walker {
	/** Name the current frame and step over it, if it is this runtime's. */
	enum step (*step)(struct runtime_walker *self, struct walk *walk);

	/**
	 * Push the frame at CPU_IP, if it is this runtime's, and set ->keeps_frame_pointer.
	 * Optional: without it, stacks do not go on past the copy with the kernel's chain.
	 */
	bool (*name)(struct runtime_walker *self, struct walk *walk);

	/**
	 * Native code that nothing describes may hide the runtime's frames. Move to the first one
	 * whose return address lies on the stack from @start up to @end, if there is one. Optional.
	 */
	bool (*resume)(struct runtime_walker *self, struct walk *walk, uint64_t start,
		       uint64_t end);

	/**
	 * Say in @plan which heap objects hold callers, so that they are copied with each stack.
	 * It is called now and then; @plan stays the same, and lasts as long as there are walks.
	 * Optional.
	 */
	void (*plan_copies)(struct runtime_walker *self, struct heap_plan *plan);

	/**
	 * The walk is over, and its frames may be replaced. The first @count of them had the
	 * @stack_pointers. Optional.
	 */
	void (*finish)(struct runtime_walker *self, struct walk *walk,
		       const uint64_t *stack_pointers, size_t count);

	/** The runtime's name for a thread, which lasts until the next call; or NULL. Optional. */
	const char *(*thread_name)(struct runtime_walker *self, uint32_t tid,
				   const char *kernel_name);

	/** What the user must know of the stacks so far, as a heap string; or NULL. Optional. */
	char *(*warning)(struct runtime_walker *self);

	void (*destroy)(struct runtime_walker *self);
};
