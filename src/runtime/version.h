/* version.h: find a runtime's version in its binary. */
#pragma once

#include "base/util.h"

typedef char runtime_version[48];

/** Search the file @fd. Returns whether it has set @version. */
typedef bool version_finder(int fd, runtime_version version);

version_finder version_of_coreclr, version_of_aot, version_of_mono, version_of_jvm;

/** Take the version that @text starts with. Returns whether there is one. */
bool version_parse(const char *text, runtime_version version);
