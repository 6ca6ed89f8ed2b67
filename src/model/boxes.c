#include "model/boxes.h"

#include "base/text.h"

void boxes_init(struct boxes *boxes, const struct profile *profile)
{
	const struct stacks *stacks = &profile->stacks;

	*boxes = (struct boxes){ stacks };
	if (profile->boxes.count == profile->frames.count)
		return;
	boxes->stacks = &boxes->merged;
	boxes->map = mem_alloc(stacks_count(stacks), sizeof(*boxes->map));
	for (uint32_t stack = 1; stack < stacks_count(stacks); stack++)
		boxes->map[stack] =
			stacks_push(&boxes->merged, boxes->map[stacks_parent(stacks, stack)],
				    profile->frames.items[stacks_frame(stacks, stack)].box);
}

void boxes_deinit(struct boxes *boxes)
{
	stacks_deinit(&boxes->merged);
	free(boxes->map);
}

/* The weight of each of the profile's stacks, with all that it calls. */
static uint64_t *weigh_stacks(const struct stacks *stacks, const struct series *series)
{
	uint64_t *totals = mem_alloc(stacks_count(stacks), sizeof(*totals));

	VEC_EACH (sample, &series->samples)
		totals[sample->stack] += sample->weight;
	for (uint32_t stack = (uint32_t)stacks_count(stacks); --stack;)
		totals[stacks_parent(stacks, stack)] += totals[stack];
	return totals;
}

uint8_t *boxes_weigh_kinds(const struct boxes *boxes, const struct profile *profile,
			   const struct series *series)
{
	const struct stacks *stacks = &profile->stacks;
	size_t count = stacks_count(boxes->stacks);
	uint8_t *kinds = mem_alloc(count, sizeof(*kinds));

	for (uint32_t stack = 1; stack < count; stack++)
		kinds[stack] = profile->frames.items[stacks_frame(boxes->stacks, stack)].kind;
	if (!boxes->map)
		return kinds;
	SCOPED(mem_drop) uint64_t *totals = weigh_stacks(stacks, series);
	SCOPED(mem_drop) uint64_t *most = mem_alloc(count, sizeof(*most));
	SCOPED(mem_drop) uint64_t *sums = mem_alloc(count, sizeof(*sums));
	bool has_kind[FRAME_KINDS] = { false };

	VEC_EACH (frame, &profile->frames)
		has_kind[frame->kind] = true;
	for (enum frame_kind kind = 0; kind < FRAME_KINDS; kind++) {
		if (!frame_kind_is_managed(kind) || !has_kind[kind])
			continue;
		memset(sums, 0, count * sizeof(*sums));
		for (uint32_t stack = 1; stack < stacks_count(stacks); stack++) {
			uint32_t box = boxes->map[stack];

			if (profile->frames.items[stacks_frame(stacks, stack)].kind != kind ||
			    (sums[box] += totals[stack]) <= most[box])
				continue;
			most[box] = sums[box];
			kinds[box] = kind;
		}
	}
	return kinds;
}

char *boxes_describe_line(const struct profile *profile, uint32_t frame)
{
	uint32_t line = profile->frames.items[frame].line;
	const char *file =
		text_basename(strtab_get(&profile->strings, profile->frames.items[frame].file));

	if (!line)
		return mem_strdup("");
	file = strrchr(file, '\\') ? strrchr(file, '\\') + 1 : file;
	return *file ? mem_printf("%s:%u", file, line) : mem_printf("line %u", line);
}

uint32_t *boxes_weigh_lines(const struct profile *profile, const struct series *series)
{
	const struct stacks *stacks = &profile->stacks;
	const struct frame *frames = profile->frames.items;
	uint32_t *best = mem_alloc(profile->frames.count, sizeof(*best));
	SCOPED(mem_drop) uint64_t *sums = mem_alloc(profile->frames.count, sizeof(*sums));

	if (profile->boxes.count != profile->frames.count) {
		SCOPED(mem_drop) uint64_t *totals = weigh_stacks(stacks, series);

		for (uint32_t stack = 1; stack < stacks_count(stacks); stack++)
			sums[stacks_frame(stacks, stack)] += totals[stack];
	}
	/* A box comes before its other frames. */
	for (uint32_t frame = 0; frame < profile->frames.count; frame++) {
		uint32_t *slot = &best[frames[frame].box];

		if (frames[frame].box == frame ||
		    (COMPARE(!frames[*slot].line, !frames[frame].line) ?:
			     COMPARE(sums[frame], sums[*slot])) > 0)
			*slot = frame;
	}
	return best;
}
