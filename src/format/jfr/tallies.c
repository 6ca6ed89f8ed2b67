#include "format/jfr/tallies.h"

#define MAX_TALLIES 32768
#define BATCH_SIZE 128

/* Keys that collide cost a mispredicted branch, which takes as long as the rest of an event. */
#define ROOM_PER_TALLY 4

#define MAX_IN_WORD (((uint64_t)1 << 56) - 1)

/* jfr_tally_run() reads a record's size and type, its fields, and a word from within those. */
#define MAX_READ_SIZE (2 * (size_t)9 + JFR_MAX_SHAPE_SIZE + sizeof(uint64_t))

void jfr_tallies_deinit(struct jfr_tallies *tallies)
{
	for (size_t meaning = 0; meaning < JFR_ROLES; meaning++) {
		idmap_deinit(&tallies->by_meaning[meaning].index);
		free(tallies->by_meaning[meaning].list.items);
	}
}

void jfr_tallies_flush(struct jfr_tallies *tallies)
{
	for (size_t meaning = 0; meaning < JFR_ROLES; meaning++) {
		struct jfr_role_tallies *own = &tallies->by_meaning[meaning];

		VEC_EACH (tally, &own->list)
			tallies->add(tallies->context, &tally->sum);
		idmap_deinit(&own->index);
		own->list.count = 0;
		memset(own->shapes, 0, sizeof(own->shapes));
	}
	memset(tallies->by_plain_type, 0, sizeof(tallies->by_plain_type));
}

static struct jfr_occurrence occurrence_of(const struct jfr_role *role, const struct jfr_row *row)
{
	return (struct jfr_occurrence){ role,
					row->at[role->thread],
					row->at[role->stack],
					row->at[role->subject],
					row->at[role->time],
					1,
					row->at[role->amount] };
}

static ALWAYS_INLINE bool is_in_slot(const struct jfr_role *role, const struct jfr_tally *tally,
				     uint64_t time)
{
	return time - tally->slot < role->slot_ticks;
}

static ALWAYS_INLINE void count(struct jfr_tally *tally, uint64_t amount)
{
	tally->sum.count++;
	tally->sum.amount += amount < JFR_MAX_WEIGHT ? amount : 0;
}

/* The bytes that store @value, less their top bits. As words, they compare as the values do. */
static uint64_t stored(uint64_t value)
{
	value = (value & 0x000000000fffffff) | (value & 0x00fffffff0000000) << 4;
	value = (value & 0x00003fff00003fff) | (value & 0x0fffc0000fffc000) << 2;
	return (value & 0x007f007f007f007f) | (value & 0x3f803f803f803f80) << 1;
}

static void set_slot(const struct jfr_role *role, struct jfr_tally *tally, uint64_t time)
{
	uint64_t into = (time - role->first_slot) % role->slot_ticks;

	tally->slot = time - into;
	tally->stored_length = 0;
	if (time > MAX_IN_WORD)
		return;
	uint64_t end = time + MIN(role->slot_ticks - into, MAX_IN_WORD - time);

	tally->stored_slot = stored(time - MIN(into, time));
	tally->stored_length = stored(end) - tally->stored_slot;
}

/* Begin the tally of @key anew, with @event. */
static void renew(struct jfr_tallies *tallies, uint64_t key, struct jfr_occurrence event)
{
	struct jfr_role_tallies *own = &tallies->by_meaning[event.role->meaning];

	idmap_reserve(&own->index, own->list.count * ROOM_PER_TALLY);
	struct jfr_tally *tally = IDMAP_ITEM(&own->index, &own->list, key);

	if (tally->sum.count)
		tallies->add(tallies->context, &tally->sum);
	tally->key = key;
	tally->sum = event;
	tally->sum.count = tally->sum.amount = 0;
	set_slot(event.role, tally, event.time);
	count(tally, event.amount);
}

void jfr_tallies_take(struct jfr_tallies *tallies, const struct jfr_role *role,
		      const struct jfr_row *row)
{
	struct jfr_role_tallies *own = &tallies->by_meaning[role->meaning];
	struct jfr_occurrence event = occurrence_of(role, row);

	if (!role->is_tallied) {
		tallies->add(tallies->context, &event);
		return;
	}
	if (own->list.count >= MAX_TALLIES)
		jfr_tallies_flush(tallies);

	/* No key of jfr_tally_run() has all the top bits. */
	uint64_t hash = event.stack + (event.subject << 21) + (event.thread << 42);
	uint64_t key = hash * FIBONACCI_FACTOR | JFR_TOP_BITS;
	struct jfr_tally *tally = IDMAP_LOOKUP(&own->index, &own->list, key);

	if (tally && tally->sum.stack == event.stack && tally->sum.subject == event.subject &&
	    tally->sum.thread == event.thread && is_in_slot(role, tally, event.time))
		count(tally, event.amount);
	else
		renew(tallies, key, event);
}

static ALWAYS_INLINE uint32_t value_of(uint32_t bytes)
{
	bytes = (bytes & 0x007f007f) | (bytes & 0x7f007f00) >> 1;
	return (bytes & 0x00003fff) | (bytes & 0x3fff0000) >> 2;
}

/* An event whose keys are not decoded: their bytes, as they are stored, name its tally. */
struct plain_event {
	struct jfr_role_tallies *own;
	uint64_t keys, time; /* as stored */
	const uint8_t *record;
	uint32_t amount; /* as stored */
	uint32_t tally; /* or IDMAP_NONE */
};

/* The tallies for the events of a type; or NULL if those are not plain. */
static struct jfr_role_tallies *meet_type(struct jfr_tallies *tallies,
					  const struct jfr_chunk *chunk, size_t type_id)
{
	const struct jfr_type *type = chunk->types.by_small_id[type_id];

	if (type && type->role && type->role->is_plain)
		tallies->by_plain_type[type_id] = &tallies->by_meaning[type->role->meaning];
	return tallies->by_plain_type[type_id];
}

/*
 * Read the event at @pos, and return its size; or 0 if it is not plain. No branch depends on how
 * long an integer is, or on which type an event has: nothing foretells that.
 */
static ALWAYS_INLINE size_t read_plain(struct jfr_tallies *tallies, const struct jfr_chunk *chunk,
				       const uint8_t *record, struct plain_event *event_out)
{
	const uint8_t *fields = record + 2;
	size_t size = record[0], type_id = record[1], fields_size = size - 2;

	if (UNLIKELY(fields_size > JFR_MAX_SHAPE_SIZE || type_id >= 0x80)) {
		struct cursor c = { record, MAX_READ_SIZE };

		size = jfr_integer(&c);
		type_id = jfr_integer(&c);
		fields = record + c.pos;
		fields_size = size - c.pos;
		if (fields_size > JFR_MAX_SHAPE_SIZE || type_id >= JFR_SMALL_IDS)
			return 0;
	}
	struct jfr_role_tallies *own = tallies->by_plain_type[type_id];

	if (UNLIKELY(!own) && !(own = meet_type(tallies, chunk, type_id)))
		return 0;
	uint64_t ends = jfr_ends_of(fields, fields_size);
	struct jfr_shape *shape = &own->shapes[ends * FIBONACCI_FACTOR >> (64 - JFR_SHAPE_BITS)];

	if (UNLIKELY(shape->ends != ends))
		*shape = jfr_shape_of(chunk->types.by_small_id[type_id], fields, fields_size);
	if (UNLIKELY(!shape->is_plain))
		return 0;
	event_out->own = own;
	event_out->record = record;
	event_out->time = jfr_word_at(fields + shape->time_pos) & shape->time_mask;
	event_out->keys = jfr_word_at(fields + shape->keys_pos) & shape->keys_mask;
	event_out->amount = jfr_word_at(fields + shape->amount_pos) & shape->amount_mask;
	return size;
}

static ALWAYS_INLINE bool holds(const struct jfr_tally *tally, const struct plain_event *event)
{
	return tally->key == event->keys && event->time - tally->stored_slot < tally->stored_length;
}

/* For an event that found no tally for its time, though one before it may have made that since. */
static __attribute__((noinline)) void tally_slowly(struct jfr_tallies *tallies,
						   const struct jfr_chunk *chunk,
						   const struct plain_event *event)
{
	struct jfr_tally *tally = IDMAP_LOOKUP(&event->own->index, &event->own->list, event->keys);

	if (tally && holds(tally, event)) {
		count(tally, value_of(event->amount));
		return;
	}
	struct jfr_record record = jfr_chunk_record(chunk, (size_t)(event->record - chunk->data));
	const struct jfr_type *type = jfr_type_by_id(&chunk->types, record.type_id);
	struct jfr_row row;

	if (!type || !type->role) /* the file has changed */
		return;
	jfr_read_row(&record.c, type, &row);
	renew(tallies, event->keys, occurrence_of(type->role, &row));
}

/* Each step is done for all of a batch, so that the processor can wait for many loads at once. */
static void tally_batch(struct jfr_tallies *tallies, const struct jfr_chunk *chunk,
			struct plain_event *events, size_t size)
{
	bool is_full = false;

	for (struct plain_event *e = events; e < events + size; e++)
		e->tally = idmap_guess(&e->own->index, e->keys);
	for (struct plain_event *e = events; e < events + size; e++) {
		struct jfr_tally *list = e->own->list.items;

		if (LIKELY(e->tally != IDMAP_NONE && holds(&list[e->tally], e))) {
			count(&list[e->tally], value_of(e->amount));
			continue;
		}
		tally_slowly(tallies, chunk, e);
		is_full |= e->own->list.count >= MAX_TALLIES;
	}
	if (is_full) /* not before, since the batch holds numbers of tallies */
		jfr_tallies_flush(tallies);
}

size_t jfr_tally_run(struct jfr_tallies *tallies, const struct jfr_chunk *chunk, size_t pos,
		     size_t end)
{
	struct plain_event events[BATCH_SIZE], *e;
	const uint8_t *at = chunk->data + pos;
	const uint8_t *stop = chunk->data + MIN(end, chunk->size - MIN(chunk->size, MAX_READ_SIZE));

	do {
		for (e = events; e < events + BATCH_SIZE && at < stop; e++) {
			size_t size = read_plain(tallies, chunk, at, e);

			if (UNLIKELY(!size))
				break;
			at += size;
		}
		tally_batch(tallies, chunk, events, (size_t)(e - events));
	} while (e == events + BATCH_SIZE);
	return (size_t)(at - chunk->data);
}
