#include "symbols/address_lines.h"

void address_lines_deinit(struct address_lines *lines)
{
	idmap_deinit(&lines->addresses);
	free(lines->lines.items);
}

void address_lines_set(struct address_lines *lines, struct profile *profile, uint64_t address,
		       const char *file, uint32_t line)
{
	*IDMAP_ITEM(&lines->addresses, &lines->lines, address) =
		(struct address_line){ profile_string(profile, file), line };
}

uint32_t address_lines_frame(const struct address_lines *lines, struct profile *profile,
			     uint64_t address, uint32_t frame)
{
	const struct address_line *place = IDMAP_LOOKUP(&lines->addresses, &lines->lines, address);
	struct frame placed = profile->frames.items[frame];

	if (!place || !place->line)
		return frame;
	placed.file = place->file;
	placed.line = place->line;
	return profile_intern_frame(profile, placed, IDMAP_NONE);
}
