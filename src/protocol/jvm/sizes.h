/* sizes.h: the sizes in a JVM's replies. */
#pragma once

#include "base/util.h"

/** The size that follows @key in @text, as in "2446K"; or 0. */
uint64_t jvm_size_after(const char *text, const char *key);

/** The bytes of all objects, dead ones included, by the reply to GC.heap_info. */
uint64_t jvm_heap_used(const char *info);
