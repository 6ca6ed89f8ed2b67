/* sleepers.h: the stacks of sleeping threads, taken without waking them. */
#pragma once

#include "timers.h"

/**
 * Look at each thread once. One that sleeps is taken to have slept there since the last look, which
 * is right on average. Returns how many stacks were copied. After the @last look nothing is untold.
 */
size_t sleepers_visit(struct timers *timers, bool is_last);
