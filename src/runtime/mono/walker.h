/* walker.h: name and step through Mono's frames, by the table that our module keeps. */
#pragma once

#include "mono/code_table.h"
#include "runtime/walker_input.h"

#define MONO_MODULE_FILE "libmono-profiler-sideflame.so"
#define MONO_TABLE_FILE "memfd:" CODE_TABLE_NAME

/** Returns NULL until the module has started. */
walker_creator mono_walker_create;
