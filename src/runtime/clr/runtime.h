/* runtime.h: what the heap walker needs of CoreCLR or NativeAOT, beyond the GC that they share. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "runtime/clr/gc.h"

#define CLR_OLDEST_VERSION 8
#define CLR_NEWEST_VERSION 11
#define CLR_MAX_THREADS 32768

struct clr_thread {
	uint64_t id; /* as the process sees it; 0 if unknown */
	uint64_t stack_low, stack_high;
	uint64_t managed_low; /* its managed frames lie from here up; 0 if unknown */
	uint64_t last_frame; /* within the last of them, if it has left managed code; or anything */
	uint64_t next_object, allocation_limit; /* the part of the heap that it allocates from */
	uint64_t address, first_frame, first_protected; /* CoreCLR's Thread, Frame and GCFrame */
};

#define CLR_MAX_REGISTERS 34
#define USUAL_FRAME_SIZE 128

/** The registers of a stopped thread, as ptrace gives them. */
struct clr_registers {
	uint64_t stack_pointer;
	uint64_t values[CLR_MAX_REGISTERS];
	size_t count;
};

/** A copy of a thread's stack. */
struct clr_stack {
	const struct clr_thread *thread;
	struct clr_registers registers; /* none, unless it was stopped in managed code */
	uint64_t low, size;
	uint64_t *words;
};

/** @value may point into an object. Unless it @is_certain, it may be stale, or just a number. */
typedef void clr_root_visitor(void *context, uint64_t value, bool is_certain);

/** A static field, which lies in an object that the runtime keeps for the purpose. */
struct clr_static {
	uint64_t address;
	const char *name; /* lasts as long as the runtime; may be NULL */
	bool is_per_thread;
};

struct clr_roots {
	VEC(struct clr_thread) threads;
	VEC(struct clr_static) statics;
	VEC(uint64_t) thread_locals; /* objects that hold thread statics, and no handle does */
};

/** A type is the address of its MethodTable. */
struct clr_runtime {
	struct gc gc;
	uint64_t free_type; /* that of the gaps between objects */
	uint32_t has_references; /* the bit in a type's flags */

	bool (*is_type)(struct clr_runtime *runtime, uint64_t type);

	/**
	 * The object that each instance of @type keeps alive, if its code can be unloaded; or 0.
	 */
	uint64_t (*loader_of)(struct clr_runtime *runtime, uint64_t type);

	/** Append to @roots. It is quick, so that it can be done in a pause. */
	void (*read_roots)(struct clr_runtime *runtime, struct clr_roots *roots);

	/** Visit the references in @stack, after the pause. If it is NULL, any word may be one. */
	void (*scan_stack)(struct clr_runtime *runtime, const struct clr_stack *stack,
			   clr_root_visitor *visit, void *context);

	/** Append the name as C# reads, or nothing. */
	void (*name_type)(struct clr_runtime *runtime, uint64_t type, struct buffer *out);

	/**
	 * Call @visit for the fields of @type that can hold references, or for those of its
	 * elements. Offsets count from the MethodTable pointer; in an element, as if it were boxed.
	 */
	void (*each_field)(struct clr_runtime *runtime, uint64_t type,
			   void (*visit)(void *context, uint32_t offset, const char *name),
			   void *context);

	void (*close)(struct clr_runtime *runtime);
	bool knows_all_fields; /* so that a reference after one lies within it */
	const char *caveat; /* or NULL */
};

static inline void clr_runtime_drop(struct clr_runtime **runtime)
{
	if (*runtime)
		(*runtime)->close(*runtime);
}

/**
 * The CoreCLR of the @major version in @image, which must outlast it. It is ERROR_UNSUPPORTED if
 * the runtime's layouts cannot be proven.
 */
MUST_CHECK struct error *coreclr_runtime_open(const struct clr_image *image, unsigned major,
					      struct clr_runtime **runtime_out);
