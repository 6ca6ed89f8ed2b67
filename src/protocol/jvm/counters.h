/* counters.h: a JVM's file of performance counters, hsperfdata, which is read without attaching. */
#pragma once

#include "base/cursor.h"
#include "target/mappings.h"

#define JVM_COUNTERS_MAX_SIZE (2 * MIB)

/** That file, for reading; or -1, as under -XX:-UsePerfData or -XX:+PerfDisableSharedMem. */
int jvm_counters_open(const struct target *target, const struct mappings *mappings);

/** Replace @out with that file, or with nothing. */
void jvm_counters_read(const struct target *target, const struct mappings *mappings,
		       struct buffer *out);

/** A cursor at the value of the counter @name; or an empty one. */
struct cursor jvm_counter(const struct buffer *counters, const char *name);
