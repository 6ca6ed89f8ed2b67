/* processors.h: the processors that a thread may run on, by the kernel's own numbers. */
#pragma once

#include "model/stacks.h"

/** Some of them may be offline. The caller frees the list. */
id_list perf_processors(void);
