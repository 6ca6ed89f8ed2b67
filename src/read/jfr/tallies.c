#include "read/jfr/tallies.h"

#define MAX_TALLIES 32768

/* An integer ends with the first of its bytes that lacks the top bit. */
#define TOP_BITS 0x8080808080808080

/* jfr_tally_run() reads a record's size, type and time, and then two words. */
#define MAX_READ_SIZE (3 * (size_t)9 + 2 * sizeof(uint64_t))

void jfr_role_flush(struct jfr_role *role)
{
	VEC_EACH (tally, &role->tallies)
		role->add(role->context, tally);
	idmap_deinit(&role->index);
	free(role->tallies.items);
	memset(&role->tallies, 0, sizeof(role->tallies));
}

static struct jfr_occurrence occurrence_of(const struct jfr_role *role, const struct jfr_row *row)
{
	return (struct jfr_occurrence){
		role, row->at[role->thread], row->at[role->stack], row->at[role->subject],
		1,    row->at[role->amount], row->at[role->time]
	};
}

static ALWAYS_INLINE bool is_in_slot(const struct jfr_role *role,
				     const struct jfr_occurrence *tally, uint64_t time)
{
	return time - tally->slot < role->slot_ticks;
}

static ALWAYS_INLINE void count(struct jfr_occurrence *tally, uint64_t amount)
{
	tally->count++;
	tally->amount += amount < JFR_MAX_WEIGHT ? amount : 0;
}

/* Begin the tally of @key anew, with @event. */
static void renew(struct jfr_role *role, uint64_t key, struct jfr_occurrence event)
{
	if (role->tallies.count == MAX_TALLIES)
		jfr_role_flush(role);
	struct jfr_occurrence *tally = IDMAP_ITEM(&role->index, &role->tallies, key);

	if (tally->count)
		role->add(role->context, tally);
	*tally = event;
	tally->count = tally->amount = 0;
	tally->slot = event.time - (event.time - role->first_slot) % role->slot_ticks;
	count(tally, event.amount);
}

void jfr_role_take(struct jfr_role *role, const struct jfr_row *row)
{
	struct jfr_occurrence event = occurrence_of(role, row);

	if (!role->is_tallied) {
		role->add(role->context, &event);
		return;
	}
	/* No key of jfr_tally_run() has all the top bits. */
	uint64_t hash = event.stack + (event.subject << 21) + (event.thread << 42);
	uint64_t key = hash * 0x9e3779b97f4a7c15 | TOP_BITS;
	struct jfr_occurrence *tally = IDMAP_LOOKUP(&role->index, &role->tallies, key);

	if (tally && tally->stack == event.stack && tally->subject == event.subject &&
	    tally->thread == event.thread && is_in_slot(role, tally, event.time))
		count(tally, event.amount);
	else
		renew(role, key, event);
}

/* As the JDK and async-profiler write allocations: the time, the keys, then one size or two. */
bool jfr_role_is_plain(const struct jfr_role *role, const struct jfr_type *type)
{
	return role->is_tallied && type->is_integers && type->field_count <= JFR_NAMED_FIELDS &&
	       role->time == 0 && (role->subject == 3 || role->subject == 4) &&
	       role->amount == type->field_count - 1 &&
	       (role->amount == role->subject + 1 || role->amount == role->subject + 2) &&
	       (role->thread < role->subject || role->thread == JFR_NAMED_FIELDS) &&
	       (role->stack < role->subject || role->stack == JFR_NAMED_FIELDS);
}

static ALWAYS_INLINE uint64_t word_at(const uint8_t *at)
{
	uint64_t word;

	memcpy(&word, at, sizeof(word));
	return word;
}

/* All bits up to the lowest of @ends. */
static ALWAYS_INLINE uint64_t through_first(uint64_t ends)
{
	return ends ^ (ends - 1);
}

static ALWAYS_INLINE unsigned bits_through_first(uint64_t ends)
{
	return (unsigned)__builtin_ctzll(ends) + 1;
}

static ALWAYS_INLINE uint64_t value_of(uint64_t bytes)
{
	bytes = (bytes & 0x007f007f007f007f) | (bytes & 0x7f007f007f007f00) >> 1;
	bytes = (bytes & 0x00003fff00003fff) | (bytes & 0x3fff00003fff0000) >> 2;
	return (bytes & 0x000000000fffffff) | (bytes & 0x0fffffff00000000) >> 4;
}

static __attribute__((noinline)) void renew_at(const struct jfr_chunk *chunk, size_t pos,
					       uint64_t key)
{
	struct jfr_record record = jfr_chunk_record(chunk, pos);
	const struct jfr_type *type = jfr_type_by_id(&chunk->types, record.type_id);
	struct jfr_row row;

	jfr_read_row(&record.c, type, &row);
	renew(type->role, key, occurrence_of(type->role, &row));
}

/*
 * The keys are not decoded: their bytes, as they are stored, name the tally. And no branch depends
 * on how long a key or size is, or on which of the two types an event has: nothing foretells that.
 */
size_t jfr_tally_run(const struct jfr_chunk *chunk, size_t pos)
{
	size_t end = MIN(chunk->events_end, chunk->size - MIN(chunk->size, MAX_READ_SIZE));
	const uint8_t *data = chunk->data;

	for (end = MIN(end, pos + JFR_STEP_SIZE); pos < end;) {
		struct cursor c = { data + pos, MAX_READ_SIZE };
		size_t size = jfr_integer(&c);
		const struct jfr_type *type = jfr_type_by_id(&chunk->types, jfr_integer(&c));
		const struct jfr_role *role = type ? type->role : NULL;

		if (UNLIKELY(!role || !role->is_plain))
			break;
		uint64_t time = jfr_integer(&c);
		uint64_t keys = word_at(c.data + c.pos), ends = ~keys & TOP_BITS;

		/* There are three keys, after a duration or none. */
		ends &= ends - 1;
		ends &= ends - 1;
		ends &= ends - (role->subject - 3U);
		if (UNLIKELY(!ends))
			break;
		keys &= through_first(ends);
		c.pos += bits_through_first(ends) / 8;

		uint64_t sizes = word_at(c.data + c.pos), first_ends = ~sizes & TOP_BITS;
		unsigned has_two = role->amount - role->subject - 1U;

		ends = first_ends & (first_ends - has_two);
		if (UNLIKELY(!ends || c.pos + bits_through_first(ends) / 8 > size))
			break;
		sizes = (sizes & through_first(ends)) >>
			(bits_through_first(first_ends) & -has_two);

		struct jfr_occurrence *tally = IDMAP_LOOKUP(&role->index, &role->tallies, keys);
		if (LIKELY(tally && is_in_slot(role, tally, time)))
			count(tally, value_of(sizes));
		else
			renew_at(chunk, pos, keys);
		pos += size;
	}
	return pos;
}
