/* columns.h: how much of a terminal's line clean UTF-8 text takes. */
#pragma once

#include "base/buffer.h"

/** Append as much of the @length bytes at @text as fits in @width columns; and if @pads, blanks. */
void columns_fit(struct buffer *out, const char *text, size_t length, size_t width, bool pads);
