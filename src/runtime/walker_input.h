/* walker_input.h: what a runtime's stack walker is made from. */
#pragma once

#include "symbols/binary.h"
#include "symbols/walk.h"
#include "target/target.h"

struct dotnet_code;

/** What the members point to outlives the walker. */
struct walker_input {
	const struct target *target;
	const struct process_access *process;
	struct loaded_binary library; /* by which it was detected; ->binary may be NULL */
	struct dotnet_code *code; /* if the runtime ->reports_jit_code */
};

/**
 * Returns NULL if the runtime cannot be walked. Then *@problem_out is a warning on the heap, or is
 * left alone if it is worth trying again later.
 */
typedef struct runtime_walker *walker_creator(const struct walker_input *input, char **problem_out);
