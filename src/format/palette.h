/* palette.h: the colours of frames, the same in every flame graph. */
#pragma once

#include "model/profile.h"

/** What a colour stands for: a kind of frame, or one of these. */
enum shade { SHADE_LIBRARY_INLINED = FRAME_KINDS, SHADE_LIBRARY_INTERPRETED, SHADES };

struct palette_entry {
	const char *legend;
	int hue, saturation, lightness;
	bool is_application;
};

extern const struct palette_entry palette[SHADES];

/**
 * The shade of @frame where its code ran as @kind. Whose code it is comes first, if that is known.
 */
enum shade palette_shade(const struct profile *profile, uint32_t frame, enum frame_kind kind);

/** 0xRRGGBB: the colour of @shade, varied a little by @name so that neighbours differ. */
uint32_t palette_colour(enum shade shade, const char *name);

/** 0xRRGGBB: from blue through grey to red, for a share of a profile, from 0 to 1, that changed. */
uint32_t palette_change(double before, double after);
