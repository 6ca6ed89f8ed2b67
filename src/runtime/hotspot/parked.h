/* parked.h: the stacks of a running JVM's unmounted virtual threads, read from its memory. */
#pragma once

#include "runtime/await_reader.h"

await_reader_opener hotspot_parked_open;
