/* pdb_files.h: find the PDBs of a process's assemblies, and keep them. */
#pragma once

#include "base/idmap.h"
#include "model/process_access.h"
#include "symbols/options.h"
#include "symbols/pdb.h"
#include "symbols/pe_file.h"

/** Of all that one process's PDBs take in our memory. */
#define PDB_MAX_TOTAL_SIZE (256 * MIB)

/** Set the first three members; the rest is zeroes. Either pointer may be NULL. */
struct pdb_files {
	const struct process_access *process;
	const struct symbol_options *options;
	bool may_fetch;

	struct idmap ids;
	VEC(struct pdb *) pdbs; /* NULL for one that was not found */
	size_t total_size;
	char *refusal; /* a sentence on the first PDB that was there and could not be used */
};

/** The PDB that an assembly was built with. */
struct pdb_reference {
	const char *assembly; /* its path as the process names it; empty if it has no file */
	const char *built_path; /* of the PDB, on the machine that built it */
	const char *id; /* the text of a struct pdb_id */
};

/** The last part of a path, which may be from Windows. */
const char *pdb_file_name(const char *path);

void pdb_files_deinit(struct pdb_files *files);

/**
 * Look beside the assembly, inside it, where --symbols says, and on the symbol server. Only a PDB
 * with the right id is taken. Returns NULL if there is none.
 */
struct pdb *pdb_files_find(struct pdb_files *files, const struct pdb_reference *reference);
