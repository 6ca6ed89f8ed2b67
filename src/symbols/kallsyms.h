/* kallsyms.h: the names of the running kernel's code, read at the first look-up. */
#pragma once

#include "model/frame.h"

struct kallsyms;

/** Never NULL. */
struct kallsyms *kallsyms_open(void);

/** The same for a file in the format of /proc/kallsyms. @path must outlive the result. */
struct kallsyms *kallsyms_open_path(const char *path);

/** Accepts NULL. */
void kallsyms_close(struct kallsyms *kallsyms);

/**
 * Describe the code at @address, with strings that last as long as @kallsyms. Fails if the kernel
 * hides its addresses from us (kptr_restrict), or lists no code there.
 */
bool kallsyms_frame(struct kallsyms *kallsyms, uint64_t address, struct frame_text *frame_out);

/** Read them now, and not at the first look-up. That takes some 50 ms. */
void kallsyms_load(struct kallsyms *kallsyms);
