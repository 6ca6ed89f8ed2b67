/* stretch.h: the bytecodes that an instruction can belong to, given the safepoints around it. */
#pragma once

#include "runtime/hotspot/safepoint_map.h"

/** Replace @out with those steps of @tree. There is at least one. */
void stretch_find(const struct inline_tree *tree, const struct neighbours *neighbours,
		  id_list *out);
