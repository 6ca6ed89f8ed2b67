/*
 * scratch.h: a temporary folder, for libraries that want files by name. A process of its own
 * removes it when we close it or die, even by SIGKILL. All zeroes is none.
 */
#pragma once

#include "base/child.h"

struct scratch {
	char *path;
	struct child janitor; /* removes it when every copy of the channel is closed */
};

/** Create the folder, unless that is done. */
MUST_CHECK struct error *scratch_open(struct scratch *scratch);
void scratch_close(struct scratch *scratch);
