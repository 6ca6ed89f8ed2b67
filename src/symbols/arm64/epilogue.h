/* epilogue.h: a jump may be a tail call, and only the instructions before it tell. */
#pragma once

#include "symbols/frame_rule.h"

#define EPILOGUE_BEHIND 16
#define EPILOGUE_WINDOW 64

/** As epilogue_rule(), for the instruction that lies EPILOGUE_BEHIND bytes into @window. */
struct frame_rule epilogue_rule_around(const uint8_t *window, size_t size);
