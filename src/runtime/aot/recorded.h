/*
 * recorded.h: a NativeAOT program as an EventPipe trace knows it. All zeroes is none.
 *
 * Its runtime reports no methods, only the program's load address in one module event.
 */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "runtime/dotnet/methods.h"
#include "symbols/address_stacks.h"

/** Before this .NET, a session that asks NativeAOT for samples gets none, and no error. */
#define AOT_FIRST_WITH_SAMPLER 10

struct aot_recorded {
	uint64_t load_address; /* 0 if it is not known */
	char *path, *build_id; /* either may be NULL */
};

void aot_recorded_deinit(struct aot_recorded *program);

/** Learn from the payload of a module event, if it is of such a program. */
void aot_recorded_read_module(struct aot_recorded *program, struct cursor c);

/**
 * Add to @methods those at the addresses in @stacks, from the files that --symbols gives; and tell
 * @profile why any stay unnamed. Fails if the trace needs those files and they are not its own.
 */
MUST_CHECK struct error *aot_recorded_name(struct aot_recorded *program,
					   const struct address_stacks *stacks,
					   struct dotnet_methods *methods, struct profile *profile);

/** If @address may be in the program, store the frame "module+0xoffset". */
bool aot_recorded_unnamed(const struct aot_recorded *program, struct profile *profile,
			  uint64_t address, uint32_t *frame_out);
