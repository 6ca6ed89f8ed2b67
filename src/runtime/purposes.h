/* purposes.h: what the methods of .NET's and Java's libraries are for. */
#pragma once

#include "model/sites.h"

/** A purpose_finder. It takes readable names and raw ones. */
enum purpose runtime_purpose_of(const char *method);

/** Whether @runtime, as a trace names it, is known to wait for each lock in a method that says so.
 */
bool runtime_names_lock_waits(const char *runtime);
