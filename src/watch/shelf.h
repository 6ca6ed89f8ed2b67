/*
 * shelf.h: a folder of files that are named by time, kept within a size and an age.
 *
 * Only files with such names count, so that others in the folder are safe. It remembers no names:
 * the folder is read again whenever a limit may have been reached.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/mem.h"

#include <time.h>

/** Set the first four members; the rest is zeroes. */
struct shelf {
	const char *path;
	const char *const *extensions; /* ends in NULL */
	uint64_t max_size, max_age_ns; /* an age of 0 is no limit */

	uint64_t size, count; /* too high if another process has removed files since */
	time_t oldest;
	uint64_t evicted; /* files that were removed for lack of room */
};

struct shelved {
	char *name;
	uint64_t size;
	time_t time;
};

typedef VEC(struct shelved) shelved_list;

void shelved_list_deinit(shelved_list *list);

/** Make the folder with @mode if it is missing, prove that it can be written, and apply the limits.
 */
MUST_CHECK struct error *shelf_open(struct shelf *shelf, unsigned mode);

/** Its files, the oldest first. */
shelved_list shelf_list(const struct shelf *shelf);

/** "PATH/TIME-SERVICE-PID" and @extension, for a process with @labels. The caller frees it. */
char *shelf_path(const struct shelf *shelf, uint64_t unix_ns, const struct buffer *labels,
		 const char *extension);

/** Make room for @content, and store it under such a name with the first extension. */
MUST_CHECK struct error *shelf_put(struct shelf *shelf, uint64_t unix_ns,
				   const struct buffer *labels, const struct buffer *content);

/** Read the folder again, and apply the limits. */
void shelf_review(struct shelf *shelf);

/** The same, but only if a file has grown too old. */
void shelf_expire(struct shelf *shelf);
