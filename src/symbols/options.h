/* options.h: where the user says that symbols can be found. */
#pragma once

#include "base/mem.h"

enum symbol_file { SYMBOL_DEBUG_FILE, SYMBOL_PDB };

struct symbol_options {
	string_list paths; /* folders and files on our side */
	uint64_t load_address; /* of a NativeAOT program, if its trace lacks it; or 0 */
	bool maps_files; /* to share pages; a file that is cut meanwhile then ends the program */

	/*
	 * Get the file for a build id, or for a PDB's id and file name, and return its path on the
	 * heap; or NULL. It can take minutes, so it is not for use while recording. Optional.
	 */
	char *(*fetch)(void *context, enum symbol_file kind, const char *id, const char *name);
	void *fetch_context;
};

/** Whether @options, which may be NULL, offer files for a trace that has been recorded. */
static inline bool symbol_options_have_source(const struct symbol_options *options)
{
	return options && (options->paths.count || options->fetch);
}
