/* identify.h: say what a file is that is not a trace we read. */
#pragma once

#include "format/stream.h"

/** Completes "this is ..." for a file that starts with @head. */
const char *identify_foreign(struct bytes head);
