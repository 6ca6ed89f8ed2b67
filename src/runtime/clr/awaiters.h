/*
 * awaiters.h: put the samples of a resumed async method under the methods that await it.
 *
 * Its thread has only the thread pool's frames beneath it. The agent copies the boxes that the
 * stack points to, and their continuations; the box whose state machine the frame points to, and
 * that has the frame's type, tells the callers.
 */
#pragma once

#include "runtime/await_reader.h"

async_walker_creator clr_awaiters_create;
