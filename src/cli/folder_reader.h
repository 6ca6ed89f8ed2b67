/*
 * folder_reader.h: reading single files of a folder of watch's, whole or for a part of their time.
 */
#pragma once

#include "cli/analysis.h"
#include "watch/folder.h"

/** Set the first two members; the rest is zeroes. */
struct folder_reader {
	struct analysis *analysis; /* whose --from and --to are the reader's to set */
	const char *path;

	struct label from, to;
	uint64_t unread; /* files that are damaged */
	char *first_damage;
};

/**
 * Read @file, and set its ->period. Of a recording, @part is read unless it is NULL. If the file is
 * damaged or has gone, *@profile_out is NULL. The profile is good until the next call.
 */
MUST_CHECK struct error *folder_reader_read(struct folder_reader *reader, struct folder_file *file,
					    const struct period *part,
					    struct profile **profile_out);
