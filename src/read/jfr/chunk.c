#include "read/jfr/chunk.h"

#define MAX_INDIRECTIONS 4
#define MAX_NAME_SIZE (16 * KIB) /* one string can be in any number of names */
#define MAX_NOTED 1000000
#define MAX_FIRSTS 250000

typedef VEC(size_t) position_list;

static void position_list_deinit(position_list *list)
{
	free(list->items);
}

void jfr_chunk_deinit(struct jfr_chunk *chunk)
{
	jfr_types_deinit(&chunk->types);
	buffer_deinit(&chunk->metadata);
	free(chunk->firsts.items);
	free(chunk->marks.items);
}

bool jfr_chunk_damaged(struct jfr_chunk *chunk, const struct cursor *c, const char *place)
{
	if (c->problem && !chunk->problem) {
		chunk->problem = c->problem;
		chunk->problem_pos = c->problem_pos;
		chunk->problem_place = place;
	}
	return c->problem;
}

static bool is_record_at(const struct jfr_chunk *chunk, uint64_t pos, uint64_t type_id)
{
	if (pos < JFR_HEADER_SIZE || pos >= chunk->size)
		return false;
	struct jfr_record record = jfr_chunk_record(chunk, pos);

	return !record.c.problem && record.type_id == type_id;
}

/* The header names the last metadata. From JDK 14 on, a chunk that is cut may hold earlier ones. */
static size_t find_metadata(struct jfr_chunk *chunk)
{
	size_t found = 0;

	if (is_record_at(chunk, chunk->header.metadata_pos, JFR_RECORD_METADATA))
		return chunk->header.metadata_pos;
	for (size_t pos = JFR_HEADER_SIZE; pos < chunk->size;) {
		struct jfr_record record = jfr_chunk_record(chunk, pos);

		if (record.c.problem)
			break;
		if (record.type_id == JFR_RECORD_METADATA)
			found = pos;
		pos = record.end;
		jfr_chunk_reached(chunk, pos);
	}
	return found;
}

/* What follows a record's start time and duration. */
static struct cursor body_of(const struct jfr_chunk *chunk, size_t pos)
{
	struct jfr_record record = jfr_chunk_record(chunk, pos);

	record.c.size = record.end;
	jfr_integer(&record.c);
	jfr_integer(&record.c);
	return record.c;
}

bool jfr_chunk_load_types(struct jfr_chunk *chunk)
{
	size_t pos = find_metadata(chunk);

	/* Only a chunk that is cut has reason to lack it. The one before is likely to be the same.
	 */
	if (!pos && chunk->metadata.size && chunk->size < chunk->header.size)
		return true;
	if (!pos) {
		struct cursor c = jfr_chunk_cursor(chunk, 0);

		cursor_fail(&c, "it has no metadata, without which no event can be read");
		jfr_chunk_damaged(chunk, &c, "a chunk");
		return false;
	}

	struct cursor c = body_of(chunk, pos);
	jfr_integer(&c); /* its serial number */
	struct slice bytes = { (const char *)c.data + c.pos, cursor_left(&c) };
	if (bytes.size && bytes.size == chunk->metadata.size &&
	    !memcmp(bytes.text, chunk->metadata.data, bytes.size))
		return true;
	jfr_types_deinit(&chunk->types);
	jfr_types_parse(&chunk->types, &c);
	chunk->metadata.size = 0;
	if (jfr_chunk_damaged(chunk, &c, "the metadata"))
		return false;
	slice_print(&chunk->metadata, bytes);
	return true;
}

/* As in the JDK's own reader, the first value for a key is the one that counts. */
static void index_pools(struct jfr_chunk *chunk, size_t pos)
{
	struct cursor c = body_of(chunk, pos);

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
	     pos > limit && is_record_at(chunk, pos, JFR_RECORD_POOLS);) {
		struct cursor c = body_of(chunk, pos);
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
		idmap_deinit(&(*type)->keys);
	}
	chunk->firsts.count = chunk->marks.count = 0;
	chunk->ns_per_tick = 1e9 / (double)chunk->header.ticks_per_s;
	chunk->start_ns = (int64_t)(chunk->header.start_unix_ns - chunk->trace_start_unix_ns);
	chunk->start_ns = MAX(MIN(chunk->start_ns, INT64_MAX / 4), INT64_MIN / 4);
}

/* Count the events from @pos on for as long as that is all they need. Returns where it stopped. */
static size_t count_run(const struct jfr_chunk *chunk, size_t pos)
{
	const size_t most = 128; /* the sizes of most events, and their types, are below it */
	size_t end = MIN(chunk->size - MIN(chunk->size, most), pos + JFR_MARK_GAP);
	const uint8_t *data = chunk->data;

	while (pos < end) {
		size_t size = data[pos], type_id = data[pos + 1];
		struct jfr_type *type = chunk->types.by_small_id[type_id];

		if ((size | type_id) >= most || size < 2 || !type || type->count <= JFR_FEW ||
		    type->is_noted)
			break;
		type->count++;
		pos += size;
	}
	return pos;
}

void jfr_chunk_survey(struct jfr_chunk *chunk,
		      void (*note)(void *context, const struct jfr_type *type,
				   const struct jfr_row *row),
		      void *context)
{
	SCOPED(position_list_deinit) position_list notes = { 0 };
	size_t pos = JFR_HEADER_SIZE;

	forget_last_chunk(chunk);
	while (pos < chunk->size) {
		struct jfr_record record = jfr_chunk_record(chunk, pos);
		struct jfr_type *type = jfr_type_by_id(&chunk->types, record.type_id);

		if (UNLIKELY(record.c.problem)) {
			struct cursor failed = record.c;

			jfr_chunk_damaged(chunk, &failed, "a record");
			index_pools_beyond(chunk, pos);
			break;
		}
		while (UNLIKELY(pos >= chunk->marks.count * JFR_MARK_GAP))
			VEC_PUSH(&chunk->marks, pos);
		if (UNLIKELY(record.type_id == JFR_RECORD_POOLS))
			index_pools(chunk, pos);
		else if (type && record.type_id != JFR_RECORD_METADATA)
			type->count += type->is_event;
		if (UNLIKELY(type && type->count <= JFR_FEW) && chunk->firsts.count < MAX_FIRSTS)
			VEC_PUSH(&chunk->firsts, pos);
		if (UNLIKELY(type && type->is_noted) && notes.count < MAX_NOTED)
			VEC_PUSH(&notes, pos);
		pos = count_run(chunk, record.end);
		jfr_chunk_reached(chunk, pos);
	}
	chunk->events_end = pos;
	chunk->has_all_firsts = chunk->firsts.count < MAX_FIRSTS;
	VEC_EACH (at, &notes) {
		struct jfr_record record = jfr_chunk_record(chunk, *at);
		const struct jfr_type *noted = jfr_type_by_id(&chunk->types, record.type_id);
		struct jfr_row row;

		record.c.size = record.end;
		jfr_read_row(&record.c, noted, &row);
		if (!record.c.problem)
			note(context, noted, &row);
	}
}

size_t jfr_chunk_mark_after(const struct jfr_chunk *chunk, size_t pos)
{
	size_t mark = pos / JFR_MARK_GAP + 1;

	return mark < chunk->marks.count ? chunk->marks.items[mark] : chunk->events_end;
}

void jfr_constant_row(const struct jfr_chunk *chunk, const struct jfr_type *type,
		      const struct jfr_constant *constant, struct jfr_row *row)
{
	struct cursor c = jfr_chunk_cursor(chunk, constant->pos);

	jfr_read_row(&c, type, row);
}

bool jfr_field_text(const struct jfr_chunk *chunk, const struct jfr_field *field, uint64_t value,
		    size_t limit, struct buffer *out)
{
	const struct jfr_type *type = field->type;
	bool is_key = field->is_pooled;

	for (int i = 0; i < MAX_INDIRECTIONS && !field->is_array; i++) {
		const struct jfr_constant *constant = is_key ? jfr_constant(type, value) : NULL;
		struct cursor c = jfr_chunk_cursor(chunk, constant ? constant->pos : value);

		if (is_key && !constant)
			return false;
		if (type->is_simple) {
			field = type->fields;
			type = field->type;
			is_key = field->is_pooled;
			value = is_key ? jfr_integer(&c) : c.pos;
			continue;
		}
		enum jfr_string_form form = type->kind == JFR_STRING ?
						    jfr_string(&c, out, limit, &value) :
						    JFR_STRING_NULL;
		if (form != JFR_STRING_POOLED)
			return form == JFR_STRING_TEXT;
		is_key = true;
	}
	return false;
}

struct slice jfr_row_text(const struct jfr_chunk *chunk, const struct jfr_type *type,
			  const struct jfr_row *row, const char *name, struct buffer *out)
{
	uint8_t index = jfr_field_index(type, name);

	out->size = 0;
	if (index != JFR_NAMED_FIELDS)
		jfr_field_text(chunk, &type->fields[index], row->at[index], MAX_NAME_SIZE, out);
	return (struct slice){ buffer_text(out), out->size };
}
