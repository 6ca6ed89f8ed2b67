#include "read/jfr/tallies.h"

#define MAX_TALLIES 32768
#define BATCH_SIZE 128

/* Keys that collide cost a mispredicted branch, which takes as long as the rest of an event. */
#define ROOM_PER_TALLY 4

/* An integer ends with the first of its bytes that lacks the top bit. */
#define TOP_BITS 0x8080808080808080
#define MAX_IN_WORD (((uint64_t)1 << 56) - 1)

/* jfr_tally_run() reads a record's size and type, its fields, and a word from within those. */
#define MAX_FIELDS_SIZE 32
#define MAX_READ_SIZE (2 * (size_t)9 + MAX_FIELDS_SIZE + sizeof(uint64_t))

void jfr_role_flush(struct jfr_role *role)
{
	VEC_EACH (tally, &role->tallies)
		role->add(role->context, &tally->sum);
	idmap_deinit(&role->index);
	free(role->tallies.items);
	memset(&role->tallies, 0, sizeof(role->tallies));
}

static void flush_if_full(struct jfr_role *role)
{
	if (role->tallies.count >= MAX_TALLIES)
		jfr_role_flush(role);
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
static void renew(struct jfr_role *role, uint64_t key, struct jfr_occurrence event)
{
	idmap_reserve(&role->index, role->tallies.count * ROOM_PER_TALLY);
	struct jfr_tally *tally = IDMAP_ITEM(&role->index, &role->tallies, key);

	if (tally->sum.count)
		role->add(role->context, &tally->sum);
	tally->sum = event;
	tally->sum.count = tally->sum.amount = 0;
	set_slot(role, tally, event.time);
	count(tally, event.amount);
}

void jfr_role_take(struct jfr_role *role, const struct jfr_row *row)
{
	struct jfr_occurrence event = occurrence_of(role, row);

	if (!role->is_tallied) {
		role->add(role->context, &event);
		return;
	}
	flush_if_full(role);

	/* No key of jfr_tally_run() has all the top bits. */
	uint64_t hash = event.stack + (event.subject << 21) + (event.thread << 42);
	uint64_t key = hash * 0x9e3779b97f4a7c15 | TOP_BITS;
	struct jfr_tally *tally = IDMAP_LOOKUP(&role->index, &role->tallies, key);

	if (tally && tally->sum.stack == event.stack && tally->sum.subject == event.subject &&
	    tally->sum.thread == event.thread && is_in_slot(role, tally, event.time))
		count(tally, event.amount);
	else
		renew(role, key, event);
}

static ALWAYS_INLINE uint64_t word_at(const uint8_t *at)
{
	uint64_t word;

	memcpy(&word, at, sizeof(word));
	return word;
}

/* A bit, in no useful order, for each of the first @size bytes that ends an integer. */
static ALWAYS_INLINE uint64_t ends_of(const uint8_t *fields, size_t size)
{
	static const uint8_t tops[2 * MAX_FIELDS_SIZE] = { [0 ... MAX_FIELDS_SIZE - 1] = 0x80 };
	typedef uint64_t two_words __attribute__((vector_size(16), aligned(1), may_alias));
	const two_words *words = (const two_words *)fields;
	const two_words *masks = (const two_words *)(tops + MAX_FIELDS_SIZE - size);
	two_words ends = (~words[0] & masks[0]) | (~words[1] & masks[1]) >> 2;

	return ends[0] | ends[1] >> 1;
}

static uint64_t mask_of(size_t size)
{
	return size < sizeof(uint64_t) ? ((uint64_t)1 << 8 * size) - 1 : UINT64_MAX;
}

static __attribute__((noinline)) struct jfr_shape shape_of(const struct jfr_type *type,
							   const uint8_t *fields, size_t size)
{
	const struct jfr_role *role = type->role;
	struct cursor c = cursor_over(fields, size);
	struct jfr_shape shape = { .ends = ends_of(fields, size) };
	size_t time_size = 0, keys_size = 0, amount_size = 0;

	for (uint32_t i = 0; i < type->field_count; i++) {
		uint8_t pos = (uint8_t)c.pos;

		jfr_integer(&c);
		if (c.problem || c.pos - pos > sizeof(uint64_t))
			return shape;
		if (i == role->time) {
			shape.time_pos = pos;
			time_size = c.pos - pos;
		}
		if (i == role->amount) {
			shape.amount_pos = pos;
			amount_size = c.pos - pos;
		}
		if (i == role->thread || i == role->stack || i == role->subject) {
			shape.keys_pos = keys_size ? shape.keys_pos : pos;
			keys_size = c.pos - shape.keys_pos;
		}
	}
	shape.time_mask = mask_of(time_size) & ~TOP_BITS;
	shape.keys_mask = mask_of(keys_size);
	shape.amount_mask = (uint32_t)mask_of(amount_size);
	shape.is_plain = keys_size <= sizeof(uint64_t) && amount_size <= sizeof(uint32_t);
	return shape;
}

static ALWAYS_INLINE uint32_t value_of(uint32_t bytes)
{
	bytes = (bytes & 0x007f007f) | (bytes & 0x7f007f00) >> 1;
	return (bytes & 0x00003fff) | (bytes & 0x3fff0000) >> 2;
}

/* An event whose keys are not decoded: their bytes, as they are stored, name its tally. */
struct plain_event {
	struct jfr_role *role;
	uint64_t keys, time; /* as stored */
	size_t pos;
	uint32_t amount; /* as stored */
	uint32_t tally; /* or IDMAP_NONE */
};

/*
 * Read the event at @pos, and return its size; or 0 if it is not plain. No branch depends on how
 * long an integer is, or on which type an event has: nothing foretells that.
 */
static ALWAYS_INLINE size_t read_plain(const struct jfr_chunk *chunk, size_t pos,
				       struct plain_event *event_out)
{
	struct cursor c = { chunk->data + pos, MAX_READ_SIZE };
	size_t size = jfr_integer(&c);
	const struct jfr_type *type = jfr_type_by_id(&chunk->types, jfr_integer(&c));
	struct jfr_role *role = type ? type->role : NULL;

	if (UNLIKELY(!role || !role->is_plain || size - c.pos > MAX_FIELDS_SIZE))
		return 0;
	const uint8_t *fields = c.data + c.pos;
	uint64_t ends = ends_of(fields, size - c.pos);
	uint64_t hash = ends * 0x9e3779b97f4a7c15;
	struct jfr_shape *shape = &role->shapes[hash >> (64 - JFR_SHAPE_BITS)];

	if (UNLIKELY(shape->ends != ends))
		*shape = shape_of(type, fields, size - c.pos);
	if (UNLIKELY(!shape->is_plain))
		return 0;
	event_out->role = role;
	event_out->pos = pos;
	event_out->time = word_at(fields + shape->time_pos) & shape->time_mask;
	event_out->keys = word_at(fields + shape->keys_pos) & shape->keys_mask;
	event_out->amount = word_at(fields + shape->amount_pos) & shape->amount_mask;
	return size;
}

static ALWAYS_INLINE bool holds(const struct jfr_tally *tally, const struct plain_event *event)
{
	return event->time - tally->stored_slot < tally->stored_length;
}

/* For an event that found no tally for its time, though one before it may have made that since. */
static __attribute__((noinline)) void tally_slowly(const struct jfr_chunk *chunk,
						   const struct plain_event *event)
{
	struct jfr_role *role = event->role;
	struct jfr_tally *tally = IDMAP_LOOKUP(&role->index, &role->tallies, event->keys);

	if (tally && holds(tally, event)) {
		count(tally, value_of(event->amount));
		return;
	}
	struct jfr_record record = jfr_chunk_record(chunk, event->pos);
	struct jfr_row row;

	jfr_read_row(&record.c, jfr_type_by_id(&chunk->types, record.type_id), &row);
	renew(role, event->keys, occurrence_of(role, &row));
}

/* Each step is done for all of a batch, so that the processor can wait for many loads at once. */
static void tally_batch(const struct jfr_chunk *chunk, struct plain_event *events, size_t size)
{
	bool has_full_role = false;

	for (struct plain_event *e = events; e < events + size; e++)
		e->tally = idmap_find(&e->role->index, e->keys);
	for (struct plain_event *e = events; e < events + size; e++) {
		struct jfr_tally *tallies = e->role->tallies.items;

		if (LIKELY(e->tally != IDMAP_NONE && holds(&tallies[e->tally], e))) {
			count(&tallies[e->tally], value_of(e->amount));
			continue;
		}
		tally_slowly(chunk, e);
		has_full_role |= e->role->tallies.count >= MAX_TALLIES;
	}
	/* Not before, since the batch holds numbers of tallies. */
	for (size_t i = 0; has_full_role && i < size; i++)
		flush_if_full(events[i].role);
}

size_t jfr_tally_run(const struct jfr_chunk *chunk, size_t pos)
{
	size_t end = MIN(chunk->events_end, chunk->size - MIN(chunk->size, MAX_READ_SIZE));
	struct plain_event events[BATCH_SIZE];
	size_t taken;

	end = MIN(end, pos + JFR_STEP_SIZE);
	do {
		for (taken = 0; taken < BATCH_SIZE && pos < end; taken++) {
			size_t size = read_plain(chunk, pos, &events[taken]);

			if (UNLIKELY(!size))
				break;
			pos += size;
		}
		tally_batch(chunk, events, taken);
	} while (taken == BATCH_SIZE);
	return pos;
}
