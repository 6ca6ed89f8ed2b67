#include "format/palette.h"

#include <math.h>
#include <xxhash.h>

const struct palette_entry palette[FRAME_KINDS] = {
	[FRAME_MANAGED] = { "application", 130, 52, 67 },
	[FRAME_LIBRARY] = { "framework", 205, 62, 76 },
	[FRAME_UNNAMED] = { "no name", 0, 0, 76 },
	[FRAME_CUT] = { "missing root", 320, 55, 80 },
	[FRAME_LABEL] = { "thread or note", 260, 30, 84 },
	[FRAME_NATIVE] = { "native", 52, 72, 68 },
	[FRAME_KERNEL] = { "kernel", 20, 85, 72 },
	[FRAME_INLINED] = { "inlined", 172, 55, 66 },
	[FRAME_INTERPRETED] = { "interpreted", 92, 50, 80 },
	[FRAME_INFERRED] = { "inferred roots", 290, 45, 82 },
};

static uint32_t channel(double phase, double hue, double saturation, double lightness)
{
	double k = fmod(phase + hue / 30, 12), reach = saturation * fmin(lightness, 1 - lightness);

	return (uint32_t)lround(255 * (lightness - reach * fmax(-1, fmin(fmin(k - 3, 9 - k), 1))));
}

uint32_t palette_colour(enum frame_kind kind, const char *name)
{
	const struct palette_entry *entry = &palette[kind];
	uint64_t hash = XXH3_64bits(name, strlen(name));
	double hue = entry->hue + 360 + (*name ? (int)(hash % 25) - 12 : 0);
	double lightness = (entry->lightness + (*name ? (int)((hash >> 8) % 11) - 5 : 0)) / 100.0;
	double saturation = entry->saturation / 100.0;

	return channel(0, hue, saturation, lightness) << 16 |
	       channel(8, hue, saturation, lightness) << 8 | channel(4, hue, saturation, lightness);
}

/* As in viewer/colours.js. A change of a tiny share may well be chance, and is drawn paler. */
uint32_t palette_change(double before, double after)
{
	static const int same[] = { 226, 229, 233 }, grown[] = { 250, 105, 90 },
			 shrunk[] = { 90, 160, 250 };
	const int *goal = after > before ? grown : shrunk;
	double strength = pow(fabs(after - before) / (fmax(before, after) + 0.002), 0.7);
	uint32_t colour = 0;

	for (size_t i = 0; i < ARRAY_SIZE(same); i++)
		colour = colour << 8 | (uint32_t)lround(same[i] + strength * (goal[i] - same[i]));
	return colour;
}
