#include "format/jfr/chunk.h"

#define MAX_INDIRECTIONS 4
#define MAX_NAME_SIZE (16 * KIB) /* one string can be in any number of names */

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

bool jfr_chunk_has_record(const struct jfr_chunk *chunk, uint64_t pos, uint64_t type_id)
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

	if (jfr_chunk_has_record(chunk, chunk->header.metadata_pos, JFR_RECORD_METADATA))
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

struct cursor jfr_chunk_body(const struct jfr_chunk *chunk, size_t pos)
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

	/*
	 * Only a chunk that is cut has reason to lack it. The one before is likely to be the same.
	 */
	if (!pos && chunk->metadata.size && chunk->size < chunk->header.size)
		return true;
	if (!pos) {
		struct cursor c = jfr_chunk_cursor(chunk, 0);

		cursor_fail(&c, "it has no metadata, without which no event can be read");
		jfr_chunk_damaged(chunk, &c, "a chunk");
		return false;
	}

	struct cursor c = jfr_chunk_body(chunk, pos);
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

size_t jfr_chunk_mark_after(const struct jfr_chunk *chunk, size_t pos)
{
	size_t mark = pos / JFR_MARK_GAP + 1;

	return mark < chunk->marks.count ? chunk->marks.items[mark] : chunk->events_end;
}

void jfr_constant_row(const struct jfr_chunk *chunk, const struct jfr_type *type,
		      const struct jfr_constant *constant, struct jfr_row *row)
{
	struct cursor c = jfr_chunk_cursor(chunk, constant->pos);

	row->at[JFR_NAMED_FIELDS] = 0;
	jfr_read_mixed_row(&c, type, false, row);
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
