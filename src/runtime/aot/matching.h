/* matching.h: finding, among the files that the user gives, the NativeAOT binary of a trace. */
#pragma once

#include "base/error.h"
#include "symbols/binary.h"

/** What the trace says. */
struct aot_evidence {
	const char *path;
	const char *build_id; /* may be empty */
	uint64_t load_address; /* may be 0 */
	const uint64_t *addresses; /* in its stacks */
	const bool *is_return; /* for each of them */
	size_t count;
};

/**
 * Open the binary, or else its debug file, and set ->load_address if it was not known. A file is
 * accepted by its build id where there is one, and by having a call before each return address.
 * *@binary_out is NULL if nothing suggests NativeAOT, neither the trace nor the files.
 */
MUST_CHECK struct error *aot_match(struct aot_evidence *evidence,
				   const struct symbol_options *options,
				   struct binary **binary_out);
