/*
 * aot_namer.h: put the names of a NativeAOT program's methods into its recording.
 *
 * The runtime has no rundown of methods. So each address is named from the binary when a stack
 * first has it, with the events that CoreCLR would have sent, which other tools read too.
 */
#pragma once

#include "source/eventpipe/splice.h"
#include "symbols/options.h"
#include "target/target.h"

struct aot_namer;

/** NULL unless @target, which may be NULL, runs NativeAOT. The arguments must outlive the result.
 */
struct aot_namer *aot_namer_create(const struct target *target,
				   const struct symbol_options *options, struct splice *splice);

/** This and the others accept NULL. */
void aot_namer_destroy(struct aot_namer *namer);

/** Name what is new in a block of stacks. */
void aot_namer_take(struct aot_namer *namer, const struct nettrace_block *block);
