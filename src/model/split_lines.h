/* split_lines.h: for --lines, make each line of a function a function of its own. */
#pragma once

#include "model/profile.h"

/** In the stacks of @series, end the name of each frame that has a line in ":LINE". */
void split_lines(struct profile *profile, struct series *series);
