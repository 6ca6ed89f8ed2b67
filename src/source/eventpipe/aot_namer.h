/*
 * aot_namer.h: put the names of a NativeAOT program's methods into its recording.
 *
 * The runtime has no rundown of methods. So each address is named from the binary when a stack
 * first has it, with the events that CoreCLR would have sent, which other tools read too.
 */
#pragma once

#include "format/nettrace/metadata.h"
#include "source/eventpipe/splice.h"
#include "symbols/options.h"
#include "target/target.h"

struct aot_namer;

/**
 * NULL unless @target, which may be NULL, runs NativeAOT. The arguments must outlive the result.
 * Without a @splice it serves only aot_namer_name_type().
 */
struct aot_namer *aot_namer_create(const struct target *target,
				   const struct symbol_options *options, struct splice *splice);

/** This and the others accept NULL. */
void aot_namer_destroy(struct aot_namer *namer);

/** Name what is new in a block: the addresses of stacks, or the types that were allocated. */
void aot_namer_take(struct aot_namer *namer, const struct nettrace_metadata *metadata,
		    const struct nettrace_block *block);

/** If @event is the first allocation of a type, the payload of its OWN_TYPE_NAME; else NULL. */
const struct buffer *aot_namer_name_type(struct aot_namer *namer, const struct event *event);

/** Name the addresses of a stack that is in no block of the session. */
void aot_namer_take_stack(struct aot_namer *namer, struct cursor stack);

/** Have aot_namer_name_type() name each type once more. Accepts NULL. */
void aot_namer_forget_types(struct aot_namer *namer);
