/* purposes.h: what the methods of .NET's and Java's libraries are for. */
#pragma once

#include "model/sites.h"

/** A purpose_finder. It takes readable names and raw ones. */
enum purpose runtime_purpose_of(const char *method);

/** Whether in @runtime, as a trace names it, every wait for a lock shows in the stack trace. */
bool runtime_names_lock_waits(const char *runtime);

/** Whether a thread, by the kernel's @name for it, may be the one that runs finalizers. */
bool runtime_is_finalizer_thread(const char *name);

/** Whether that thread is running a finalizer, if it has @method on its stack. */
bool runtime_is_finalizer(const char *method);
