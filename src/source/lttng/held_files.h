/*
 * held_files.h: keep open the files that the daemon writes, so that the trace can be saved even if
 * its folder is deleted. All zeroes holds none.
 */
#pragma once

#include "base/error.h"
#include "base/idmap.h"

struct held_file {
	char *name; /* its path inside the trace */
	int fd;
};

struct held_files {
	struct idmap inodes;
	VEC(struct held_file) list;
};

void held_files_deinit(struct held_files *files);

/** Hold the files under @folder that are not held yet. */
void held_files_add(struct held_files *files, const char *folder);

bool held_files_are_deleted(const struct held_files *files);

/** Copy them to a new temporary folder. The caller frees *@folder_out. */
MUST_CHECK struct error *held_files_restore(const struct held_files *files, char **folder_out);
