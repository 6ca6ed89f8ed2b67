/*
 * landmarks.h: find the GC, the allocator and the type loader in a stripped libcoreclr.so.
 *
 * A few of their functions write to the stress log, and so can be found by the messages that they
 * refer to. Such frames stay without a name, and get a role.
 */
#pragma once

#include "symbols/module.h"

/** @binary must outlive the result. */
struct code_namer *coreclr_landmarks_namer(struct binary *binary);
