/* await_reader.h: how a runtime tells of work that has no thread, while the process runs on. */
#pragma once

#include "base/error.h"
#include "runtime/walker_input.h"
#include "symbols/options.h"

struct clr_image;

/** What the members point to outlasts whatever is made from it. */
struct async_input {
	const struct target *target;
	const struct clr_image *image;
	unsigned major;
	struct frame_table *table;
	const struct symbol_options *symbols;
	struct dotnet_code *code; /* for a walker */
};

/** The stacks of the waits at one moment, each with what is waited for as its leaf. */
struct pending_waits {
	struct stacks stacks; /* of the input's ->table; they stay from one look to the next */
	id_list waits; /* a stack for each */
};

/** The id of the stack whose @frames are leaf first. */
static inline uint32_t pending_waits_stack(struct pending_waits *look, const id_list *frames)
{
	uint32_t stack = STACK_EMPTY;

	for (size_t i = frames->count; i--;)
		stack = stacks_push(&look->stacks, stack, frames->items[i]);
	return stack;
}

struct await_reader {
	/** Append to ->waits. Fails if a GC got in the way; then try again in a moment. */
	bool (*look)(struct await_reader *reader, struct pending_waits *look);
	void (*close)(struct await_reader *reader);

	const char *caveat; /* what the looks so far have had to leave out; or NULL */
};

/* These two fail while the runtime is starting, and can then be tried again. */
typedef struct error *await_reader_opener(const struct async_input *input,
					  struct await_reader **reader_out);

/** A walker that steps no frames, and puts finished walks under the methods that await them. */
typedef struct error *async_walker_creator(const struct async_input *input,
					   struct runtime_walker **walker_out);
