/* virtual_threads.h: a JVM's unmounted virtual threads, which Thread.print leaves out. */
#pragma once

#include "target/diagnosis.h"

/**
 * Append them to @dump, the text of Thread.print, as format/thread_dump/reader.h describes; or else
 * why they could not be had. The JVM must be listening.
 */
void virtual_threads_append(const struct target *target, uint64_t timeout_ns, struct buffer *dump);
