/* walker.h: the frames of a HotSpot JVM, from JDK 8 on, with nothing loaded into it. */
#pragma once

#include "runtime/walker_input.h"

/** A JVM that is still starting is read once it has; if that fails, the walker has a warning. */
walker_creator hotspot_walker_create;
