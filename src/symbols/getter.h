/*
 * getter.h: find out what a small function of a live process would return, without running it.
 *
 * A runtime keeps its counters in variables that no symbol names, and at places that differ with
 * each build. The functions that read them can be found, and are a few instructions long. So those
 * are interpreted here, against the process's memory. Only x86-64 is known.
 */
#pragma once

#include "model/process_access.h"

#define GETTER_ARGUMENTS 3
#define GETTER_LINES 32
#define GETTER_LINE_SIZE 128

/** Set the first two members, and zero the rest. */
struct getters {
	const struct process_access *memory, *code;

	/* The last virtual call that was made: on which object, and to which function. */
	uint64_t last_object, last_method;

	struct getter_line {
		uint64_t address;
		uint8_t bytes[GETTER_LINE_SIZE + 16]; /* an instruction may cross its end */
	} lines[GETTER_LINES];
};

/**
 * Interpret the function at @address. It fails at an instruction that is not known, at a write to
 * anything but its own stack, at memory that cannot be read, and if the function runs for long.
 */
bool getter_call(struct getters *getters, uint64_t address,
		 const uint64_t arguments[GETTER_ARGUMENTS], uint64_t *result_out);
