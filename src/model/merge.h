/* merge.h: bring the samples of one profile into another. Both have had their filters applied. */
#pragma once

#include "model/profile.h"

/**
 * Add all of @part, which was read from @name, to @whole, which began empty. In time it comes after
 * the parts before it. Functions of the same name become one, whatever their modules.
 * Unless @root is NULL, its stacks go under a label of that name.
 */
MUST_CHECK struct error *merge_profile(struct profile *whole, struct profile *part,
				       const char *name, const char *root);

/** Add the series of @part that is of the kind of @series to it, as stacks of @profile. */
MUST_CHECK struct error *merge_series(struct profile *profile, struct series *series,
				      struct profile *part);
