/* memory.h: read a target's memory while it runs. */
#pragma once

#include "model/process_access.h"
#include "target/diagnosis.h"

/** A descriptor for the functions below; or -1, with errno set. It reads nothing after an exec. */
int target_memory_open(const struct target *target);

/** Copy up to @size bytes, stopping at a page that cannot be read. Returns how many. */
size_t target_memory_read(int fd, uint64_t address, void *data, size_t size);

/** For symbols/ and runtime/. It opens no files, and borrows *@fd. */
struct process_access target_memory_access(int *fd);

/** A check as in diagnosis.h: the memory cannot be read. @what: "its memory, which has X". */
bool diagnose_memory(struct diagnosis *diagnosis, const struct target *target, const char *what);
