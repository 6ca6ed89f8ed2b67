#include "format/jfr/skim.h"

#define MIN_CHUNK_SIZE MIB
#define MAX_LEFT 65536

/* A guess is where so many plausible events end: a wrong start soon fails, or falls into step. */
#define EVENTS_IN_GUESS 16
#define MAX_GUESSES 4096

static ALWAYS_INLINE bool is_countable(const struct jfr_skim *skim, const uint8_t *record)
{
	return (record[0] | record[1]) < JFR_ONE_BYTE && record[0] >= 2 &&
	       skim->may_count[record[1]];
}

static size_t guess_start(const struct jfr_skim *skim)
{
	const struct jfr_chunk *chunk = skim->chunk;

	for (size_t pos = chunk->size / 2; pos < chunk->size / 2 + MAX_GUESSES; pos++) {
		const uint8_t *record = chunk->data + pos;
		int events = 0;

		for (; events < EVENTS_IN_GUESS && is_countable(skim, record); events++)
			record += record[0];
		if (events == EVENTS_IN_GUESS)
			return (size_t)(record - chunk->data);
	}
	return chunk->size;
}

/* It leaves a record after every gap of marks, and the first JFR_FEW of each type. */
static void skim_far_half(void *context)
{
	struct jfr_skim *skim = context;
	const struct jfr_chunk *chunk = skim->chunk;
	const uint8_t *data = chunk->data;
	uint32_t left_of_type[JFR_ONE_BYTE] = { 0 };
	size_t pos = skim->start_pos;

	while (pos < chunk->size && skim->left.count < MAX_LEFT) {
		struct jfr_record record = jfr_chunk_record(chunk, pos);
		size_t end = MIN(chunk->size - JFR_ONE_BYTE, pos + JFR_MARK_GAP);

		if (record.c.problem)
			break;
		VEC_PUSH(&skim->left, pos);
		if (record.type_id < JFR_ONE_BYTE)
			left_of_type[record.type_id]++;
		for (pos = record.end; pos < end && is_countable(skim, data + pos) &&
				       left_of_type[data[pos + 1]] > JFR_FEW;) {
			size_t size = data[pos];

			skim->counts[data[pos + 1]]++;
			pos += size;
		}
	}
	skim->end_pos = pos;
}

void jfr_skim_start(struct jfr_skim *skim, const struct jfr_chunk *chunk)
{
	*skim = (struct jfr_skim){ chunk, chunk->size, chunk->size };

	/* Of a chunk on file, few pages may be in memory at once. */
	if (chunk->size < MIN_CHUNK_SIZE || chunk->store->mapping)
		return;
	for (size_t id = JFR_RECORD_POOLS + 1; id < JFR_ONE_BYTE; id++) {
		const struct jfr_type *type = chunk->types.by_small_id[id];

		skim->may_count[id] = type && type->is_event && !type->is_noted;
	}
	skim->start_pos = guess_start(skim);
	if (skim->start_pos < chunk->size)
		task_start(&skim->task, skim_far_half, skim);
}

void jfr_skim_wait(struct jfr_skim *skim)
{
	if (skim->start_pos < skim->chunk->size)
		task_wait(&skim->task);
}
