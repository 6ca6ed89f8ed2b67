/*
 * retention.h: a folder of files that are named by time, kept within a size, an age and its disk.
 *
 * Only files with such names count, so that others in the folder are safe. It remembers no names:
 * the folder is read again whenever a limit may have been reached. To make room, profiles go before
 * recordings, and the oldest first.
 */
#pragma once

#include "base/buffer.h"
#include "base/mem.h"
#include "base/slice.h"
#include "watch/journal.h"

#include <time.h>

/* Names end in these, or in ".pb.gz", ".nettrace" or ".jfr". */
#define RETENTION_ORDINARY_END ".exit.nettrace" /* it goes as early as a profile */
#define RETENTION_STACKS ".stacks.txt"
#define RETENTION_HEAP ".gcdump"

/** Those of watch's folder. */
extern const char *const retention_folder_extensions[];

enum removal_cause { REMOVED_FOR_AGE, REMOVED_FOR_SIZE, REMOVED_FOR_DISK, REMOVAL_CAUSES };

/** Set the first seven members; the rest is zeroes. */
struct retention {
	const char *path;
	const char *const *extensions; /* that of profiles, those of recordings, and NULL */
	struct journal *journal; /* is told what is removed */
	const char *size_option; /* that sets ->max_size, for the log */
	uint64_t max_size, max_age_ns; /* an age of 0 is no limit */
	bool is_for_user; /* under sudo, new folders belong to the user who ran it */

	uint64_t size, count; /* too high if another process has removed files since */
	time_t oldest;
	uint64_t evicted; /* files that were removed for lack of room */
	uint64_t unlogged[REMOVAL_CAUSES]; /* profiles removed since the last line about them */
	uint64_t log_due_ns;
};

struct stored {
	char *name;
	uint64_t size;
	time_t time;
};

typedef VEC(struct stored) stored_list;

void stored_list_deinit(stored_list *list);

/** Make the folder if it is missing, for its owner alone, and prove that we may write there. */
MUST_CHECK struct error *retention_open(struct retention *store);

/** Its files, the oldest first. */
stored_list retention_list(const struct retention *store);

/** "PATH/TIME-SERVICE-PID" and @extension, for a process with @labels. The caller frees it. */
char *retention_path(const struct retention *store, uint64_t unix_ns, const struct buffer *labels,
		     const char *extension);

/** What such a name tells. */
struct stored_name {
	uint64_t unix_ns, pid;
	struct slice service;
};

/** @name is one that retention_list() gave. */
struct stored_name retention_parse_name(const char *name);

/** Make room for the profile @content, and store it under such a name. */
MUST_CHECK struct error *retention_put(struct retention *store, uint64_t unix_ns,
				       const struct buffer *labels, const char *extension,
				       const struct buffer *content);

/** Append to @fd, a file that is being made in the folder. A full disk is given room. */
MUST_CHECK struct error *retention_append(struct retention *store, int fd, const void *data,
					  size_t size);

/** Read the folder again, and apply the limits. */
void retention_review(struct retention *store);

/** Call this now and then: it removes files that have grown too old, and logs what has gone. */
void retention_tend(struct retention *store);

/** Log the removals that have been held back, as they are for up to a minute. */
void retention_log_removals(struct retention *store);
