/* labels.h: version 6's lists of labels, such as activity ids. No output shows them. */
#pragma once

#include "base/cursor.h"

/** Step through the block under @c, which fails at damage. */
void nettrace_labels_check(struct cursor *c);
