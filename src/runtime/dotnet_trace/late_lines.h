/*
 * late_lines.h: the lines of a trace that was recorded without its PDBs, from those that --symbols
 * or --fetch-symbols gives. All zeroes is ready for use.
 */
#pragma once

#include "base/cursor.h"
#include "runtime/dotnet/lines.h"
#include "runtime/dotnet/methods.h"
#include "symbols/address_stacks.h"

struct late_lines {
	struct dotnet_lines lines; /* from the runtime's own maps, for other recorders' traces */
	struct frame_table places; /* from Line events that have an IL offset */
	struct idmap addresses;
	id_list place_ids;
};

void late_lines_deinit(struct late_lines *late);

/** Learn from an event that names code. @code is what dotnet_methods_read() made of it. */
void late_lines_read(struct late_lines *late, const struct profile *profile,
		     const struct event *event, const struct code_range *code);

/** Take a Line event. Its line, if it has one, goes to @methods at once. */
void late_lines_read_own(struct late_lines *late, struct profile *profile, struct cursor c,
			 struct dotnet_methods *methods);

/** After the last event, add to @methods the lines of the addresses in @stacks. */
void late_lines_finish(struct late_lines *late, struct profile *profile,
		       const struct address_stacks *stacks, struct dotnet_methods *methods);
