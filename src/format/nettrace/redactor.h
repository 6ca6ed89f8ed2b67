/* redactor.h: take the arguments out of a nettrace stream, in which every byte keeps its place. */
#pragma once

#include "format/nettrace/metadata.h"

/** Overwrite them in the bytes of @block, if that holds events. */
void nettrace_redact_block(const struct nettrace_metadata *metadata,
			   const struct nettrace_block *block);
