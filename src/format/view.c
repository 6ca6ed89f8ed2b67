/* view.c: what the writers of whole stacks, with several kinds of sample in a file, share. */
#include "format/writer.h"

size_t view_all_series(const struct view *view, const struct series **series_out)
{
	size_t count = 0;

	series_out[count++] = view->series;
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++) {
		const struct series *series = &view->profile->series[kind];

		if (series->is_named && series->weight && kind != view->series->kind)
			series_out[count++] = series;
	}
	return count;
}

uint64_t view_frame_bytes(const struct view *view)
{
	SCOPED(mem_drop) uint16_t *depths = stacks_depths(&view->profile->stacks);
	const struct series *series[SAMPLE_KINDS];
	size_t count = view_all_series(view, series);
	uint64_t frames = 0;

	for (size_t i = 0; i < count; i++)
		VEC_EACH (sample, &series[i]->samples)
			frames += depths[sample->stack];
	return frames * VIEW_FRAME_BYTES;
}

void view_unfold_stack(const struct profile *profile, const struct series *series, uint32_t stack,
		       id_list *frames_out)
{
	const struct stacks *stacks = &profile->stacks;

	for (frames_out->count = 0; stack; stack = stacks_parent(stacks, stack)) {
		uint32_t frame = stacks_frame(stacks, stack);
		uint32_t run = frame_folded_run(&profile->frames.items[frame]);

		if (!run) {
			VEC_PUSH(frames_out, frame);
			continue;
		}
		SCOPED(id_list_deinit) id_list folded = { 0 };

		stacks_unfold(stacks, run, &folded);
		for (size_t i = 0; i < folded.count; i++)
			VEC_PUSH(frames_out,
				 folded.items[series->is_inverted ? folded.count - 1 - i : i]);
	}
}
