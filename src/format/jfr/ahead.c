#include "format/jfr/ahead.h"

/* The pages of a stretch may all be in memory at once, even if its chunk is on file. */
#define MAX_STRETCH_SIZE (16 * MIB)
#define MIN_STRETCH_SIZE (256 * KIB)
#define MIN_PLAIN_EVENTS 16384

/* The reader takes the smaller part, since it also names the stacks. */
#define NEAR_PERCENT 40

/* A stretch ends early once so much is kept, which is looked at after each step. */
#define MAX_KEPT 65536
#define STEP_SIZE (64 * KIB)

void jfr_ahead_deinit(struct jfr_ahead *ahead)
{
	jfr_tallies_deinit(&ahead->far);
	free(ahead->sums.items);
	free(ahead->left.items);
}

static void keep(void *context, const struct jfr_occurrence *o)
{
	struct jfr_ahead *ahead = context;

	VEC_PUSH(&ahead->sums, *o);
}

static size_t leave_record(struct jfr_ahead *ahead, size_t pos)
{
	struct jfr_record record = jfr_chunk_record(ahead->chunk, pos);
	const struct jfr_type *type = jfr_type_by_id(&ahead->chunk->types, record.type_id);

	if (type && (type->role || type->recorder))
		VEC_PUSH(&ahead->left, pos);
	return record.end;
}

static void tally_far_part(void *context)
{
	struct jfr_ahead *ahead = context;
	size_t pos = ahead->far_pos;

	while (pos < ahead->end_pos && ahead->sums.count + ahead->left.count < MAX_KEPT) {
		size_t next = jfr_tally_run(&ahead->far, ahead->chunk, pos,
					    MIN(pos + STEP_SIZE, ahead->end_pos));

		pos = next > pos ? next : leave_record(ahead, pos);
	}
	jfr_tallies_flush(&ahead->far);
	ahead->end_pos = pos;
}

static uint64_t count_plain(const struct jfr_types *types)
{
	uint64_t count = 0;

	VEC_EACH (type, &types->list)
		if ((*type)->role && (*type)->role->is_plain)
			count += (*type)->count;
	return count;
}

size_t jfr_ahead_start(struct jfr_ahead *ahead, size_t pos)
{
	const struct jfr_chunk *chunk = ahead->chunk;
	size_t size = MIN(chunk->events_end - pos, MAX_STRETCH_SIZE);
	bool pays = size >= MIN_STRETCH_SIZE && count_plain(&chunk->types) >= MIN_PLAIN_EVENTS;

	ahead->far.add = keep;
	ahead->far.context = ahead;
	ahead->sums.count = ahead->left.count = 0;
	ahead->far_pos = pays ? jfr_chunk_mark_after(chunk, pos + size * NEAR_PERCENT / 100) :
				chunk->events_end;
	ahead->end_pos = pos + size;
	if (ahead->far_pos < chunk->events_end)
		task_start(&ahead->task, tally_far_part, ahead);
	return ahead->far_pos;
}

size_t jfr_ahead_finish(struct jfr_ahead *ahead)
{
	struct jfr_tallies *near = ahead->near;

	if (ahead->far_pos == ahead->chunk->events_end)
		return ahead->far_pos;

	/* This names most of the stacks, while the thread is still at work. */
	jfr_tallies_flush(near);
	task_wait(&ahead->task);
	VEC_EACH (sum, &ahead->sums)
		near->add(near->context, sum);
	return ahead->end_pos;
}
