#include "model/split_lines.h"

static uint32_t frame_for_line(struct profile *profile, uint32_t id)
{
	struct frame frame = profile->frames.items[id];

	if (!frame.line)
		return id;
	SCOPED(mem_drop)
	char *name = mem_printf("%s:%u", profile_frame_name(profile, id), frame.line);

	frame.name = profile_string(profile, name);
	return profile_intern_frame(profile, frame, IDMAP_NONE);
}

void split_lines(struct profile *profile, struct series *series)
{
	struct stacks *stacks = &profile->stacks;
	size_t count = stacks_count(stacks);
	SCOPED(mem_drop) uint32_t *map = mem_alloc(count, sizeof(*map));
	SCOPED(mem_drop) bool *is_used = mem_alloc(count, sizeof(*is_used));
	SCOPED(mem_drop) uint32_t *frames = mem_alloc(profile->frames.count, sizeof(*frames));

	VEC_EACH (sample, &series->samples)
		for (uint32_t stack = sample->stack; stack && !is_used[stack];
		     stack = stacks_parent(stacks, stack))
			is_used[stack] = true;
	for (uint32_t stack = 1; stack < count; stack++) {
		uint32_t frame = stacks_frame(stacks, stack);

		if (!is_used[stack])
			continue;
		frames[frame] = frames[frame] ?: frame_for_line(profile, frame);
		map[stack] = stacks_push(stacks, map[stacks_parent(stacks, stack)], frames[frame]);
	}
	series_renumber(series, map, count);
}
