/* folder.h: the files that watch has left in a folder, and the part of their time that is meant. */
#pragma once

#include "watch/retention.h"

enum folder_file_kind { FOLDER_PROFILE, FOLDER_RECORDING, FOLDER_STACKS, FOLDER_HEAP };

/** Times are since 1970. */
struct period {
	uint64_t from_ns, to_ns;
};

static inline struct period period_meet(struct period a, struct period b)
{
	uint64_t from_ns = MAX(a.from_ns, b.from_ns);

	return (struct period){ from_ns, MAX(from_ns, MIN(a.to_ns, b.to_ns)) };
}

static inline uint64_t period_length(struct period period)
{
	return period.to_ns - period.from_ns;
}

struct folder_file {
	enum folder_file_kind kind;
	char *name, *service;
	uint64_t pid;

	/* By its name and those of the next files; its reader can tell exactly. */
	struct period period;
};

typedef VEC(struct folder_file) folder_file_list;

void folder_file_list_deinit(folder_file_list *files);

/** The oldest first. It is empty if @path is no such folder. */
folder_file_list folder_list(const char *path);

/**
 * Read --from and --to, of which either may be NULL, for a folder that covers @all. Each is a date
 * and a time, a time of day, or a time since the start. A time of day is the last one that it
 * holds.
 */
MUST_CHECK struct error *folder_parse_range(const char *from, const char *to, struct period all,
					    struct period *range_out);
