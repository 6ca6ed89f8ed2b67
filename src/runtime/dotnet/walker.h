/* walker.h: name and step through the frames of CoreCLR's JIT-compiled and precompiled code. */
#pragma once

#include "runtime/dotnet/lines.h"
#include "runtime/dotnet/methods.h"
#include "runtime/walker_input.h"

/** The code that a runtime has reported so far. Its owner keeps it up to date. */
struct dotnet_code {
	struct dotnet_methods methods;
	struct dotnet_lines lines;
	struct idmap unloaded_pages; /* where code has been unloaded */
	uint64_t settled_ns; /* all code that was loaded before this is in ->methods */
	bool is_whole; /* a rundown has completed, so code in no method is a stub */
};

void dotnet_code_deinit(struct dotnet_code *code);

/** Learn from an event, as dotnet_methods_read() does. */
void dotnet_code_read(struct dotnet_code *code, const struct event *event);

walker_creator dotnet_walker_create;
