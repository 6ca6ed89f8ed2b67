#include "format/jfr/survey.h"

#define MAX_NOTED 1000000
#define MAX_FIRSTS 500000

/* With one event in fewer bytes than this, scanning for them is no slower than an index. */
#define DENSE_GAP 256

/* Each record's place depends on the one before, so the processor does not read ahead by itself. */
#define PREFETCH_DISTANCE 2048

typedef VEC(size_t) position_list;

static void position_list_deinit(position_list *list)
{
	free(list->items);
}

/* As in the JDK's own reader, the first value for a key is the one that counts. */
static void index_pools(struct jfr_chunk *chunk, size_t pos)
{
	struct cursor c = jfr_chunk_body(chunk, pos);

	chunk->pools_size += cursor_left(&c);
	jfr_integer(&c); /* the way to the previous such record */
	cursor_u8(&c); /* why it was written */
	for (size_t pools = jfr_count(&c); pools && !c.problem; pools--) {
		struct jfr_type *type = jfr_type_by_id(&chunk->types, jfr_integer(&c));

		if (!type) {
			cursor_fail(&c, "it is of a type that the metadata does not describe");
			break;
		}
		for (size_t count = jfr_count(&c); count && !c.problem; count--) {
			uint64_t key = jfr_integer(&c), value_pos = c.pos;

			jfr_skip(&c, type);
			jfr_chunk_reached(chunk, c.pos);
			if (c.problem)
				break;
			struct jfr_constant *constant =
				IDMAP_ITEM(&type->keys, &type->constants, key);
			constant->pos = constant->pos ?: value_pos;
		}
	}
	jfr_chunk_damaged(chunk, &c, "a pool of constants");
}

/* Each record of pools names the one before, so those beyond a damaged place can still be had. */
static void index_pools_beyond(struct jfr_chunk *chunk, size_t limit)
{
	for (uint64_t pos = chunk->header.last_pools_pos;
	     pos > limit && jfr_chunk_has_record(chunk, pos, JFR_RECORD_POOLS);) {
		struct cursor c = jfr_chunk_body(chunk, pos);
		uint64_t previous = pos + jfr_integer(&c);

		index_pools(chunk, pos);
		if (previous >= pos)
			break;
		pos = previous;
	}
}

static void forget_last_chunk(struct jfr_chunk *chunk)
{
	VEC_EACH (type, &chunk->types.list) {
		(*type)->count = (*type)->constants.count = 0;
		(*type)->is_dense = false;
		idmap_deinit(&(*type)->keys);
	}
	chunk->firsts.count = chunk->marks.count = chunk->pools_size = 0;
	chunk->ns_per_tick = 1e9 / (double)chunk->header.ticks_per_s;
	chunk->start_ns = (int64_t)(chunk->header.start_unix_ns - chunk->trace_start_unix_ns);
	chunk->start_ns = MAX(MIN(chunk->start_ns, INT64_MAX / 4), INT64_MIN / 4);
}

/* Count the events that begin from @pos up to @end, for as long as that is all they need. */
static size_t count_run(const struct jfr_chunk *chunk, size_t pos, size_t end)
{
	const uint8_t *data = chunk->data;

	end = MIN(end, chunk->size - MIN(chunk->size, JFR_ONE_BYTE));
	while (pos < end) {
		size_t size = data[pos], type_id = data[pos + 1];
		struct jfr_type *type = chunk->types.by_small_id[type_id];

		if ((size | type_id) >= JFR_ONE_BYTE || size < 2 || !type || !type->is_dense ||
		    type->is_noted)
			break;
		__builtin_prefetch(data + pos + PREFETCH_DISTANCE);
		type->count++;
		pos += size;
	}
	return pos;
}

/* For the record at @pos, which is whole. */
static ALWAYS_INLINE void survey_record(struct jfr_chunk *chunk, size_t pos, uint64_t type_id,
					position_list *notes)
{
	struct jfr_type *type = jfr_type_by_id(&chunk->types, type_id);

	while (UNLIKELY(pos >= chunk->marks.count * JFR_MARK_GAP))
		VEC_PUSH(&chunk->marks, pos);
	if (UNLIKELY(type_id == JFR_RECORD_POOLS))
		index_pools(chunk, pos);
	else if (type && type_id != JFR_RECORD_METADATA)
		type->count += type->is_event;
	if (type)
		type->is_dense |= type->count > MAX(JFR_FEW, pos / DENSE_GAP);
	if (type && !type->is_dense && chunk->firsts.count < MAX_FIRSTS)
		VEC_PUSH(&chunk->firsts, pos);
	if (UNLIKELY(type && type->is_noted) && notes->count < MAX_NOTED)
		VEC_PUSH(notes, pos);
}

/* Returns where the whole records end. */
static size_t survey_records(struct jfr_chunk *chunk, position_list *notes)
{
	size_t pos = JFR_HEADER_SIZE;

	while (pos < chunk->size) {
		struct jfr_record record = jfr_chunk_record(chunk, pos);

		if (UNLIKELY(record.c.problem))
			break;
		survey_record(chunk, pos, record.type_id, notes);
		pos = count_run(chunk, record.end, pos + JFR_MARK_GAP);
		jfr_chunk_reached(chunk, pos);
	}
	return pos;
}

static void uncount_repeated(struct jfr_chunk *chunk)
{
	size_t end = MIN(chunk->first_pos, chunk->events_end);

	for (size_t pos = JFR_HEADER_SIZE; pos < end;) {
		struct jfr_record record = jfr_chunk_record(chunk, pos);
		struct jfr_type *type = jfr_type_by_id(&chunk->types, record.type_id);

		if (type && type->count && record.type_id > JFR_RECORD_POOLS)
			type->count--;
		pos = record.end;
		jfr_chunk_reached(chunk, pos);
		chunk->has_all_firsts = false;
		chunk->first_pos = pos; /* a record begins here, whatever the other copy held */
	}
}

void jfr_survey(struct jfr_chunk *chunk,
		void (*note)(void *context, const struct jfr_type *type, const struct jfr_row *row),
		void *context)
{
	SCOPED(position_list_deinit) position_list notes = { 0 };

	forget_last_chunk(chunk);
	chunk->events_end = survey_records(chunk, &notes);
	if (chunk->events_end < chunk->size) {
		struct cursor failed = jfr_chunk_record(chunk, chunk->events_end).c;

		jfr_chunk_damaged(chunk, &failed, "a record");
		index_pools_beyond(chunk, chunk->events_end);
	}
	chunk->has_all_firsts = chunk->firsts.count < MAX_FIRSTS;
	uncount_repeated(chunk);
	VEC_EACH (at, &notes) {
		struct jfr_record record = jfr_chunk_record(chunk, *at);
		const struct jfr_type *noted = jfr_type_by_id(&chunk->types, record.type_id);
		struct jfr_row row;

		if (!noted || !noted->is_noted) /* the file has changed */
			continue;
		record.c.size = record.end;
		jfr_read_row(&record.c, noted, &row);
		if (!record.c.problem)
			note(context, noted, &row);
	}
}
