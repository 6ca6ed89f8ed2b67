/* debug_file.h: finding the file that holds what was stripped from a binary. */
#pragma once

#include "model/process_access.h"
#include "symbols/elf_file.h"
#include "symbols/options.h"

struct file_search {
	const char *path; /* of the binary, as its process names it */
	const char *build_id; /* may be empty */
	const char *link; /* the name in its debug link; may be empty */

	/** Whether @file, found at @path, is the one. @is_expected: by its name, it should be. */
	bool (*accept)(void *context, const struct elf_file *file, const char *path,
		       bool is_expected);
	void *context;
};

/** The first acceptable file among those that --symbols gives; or NULL. @options may be NULL. */
struct elf_file *debug_file_search(const struct file_search *search,
				   const struct symbol_options *options);

/**
 * The debug file of @binary, proven by its build id or checksum; or NULL. @path is the binary's, as
 * @process names it; without a process, as we do. If a file had the right name and was another
 * build's, *@mismatch_out becomes its path, on the heap.
 */
struct elf_file *debug_file_find(const struct elf_file *binary, const char *path,
				 const struct process_access *process,
				 const struct symbol_options *options, char **mismatch_out);

/** The compressed symbols that Fedora and its relatives leave in @binary; or NULL. */
struct elf_file *debug_file_embedded(const struct elf_file *binary);
