/* Every method stores a frame record at the bottom of its frame, and points at it. */
#include "symbols/arm64/cpu.h"

#include "runtime/mono/layout.h"
#include "symbols/a64.h"
#include "symbols/prologue.h"

/* A frame too large for one instruction takes up to this many more to release, and to return. */
#define LONGEST_EXIT (6 * A64_SIZE)

struct frame_rule mono_layout_at(const struct code_entry *entry, uint64_t offset)
{
	uint64_t exit = a64_moves_link(a64_at(entry->prologue), false) ? A64_SIZE : LONGEST_EXIT;

	if (entry->return_offset && offset - entry->return_offset < exit)
		return frameless_rule;
	return prologue_rule(entry->prologue, MIN(offset, sizeof(entry->prologue)));
}
