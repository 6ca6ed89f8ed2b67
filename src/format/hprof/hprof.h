/* hprof.h: the JVM's heap dumps, as jmap, jcmd and -XX:+HeapDumpOnOutOfMemoryError write them. */
#pragma once

#include "format/heap_format.h"

/** What a 64-bit JVM's dump starts with: a version, the size of an id, and a time, here of 0. */
#define HPROF_HEADER "JAVA PROFILE 1.0.2\0\0\0\0\10\0\0\0\0\0\0\0\0"
#define HPROF_HEADER_SIZE (sizeof(HPROF_HEADER) - 1)

/** It reads in one pass, and takes the records in any order. */
extern const struct heap_format hprof_format;
