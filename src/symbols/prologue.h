/* prologue.h: work out a frame's layout from the instructions that build and leave it. */
#pragma once

#include "symbols/frame_rule.h"

/** No prologue that is understood is longer. */
#define PROLOGUE_MAX_SIZE (CPU_CALL_PUSHES ? 64 : 128)

/** The rule that holds once the @size bytes at @code, the start of a function, have run. */
struct frame_rule prologue_rule(const uint8_t *code, size_t size);

/**
 * If the @size bytes at @code are the rest of an epilogue, the rule before them; else RULE_NONE.
 */
struct frame_rule epilogue_rule(const uint8_t *code, size_t size);

/** That rule for the walk's frame. */
struct frame_rule epilogue_rule_at(const struct walk *walk);

/**
 * The rule for the walk's frame, whose function begins at @start; RULE_NONE if it cannot be read.
 */
struct frame_rule prologue_rule_at(const struct walk *walk, uint64_t start);

/** Move to the caller by such a @rule; or, where that cannot be right, by the frame pointer. */
bool prologue_step(const struct frame_rule *rule, struct walk *walk);
