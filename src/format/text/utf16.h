/* utf16.h: text that PowerShell's > has turned into UTF-16. */
#pragma once

#include "format/stream.h"

/** If @head starts with UTF-16's byte order mark, append it to @out as UTF-8 and return true. */
bool utf16_convert_head(struct bytes head, struct buffer *out);

/** A stream of the text of @inner, which starts so, as UTF-8. It takes ownership. */
struct stream *utf16_stream(struct stream *inner);
