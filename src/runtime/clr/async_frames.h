/* async_frames.h: a suspended async method as a frame, with the line of its await. */
#pragma once

#include "runtime/clr/async.h"
#include "runtime/dotnet/methods.h"
#include "symbols/pdb_files.h"
#include "target/mappings.h"

/** Set the first four members; the rest is zeroes. */
struct async_frames {
	struct coreclr *clr;
	const struct target *target;
	struct pdb_files *pdbs;
	struct frame_table *table;

	/* Optional: with the methods that have run, frames get their parameters. */
	struct dotnet_methods *running;

	struct dotnet_methods methods;
	struct mappings mappings;
	struct idmap machines, places;
	id_list frames;
};

void async_frames_deinit(struct async_frames *frames);

/** The frame in ->table of a box of @type in @state. It has no line if the state is negative. */
uint32_t async_frames_find(struct async_frames *frames, const struct async_type *type,
			   int32_t state);
