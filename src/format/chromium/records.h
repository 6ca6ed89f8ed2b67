/* records.h: tracks for collections, compilations, waits for locks and exceptions. */
#pragma once

#include "base/output.h"
#include "model/profile.h"

/** Append the event that names a process or a thread; @kind is "process_name" or "thread_name". */
void chromium_add_name(struct buffer *out, const char *kind, uint64_t pid, uint64_t tid,
		       const char *name);

/** Append events to an array that has some. Returns how many were past the limit of their kind. */
uint64_t chromium_records_write(struct profile *profile, struct output *output);
