/* pattern.h: how the command line names frames. */
#pragma once

#include "base/error.h"

#include <regex.h>

/**
 * Plain text matches whole words anywhere in a name; text with * matches the whole name. Both leave
 * out the parameter list unless they have a bracket, and take / and . for the same. /TEXT/ is a
 * regular expression to search for, and one that starts with .* must match the whole name.
 */
struct pattern {
	const char *text; /* borrowed */
	regex_t *regex; /* or NULL */
};

MUST_CHECK struct error *pattern_init(struct pattern *pattern, const char *text);
void pattern_deinit(struct pattern *pattern);
bool pattern_matches(const struct pattern *pattern, const char *name);
