/* folder.h: whole folders of our own. */
#pragma once

#include "base/error.h"

#include <sys/stat.h>

/** Remove @path and all in it, following no link. */
void folder_remove(const char *path);

/**
 * Create a folder for its owner alone in the first temporary folder that has room for @size bytes,
 * and plenty to spare. Returns its full path, which the caller frees; or NULL.
 */
char *folder_make_temporary(uint64_t size);

/** Leave @path and all in it to its owner alone, who under sudo is the user who ran it. */
void folder_make_private(const char *path);

/**
 * Create @path and the folders above it, for their owner alone; if @is_for_user, that is the user
 * who ran sudo. Returns why one of them could not be made, or 0.
 */
int folder_make_all(const char *path, bool is_for_user);

bool folder_is_empty(const char *path);

/** Whether there is next to no room for more in the folder @path. */
bool folder_is_full(const char *path);

typedef struct error *folder_visitor(void *context, const char *path, const struct stat *status);

/** Call @visit for each regular file under @path, in order of name, until it fails. */
MUST_CHECK struct error *folder_each_file(const char *path, folder_visitor *visit, void *context);

/** The file that execvp() would run for @name, or NULL. The caller frees it. */
char *folder_find_program(const char *name);
