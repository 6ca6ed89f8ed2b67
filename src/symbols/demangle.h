/* demangle.h: C++ and Rust symbols as their source spells them. */
#pragma once

#include "base/buffer.h"

/** Append @symbol demangled; or as it is, if it is not mangled or would take too much. */
void demangle(struct buffer *out, const char *symbol);
