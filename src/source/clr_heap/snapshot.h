/* snapshot.h: one consistent reading of a .NET heap, within the pause that is allowed. */
#pragma once

#include "runtime/clr/runtime.h"
#include "source/heap_source.h"

/**
 * Fill @graph. With @may_stop it stops the process for as much of the reading as the request
 * allows; the rest counts only if no GC runs meanwhile. It is ERROR_UNSUPPORTED if the process
 * cannot be stopped and collects too often.
 */
MUST_CHECK struct error *clr_snapshot(const struct heap_request *request,
				      struct clr_runtime *runtime, bool may_stop,
				      struct heap_graph *graph);
