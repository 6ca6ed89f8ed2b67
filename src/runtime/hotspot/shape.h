/*
 * shape.h: how much of its frame generated code has at an instruction. HotSpot records only a
 * frame's full size, but builds and leaves frames with the same few instructions everywhere.
 */
#pragma once

#include "protocol/jvm/memory.h"

enum shape {
	SHAPE_FULL, /* or nothing says otherwise */
	SHAPE_BARE, /* the return address is where the call put it */
	SHAPE_PUSHED, /* the caller's frame pointer is on top of the stack, and then that */
	SHAPE_UNSAVED, /* full, but the caller's frame pointer is still in its register */
};

/**
 * The shape before the instruction at @address, in code that begins at @start. The prologue ends at
 * @body, or that is 0.
 */
enum shape shape_at(struct jvm_memory *memory, uint64_t address, uint64_t start, uint64_t body);

/**
 * Fill @window with the @size bytes around @address. Those before @start become zeroes: they are
 * padding, which keeps whatever code was there before.
 */
static inline bool shape_read_window(struct jvm_memory *memory, uint64_t address, uint64_t start,
				     void *window, size_t size)
{
	size_t half = size / 2;

	if (!jvm_read(memory, address - half, window, size))
		return false;
	memset(window, 0, half - MIN(address - start, half));
	return true;
}

/** How many bytes the instructions at @address pop, beyond the frame: a stub's arguments, say. */
uint32_t shape_popped(struct jvm_memory *memory, uint64_t address);

/** Where the call that returns to @address goes, if the instructions say; else 0. */
uint64_t shape_call_target(struct jvm_memory *memory, uint64_t address);

/** Whether @address is where a virtual thread returns to when its callers are on the heap. */
bool shape_is_return_barrier(struct jvm_memory *memory, uint64_t address);
