/* walker.h: name and step through Mono's frames, by the table that our module keeps. */
#pragma once

#include "runtime/walker_input.h"

#define MONO_MODULE_FILE "libmono-profiler-sideflame.so"

/** It takes the module to have started; see agent/mono/code_table.h. */
walker_creator mono_walker_create;
