/* writer.h: a folder as a zip file, written from the front so that it can go down a pipe. */
#pragma once

#include "base/output.h"

/** Append the files under @folder to the empty @output, in a folder called @name. */
MUST_CHECK struct error *zip_write_folder(struct output *output, const char *folder,
					  const char *name);
