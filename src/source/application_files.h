/* application_files.h: what an application's own files say about which code is its own. */
#pragma once

#include "target/target.h"

/**
 * The value for ->evidence of struct owners, from the entry assembly's .deps.json or the manifest
 * of the jar that @target runs; or, with no @target, that the @command to be launched will. NULL if
 * there is neither. The caller frees it.
 */
char *application_files_read(const struct target *target, char **command);
