/* lines.h: where a .NET process's JIT-compiled and precompiled code is in its source. */
#pragma once

#include "model/frame.h"
#include "runtime/dotnet/r2r_methods.h"
#include "symbols/pdb_files.h"

struct dotnet_assembly {
	char *path, *pdb_path; /* NULL if it was built without a PDB */
	struct pdb_id pdb_id;
	struct r2r_methods *precompiled; /* may be NULL */
};

/** Set ->pdbs up; the rest is zeroes. */
struct dotnet_lines {
	struct pdb_files pdbs;
	struct il_maps maps;
	struct idmap module_ids, file_ids;
	VEC(struct dotnet_assembly) modules, files; /* as events tell of them, and as mapped */
	size_t precompiled_size;
};

void dotnet_lines_deinit(struct dotnet_lines *lines);

/** Learn from an event that names code. @code is what dotnet_methods_read() made of it. */
void dotnet_lines_read(struct dotnet_lines *lines, const struct event *event,
		       const struct code_range *code);

/*
 * These two set ->file and ->line of @frame, with strings that last until the next call. If the PDB
 * is not there, they set ->path, ->build_id and ->offset for dotnet_lines_complete() instead.
 */

/** For @address in the method with the index @method at @start. Fails if its map has not come. */
bool dotnet_lines_jitted(struct dotnet_lines *lines, uint64_t start, uint32_t method,
			 uint64_t address, struct frame_text *frame);

/** For the byte at @offset in the assembly that the process has mapped from @path. */
void dotnet_lines_precompiled(struct dotnet_lines *lines, const char *path, uint64_t inode,
			      uint64_t offset, struct frame_text *frame);

/** Give @frame its line, if it was recorded without its PDB and @pdbs has that now. */
void dotnet_lines_complete(struct pdb_files *pdbs, struct frame_text *frame);
