/* method_weights.h: what each method of a series weighs, alone and with all that it calls. */
#pragma once

#include "model/profile.h"

struct method_weight {
	uint64_t self, total; /* recursion counts once */
};

/** Indexed by frame; a function's weight is at its ->box. The caller frees it. */
struct method_weight *method_weights(const struct profile *profile, const struct series *series);
