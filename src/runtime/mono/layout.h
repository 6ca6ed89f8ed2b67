/* layout.h: the frames that Mono's compiler builds, just in time or ahead of it. */
#pragma once

#include "mono/code_table.h"
#include "symbols/frame_rule.h"

/** The rule for the code of @entry when it is about to run the instruction at @offset. */
struct frame_rule mono_layout_at(const struct code_entry *entry, uint64_t offset);
