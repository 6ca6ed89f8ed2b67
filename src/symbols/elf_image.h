/*
 * elf_image.h: an ELF file made again from what a process has loaded of it, once the file is gone.
 */
#pragma once

#include "model/process_access.h"

/**
 * A scratch file with the code, call frame information, build id and exported symbols of the
 * library whose code from file offset @offset is mapped at @start; or -1. It has no writable data.
 */
int elf_image_copy(const struct process_access *process, uint64_t start, uint64_t offset);
