/* runtime_file.h: the library that a process's runtime is, or the program that it is a part of. */
#pragma once

#include "runtime/discover.h"
#include "symbols/elf_file.h"

/** All zeroes is none. */
struct runtime_file {
	struct elf_file *file;
	char *path; /* as the process names it */
	uint64_t bias; /* from the file's addresses to those in the process */
};

/** Call runtime_file_deinit() either way. */
bool runtime_file_init(struct runtime_file *runtime, const struct process *process);
void runtime_file_deinit(struct runtime_file *runtime);
