/* options.h: where the user says that symbols can be found. */
#pragma once

#include "base/mem.h"

struct symbol_options {
	string_list paths; /* folders and files on our side */
	uint64_t load_address; /* of a NativeAOT program, if its trace lacks it; or 0 */
	bool maps_files; /* to share pages; a file that is cut meanwhile then ends the program */
	bool skips_lines; /* no output would show them */
};
