/*
 * trace_copy.h: take the arguments, environment and properties out of a trace that is being copied.
 */
#pragma once

#include "base/output.h"

struct trace_copy;

/** Filter what is written to @output, which is a JFR file if @is_jfr and else a nettrace file. */
struct trace_copy *trace_copy_create(struct output *output, bool is_jfr);

/** Accepts NULL. */
void trace_copy_destroy(struct trace_copy *copy);

/** The trace has ended. Returns how many bytes were left out, being too damaged to be searched. */
uint64_t trace_copy_finish(struct trace_copy *copy);
