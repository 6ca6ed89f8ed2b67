#include "format/palette.h"

#include <math.h>
#include <xxhash.h>

/* The application is green and the rest of managed code blue, however they were compiled. */
const struct palette_entry palette[SHADES] = {
	[FRAME_MANAGED] = { "application", 130, 52, 64, true },
	[FRAME_LIBRARY] = { "framework", 212, 66, 78 },
	[FRAME_UNNAMED] = { "no name", 0, 0, 76 },
	[FRAME_CUT] = { "missing root", 320, 55, 80 },
	[FRAME_LABEL] = { "thread or note", 260, 30, 84 },
	[FRAME_NATIVE] = { "native", 52, 72, 68 },
	[FRAME_KERNEL] = { "kernel", 20, 85, 72 },
	[FRAME_INLINED] = { "application, inlined", 135, 55, 80, true },
	[FRAME_INTERPRETED] = { "application, interpreted", 92, 55, 70, true },
	[FRAME_INFERRED] = { "inferred roots", 290, 45, 82 },
	[SHADE_LIBRARY_INLINED] = { "framework, inlined", 210, 70, 88 },
	[SHADE_LIBRARY_INTERPRETED] = { "framework, interpreted", 232, 55, 83 },
};

enum shade palette_shade(const struct profile *profile, uint32_t frame, enum frame_kind kind)
{
	enum owner owner = owners_of(&profile->owners, frame).owner;
	bool tells_compilation = kind == FRAME_INLINED || kind == FRAME_INTERPRETED;

	if (owner == OWNER_APPLICATION && kind != FRAME_UNNAMED && !tells_compilation)
		kind = FRAME_MANAGED;
	if (owner == OWNER_APPLICATION || owner == OWNER_NONE || !frame_kind_is_managed(kind))
		return (enum shade)kind;
	if (tells_compilation)
		return kind == FRAME_INLINED ? SHADE_LIBRARY_INLINED : SHADE_LIBRARY_INTERPRETED;
	return (enum shade)(owner == OWNER_KERNEL ? FRAME_KERNEL :
			    owner >= OWNER_NATIVE ? FRAME_NATIVE :
						    FRAME_LIBRARY);
}

static uint32_t channel(double phase, double hue, double saturation, double lightness)
{
	double k = fmod(phase + hue / 30, 12), reach = saturation * fmin(lightness, 1 - lightness);

	return (uint32_t)lround(255 * (lightness - reach * fmax(-1, fmin(fmin(k - 3, 9 - k), 1))));
}

uint32_t palette_colour(enum shade shade, const char *name)
{
	const struct palette_entry *entry = &palette[shade];
	uint64_t hash = XXH3_64bits(name, strlen(name));
	double hue = entry->hue + 360 + (*name ? (int)(hash % 25) - 12 : 0);
	double lightness = (entry->lightness + (*name ? (int)((hash >> 8) % 11) - 5 : 0)) / 100.0;
	double saturation = entry->saturation / 100.0;

	return channel(0, hue, saturation, lightness) << 16 |
	       channel(8, hue, saturation, lightness) << 8 | channel(4, hue, saturation, lightness);
}

/* As in viewer/palette.js. A change of a tiny share may well be chance, and is drawn paler. */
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
