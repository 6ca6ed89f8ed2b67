/* known_code.h: what is known of code by its name alone. Names may have / in place of a dot. */
#pragma once

#include "model/owner.h"

/**
 * OWNER_PLATFORM or OWNER_PACKAGE for a method or class of a well-known library; else OWNER_NONE.
 */
enum owner known_library(const char *name);

/** OWNER_RUNTIME, OWNER_JIT or OWNER_GC for a runtime's own native code; else OWNER_NONE. */
enum owner known_runtime_code(const char *name, const char *module);

enum work_state known_work_state(const char *name);

/** How many bytes of the Java class @name say who wrote it: those of "com.shop.". May be 0. */
size_t known_vendor_length(const char *name);

/** Whether @name starts with the first @length bytes of @prefix. */
bool name_starts_with(const char *name, const char *prefix, size_t length);
