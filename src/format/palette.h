/* palette.h: the colours of frames, the same in every flame graph. */
#pragma once

#include "model/profile.h"

struct palette_entry {
	const char *legend;
	int hue, saturation, lightness;
};

extern const struct palette_entry palette[FRAME_KINDS];

/** 0xRRGGBB: the colour of @kind, varied a little by @name so that neighbours differ. */
uint32_t palette_colour(enum frame_kind kind, const char *name);

/** 0xRRGGBB: from blue through grey to red, for a share of a profile, from 0 to 1, that changed. */
uint32_t palette_change(double before, double after);
