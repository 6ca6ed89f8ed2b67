/*
 * line_namer.h: put the source lines of a CoreCLR process's stacks into its recording, so that it
 * needs no PDB later. Each address gets a Line event once its code is known. The types of dynamic
 * methods' parameters get TypeName events.
 */
#pragma once

#include "source/eventpipe/client.h"
#include "source/eventpipe/splice.h"
#include "symbols/options.h"

struct line_namer;

/** The arguments must outlive the result. */
struct line_namer *line_namer_create(const struct target *target,
				     const struct symbol_options *options, struct splice *splice);

/** This and the others accept NULL. */
void line_namer_destroy(struct line_namer *namer);

/** Learn from a block of any session. */
void line_namer_take(struct line_namer *namer, const struct eventpipe_session *session,
		     const struct nettrace_block *block);

/** The same for the addresses of one stack. */
void line_namer_take_stack(struct line_namer *namer, struct cursor stack);

/** Add the lines of the new addresses. */
void line_namer_flush(struct line_namer *namer);
