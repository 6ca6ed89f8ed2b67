/*
 * late_names.h: name, from the files that --symbols gives, frames that had no name or no line
 * when they were recorded. All zeroes is ready for use.
 */
#pragma once

#include "base/idmap.h"
#include "model/frame.h"
#include "symbols/pdb_files.h"

struct late_binary {
	struct binary *binary; /* NULL if none has that build id */
	struct aot_names *aot;
};

struct late_names {
	struct idmap build_ids;
	VEC(struct late_binary) binaries;
	struct pdb_files pdbs;
};

void late_names_deinit(struct late_names *names);

/** Replace @frame if it can be named; its strings then last until the next call. */
void late_names_complete(struct late_names *names, const struct symbol_options *options,
			 struct frame_text *frame);
