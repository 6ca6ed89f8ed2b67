/*
 * async.h: the objects that .NET's async methods are made of.
 *
 * A method that has had to wait lives in a box on the heap. Its state tells at which await it is,
 * and its continuation leads to the box of the method that awaits it. Fields are found by name.
 */
#pragma once

#include "runtime/clr/types.h"

#define ASYNC_MAX_AWAITERS 12
#define ASYNC_MAX_DEPTH 1024
#define ASYNC_STATE_UNKNOWN INT32_MAX

enum async_role {
	ASYNC_OTHER,
	ASYNC_BOX,
	ASYNC_TASK, /* any other one */
	ASYNC_LIST, /* of continuations */
	ASYNC_LINK, /* a delegate or a wrapper, with one reference that leads on */
};

/** Offsets count from an object's MethodTable pointer. One that a type lacks is 0. */
struct async_type {
	enum async_role role;
	uint32_t next; /* the continuation, the link's reference, or the list's array */
	uint32_t flags; /* a task's, or a list's size. A pooled box is no task, and has none */
	uint32_t action, inner; /* a task's delegate; the task that it puts a time limit on */
	bool is_runtime_async; /* a task of .NET 11 whose methods have no boxes */
	const char *label; /* what to call it when it is awaited; see clr_async_label() */

	/* Of a box. */
	uint64_t machine_type; /* its state machine's */
	uint32_t machine; /* if that is a class: the reference from which the rest count */
	uint32_t state;
	uint32_t consumer; /* of an async iterator, in place of the continuation */
	uint32_t awaiters[ASYNC_MAX_AWAITERS]; /* only the one in use is not null */
};

/** Set the first two members; the rest is zeroes. */
struct clr_async {
	struct coreclr *clr;
	const struct process_access *objects; /* the heap, or a copy of parts of it */

	uint64_t core_module;
	struct idmap by_address;
	VEC(struct async_type *) types;
	struct strtab labels;
};

void clr_async_deinit(struct clr_async *async);

/** It lasts as long as @async. NULL unless there is a type at @address. */
const struct async_type *clr_async_type(struct clr_async *async, uint64_t address);

/** That of @object; or NULL. */
const struct async_type *clr_async_type_of(struct clr_async *async, uint64_t object);

/** The same if @type is a generic one of the core library, as every box is; else quickly NULL. */
const struct async_type *clr_async_core_generic(struct clr_async *async,
						const struct coreclr_type *type);

/** Whether a task with these ->flags has ended. */
static inline bool async_flags_are_final(uint32_t flags)
{
	return flags & 0x01600000;
}

struct async_box {
	const struct async_type *type;
	int32_t state; /* the number of its await; negative while it runs, and afterwards */
	bool is_pending; /* it is suspended at an await */
	uint64_t awaited; /* the task or other source; 0 if unknown */
};

/** Fails unless @object is a box. */
bool clr_async_read(struct clr_async *async, uint64_t object, struct async_box *box_out);

/**
 * The box that goes on when the task or box @object ends, through any wrappers and such tasks as
 * Task.WhenAll's; of several, the first. 0 if there is none.
 */
uint64_t clr_async_next(struct clr_async *async, uint64_t object);

/** "Task.Delay", "SemaphoreSlim", "Socket" or a type's name; "" if unknown. It lasts as @async. */
const char *clr_async_label(struct clr_async *async, uint64_t awaited);
