/* manual.h: the manual pages of the verbs, from the tables that parse their options. */
#pragma once

#include "base/buffer.h"
#include "cli/args.h"

/** Append the page of @verb, as scdoc(5). */
void manual_page(struct buffer *out, const struct verb *verb, const struct option *options);

/** Append the entry of @verb in the program's own page. */
void manual_entry(struct buffer *out, const struct verb *verb);
