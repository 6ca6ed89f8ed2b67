/* walker.h: name and step through Mono's frames, by the table that our module keeps. */
#pragma once

#include "symbols/walk.h"

/** Takes ownership of @table, the file of agent/mono/code_table.h. */
struct runtime_walker *mono_walker_create(int table);
