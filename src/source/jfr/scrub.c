#include "source/jfr/scrub.h"

#include "base/mem.h"
#include "base/text.h"
#include "format/jfr/survey.h"

#include <endian.h>

#define HEADER_SIZE_POS 8
#define HEADER_POOLS_POS 16
#define HEADER_METADATA_POS 24
#define MAX_INTEGER_SIZE 9
#define NULL_STRING 0
#define UTF8_STRING 3

const char *const jfr_secret_events[] = {
	"InitialEnvironmentVariable",
	"InitialSystemProperty",
	"InitialSecurityProperty",
	"SecurityPropertyModification",
	"SystemProcess",
	"ProcessStart",
	"JavaAgent",
	"NativeAgent",
	"StringFlag", /* such as the command of -XX:OnError */
	"StringFlagChanged",
	NULL,
};

struct move {
	size_t from, to;
};

/* Records only shrink, so the chunk is rewritten in place, from its start on. */
struct scrubber {
	uint8_t *data;
	struct jfr_chunk chunk;
	size_t end; /* of what has been rewritten */
	VEC(struct move) moves; /* of the records that others point to */
};

static void scrubber_deinit(struct scrubber *s)
{
	jfr_chunk_deinit(&s->chunk);
	free(s->moves.items);
}

/* An integer may take more bytes than it needs. */
static void put_integer(uint8_t *at, size_t width, uint64_t value)
{
	for (size_t i = 0; i < width; i++, value >>= 7)
		at[i] = i + 1 == MAX_INTEGER_SIZE ?
				(uint8_t)value :
				(uint8_t)((value & 0x7f) | (i + 1 < width ? 0x80 : 0));
}

static void put_header_word(struct scrubber *s, size_t pos, uint64_t value)
{
	value = htobe64(value);
	memcpy(s->data + pos, &value, sizeof(value));
}

/* Each character keeps its size, so that nothing in the pool moves. */
static void blank_pooled_string(struct scrubber *s, uint64_t key)
{
	const struct jfr_constant *constant = jfr_constant(s->chunk.types.string, key);
	struct cursor c = jfr_chunk_cursor(&s->chunk, constant ? constant->pos : s->chunk.size);
	struct cursor after = c;

	jfr_string(&after, NULL, SIZE_MAX, &key);
	if (cursor_u8(&c) < UTF8_STRING || after.problem)
		return;
	size_t count = jfr_integer(&c);

	if (after.pos - c.pos == count) {
		memset(s->data + c.pos, '*', count);
		return;
	}
	for (size_t pos = c.pos; pos < after.pos; pos = c.pos) {
		jfr_integer(&c);
		put_integer(s->data + pos, c.pos - pos, '*');
	}
}

/* An event that Java code writes may leave its strings in the pool. */
static void blank_pooled_strings(void *context, const struct jfr_type *type,
				 const struct jfr_row *row)
{
	struct scrubber *s = context;

	for (uint32_t i = 0; i < MIN(type->field_count, JFR_NAMED_FIELDS); i++) {
		const struct jfr_field *field = &type->fields[i];
		struct cursor c = jfr_chunk_cursor(&s->chunk, row->at[i]);
		uint64_t key = row->at[i];

		if (field->type == s->chunk.types.string && !field->is_array &&
		    (field->is_pooled || jfr_string(&c, NULL, SIZE_MAX, &key) == JFR_STRING_POOLED))
			blank_pooled_string(s, key);
	}
}

static void keep(struct scrubber *s, size_t start, size_t end)
{
	memmove(s->data + s->end, s->data + start, end - start);
	s->end += end - start;
}

static size_t new_place(const struct scrubber *s, size_t pos)
{
	size_t count = VEC_COUNT_UP_TO(&s->moves, from, pos);

	return count && s->moves.items[count - 1].from == pos ? s->moves.items[count - 1].to : 0;
}

/* A record of pools says how far back the one before it is. */
static void relink_pools(struct scrubber *s, size_t pos)
{
	struct cursor c = jfr_chunk_body(&s->chunk, pos);
	size_t link_pos = c.pos, previous = new_place(s, pos + jfr_integer(&c));

	put_integer(s->data + link_pos, c.pos - link_pos, previous ? previous - s->end : 0);
}

/* Keep the string that @c is at up to its first space, or nothing of it. */
static void keep_first_word(struct scrubber *s, struct cursor c)
{
	size_t start = c.pos;
	bool is_utf8 = cursor_u8(&c) == UTF8_STRING;
	struct cursor text = cursor_sub(&c, is_utf8 ? jfr_count(&c) : 0);
	const uint8_t *space = text.size ? memchr(text.data, ' ', text.size) : NULL;
	size_t text_pos = c.pos - text.size, size = space ? (size_t)(space - text.data) : text.size;

	if (!is_utf8) {
		s->data[s->end++] = NULL_STRING;
		return;
	}
	put_integer(s->data + start + 1, text_pos - start - 1, size);
	keep(s, start, text_pos + size);
}

static bool keep_without_arguments(struct scrubber *s, const struct jfr_type *type, size_t pos)
{
	struct jfr_record record = jfr_chunk_record(&s->chunk, pos);
	struct cursor size = jfr_chunk_cursor(&s->chunk, pos);
	size_t new_pos = s->end;

	jfr_integer(&size);
	record.c.size = record.end;
	keep(s, pos, record.c.pos);
	for (const struct jfr_field *field = type->fields; field < type->fields + type->field_count;
	     field++) {
		struct cursor value = record.c;

		jfr_skip_field(&record.c, field);
		if (record.c.problem || record.c.pos == value.pos)
			return false;
		if (!strcmp(field->name, "javaArguments"))
			keep_first_word(s, value);
		else if (!strcmp(field->name, "jvmArguments") || !strcmp(field->name, "jvmFlags"))
			s->data[s->end++] = NULL_STRING;
		else
			keep(s, value.pos, record.c.pos);
	}
	put_integer(s->data + new_pos, size.pos - pos, s->end - new_pos);
	return true;
}

static bool rewrite_records(struct scrubber *s)
{
	const struct jfr_type *information =
		jfr_type_by_name(&s->chunk.types, "jdk.JVMInformation");

	for (size_t pos = JFR_HEADER_SIZE; pos < s->chunk.size;) {
		struct jfr_record record = jfr_chunk_record(&s->chunk, pos);
		const struct jfr_type *type = jfr_type_by_id(&s->chunk.types, record.type_id);

		if (record.c.problem)
			return false;
		if (record.type_id == JFR_RECORD_POOLS)
			relink_pools(s, pos);
		if (record.type_id <= JFR_RECORD_POOLS) {
			VEC_PUSH(&s->moves, (struct move){ pos, s->end });
			keep(s, pos, record.end);
		} else if (type == information) {
			if (!keep_without_arguments(s, type, pos))
				return false;
		} else if (!type || !type->is_noted) {
			keep(s, pos, record.end);
		}
		pos = record.end;
	}
	return true;
}

size_t jfr_scrub(uint8_t *data, size_t size)
{
	const struct jfr_store in_memory = { 0 };
	SCOPED(scrubber_deinit)
	struct scrubber s = { data,
			      { .data = data, .size = size, .store = &in_memory },
			      JFR_HEADER_SIZE };

	if (size < JFR_HEADER_SIZE || !jfr_header_parse(data, &s.chunk.header) ||
	    !s.chunk.header.ticks_per_s || !jfr_chunk_load_types(&s.chunk))
		return 0;
	VEC_EACH (type, &s.chunk.types.list)
		for (const char *const *name = jfr_secret_events; *name; name++)
			(*type)->is_noted |= text_starts_with((*type)->name, "jdk.") &&
					     !strcmp((*type)->name + strlen("jdk."), *name);
	jfr_survey(&s.chunk, blank_pooled_strings, &s);
	if (s.chunk.problem || !rewrite_records(&s))
		return 0;
	put_header_word(&s, HEADER_SIZE_POS, s.end);
	put_header_word(&s, HEADER_POOLS_POS, new_place(&s, s.chunk.header.last_pools_pos));
	put_header_word(&s, HEADER_METADATA_POS, new_place(&s, s.chunk.header.metadata_pos));
	return s.end;
}
