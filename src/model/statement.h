/* statement.h: the shape of an SQL statement, without the values in it. */
#pragma once

#include "base/buffer.h"

/** A longer statement is cut, and ends in "...". */
#define STATEMENT_MAX_SIZE 2000

/**
 * Append @sql on one line, without its comments, and with "?" for each literal or list of them.
 * The dialect is not known, so where dialects disagree on what is a literal, more is left out.
 */
void statement_scrub(struct buffer *out, const char *sql);
