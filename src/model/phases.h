/*
 * phases.h: the parts into which the application's call tree divides, for a profile in which no
 * single method stands out. The profile's ->owners must have been assigned.
 */
#pragma once

#include "model/charges.h"

/** Methods with all that they call, the heaviest first. No sample is in two of them. */
charged_method_list phases_find(const struct profile *profile, const struct series *series);
