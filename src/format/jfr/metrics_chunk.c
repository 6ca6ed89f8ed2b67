/* The layout is that which MetadataReader.java and ChunkParser.java in openjdk/jdk read. */
#include "format/jfr/metrics_chunk.h"

#include "base/strtab.h"
#include "format/jfr/chunk.h"
#include "model/profile.h"

#define METADATA_ID 0x73666d6574726963 /* "sfmetric" */
#define HAS_COMPRESSED_INTEGERS 1
#define UTF8_STRING 3

/* Ids of types, which the metadata spells as text. */
#define LONG_ID "10"
#define DOUBLE_ID "11"
#define STRING_ID "12"
#define TIMESTAMP_ID "13"
#define TIMESPAN_ID "14"
#define EVENT_ID "15"
#define EVENT_TYPE 15

struct metadata {
	struct strtab strings;
	struct buffer tree;
};

/* Only a value of over 56 bits would differ from a varint, and a ninth byte holds 8 of them. */
static void add_integer(struct buffer *out, uint64_t value)
{
	buffer_add_varint(out, value & INT64_MAX);
}

static void add_big_endian(struct buffer *out, uint64_t value)
{
	buffer_add_le(out, __builtin_bswap64(value), 8);
}

/* Its size counts itself, and so is padded to four bytes. */
static void add_record(struct buffer *out, struct buffer *body)
{
	for (unsigned shift = 0; shift < 28; shift += 7)
		buffer_add_byte(out,
				(uint8_t)(((body->size + 4) >> shift & 0x7f) | (shift < 21) << 7));
	buffer_add(out, body->data, body->size);
	body->size = 0;
}

/* @words are its name, and then its attributes' names and values. Its @children come next. */
static void add_element(struct metadata *m, size_t children, const char *const *words, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		add_integer(&m->tree, strtab_intern(&m->strings, words[i], strlen(words[i])));
		if (!i)
			add_integer(&m->tree, count / 2);
	}
	add_integer(&m->tree, children);
}

#define ELEMENT(m, children, ...) \
	add_element(m, children, (const char *[]){ __VA_ARGS__ }, \
		    ARRAY_SIZE(((const char *[]){ __VA_ARGS__ })))

static void add_annotation_type(struct metadata *m, const char *name, const char *id)
{
	ELEMENT(m, 1, "class", "name", name, "id", id, "superType",
		"java.lang.annotation.Annotation");
	ELEMENT(m, 0, "field", "name", "value", "class", STRING_ID);
}

static void add_time_field(struct metadata *m, const char *name, const char *annotation)
{
	ELEMENT(m, 1, "field", "name", name, "class", LONG_ID);
	ELEMENT(m, 0, "annotation", "class", annotation, "value", "TICKS");
}

static void add_metadata(struct buffer *body)
{
	struct metadata m = { 0 };

	ELEMENT(&m, 2, "root");
	ELEMENT(&m, 6, "metadata");
	ELEMENT(&m, 0, "class", "name", "long", "id", LONG_ID);
	ELEMENT(&m, 0, "class", "name", "double", "id", DOUBLE_ID);
	ELEMENT(&m, 0, "class", "name", "java.lang.String", "id", STRING_ID);
	add_annotation_type(&m, "jdk.jfr.Timestamp", TIMESTAMP_ID);
	add_annotation_type(&m, "jdk.jfr.Timespan", TIMESPAN_ID);
	ELEMENT(&m, 2 + METRICS, "class", "name", "sideflame.Metrics", "id", EVENT_ID, "superType",
		"jdk.jfr.Event");
	add_time_field(&m, "startTime", TIMESTAMP_ID);
	add_time_field(&m, "duration", TIMESPAN_ID);
	for (enum metric metric = 0; metric < METRICS; metric++)
		ELEMENT(&m, 0, "field", "name", metric_table[metric].name, "class", DOUBLE_ID);
	ELEMENT(&m, 0, "region", "locale", "en_US", "gmtOffset", "0");

	buffer_add(body, (uint8_t[]){ JFR_RECORD_METADATA, 0, 0 }, 3); /* and no time or duration */
	add_integer(body, METADATA_ID);
	add_integer(body, strtab_count(&m.strings));
	for (uint32_t id = 0; id < strtab_count(&m.strings); id++) {
		buffer_add_byte(body, UTF8_STRING);
		add_integer(body, strlen(strtab_get(&m.strings, id)));
		buffer_add_text(body, strtab_get(&m.strings, id));
	}
	buffer_add(body, m.tree.data, m.tree.size);
	strtab_deinit(&m.strings);
	buffer_deinit(&m.tree);
}

void jfr_metrics_chunk_write(struct buffer *out, const struct metric_reading *readings,
			     size_t count)
{
	SCOPED(buffer_deinit) struct buffer records = { 0 };
	SCOPED(buffer_deinit) struct buffer body = { 0 };
	uint64_t start_ns = readings->time_ns - readings->window_ns;

	add_metadata(&body);
	add_record(&records, &body);
	for (const struct metric_reading *reading = readings; reading < readings + count;
	     reading++) {
		uint64_t bits[METRICS];

		add_integer(&body, EVENT_TYPE);
		add_integer(&body, reading->time_ns - reading->window_ns - start_ns);
		add_integer(&body, reading->window_ns);
		memcpy(bits, reading->values, sizeof(bits));
		for (enum metric metric = 0; metric < METRICS; metric++)
			add_big_endian(&body, bits[metric]);
		add_record(&records, &body);
	}
	size_t pools_pos = JFR_HEADER_SIZE + records.size;

	/* With no time, duration, earlier pools, flags or constants. */
	buffer_add(&body, (uint8_t[]){ JFR_RECORD_POOLS, 0, 0, 0, 0, 0 }, 6);
	add_record(&records, &body);
	const uint64_t words[] = {
		JFR_HEADER_SIZE + records.size,		pools_pos, JFR_HEADER_SIZE, start_ns,
		readings[count - 1].time_ns - start_ns, 0,	   NS_PER_S
	};

	buffer_add(out, JFR_MAGIC "\0\0\2\0\0", 8); /* version 2.0, which JDK 8 reads too */
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		add_big_endian(out, words[i]);
	buffer_add(out, (uint8_t[]){ 0, 0, 0, HAS_COMPRESSED_INTEGERS }, 4);
	buffer_add(out, records.data, records.size);
}

bool jfr_metrics_chunk_is(const struct jfr_chunk *chunk)
{
	struct cursor c = jfr_chunk_cursor(chunk, JFR_HEADER_SIZE + 4 + 3);

	return chunk->header.metadata_pos == JFR_HEADER_SIZE && jfr_integer(&c) == METADATA_ID;
}

static void take_event(struct jfr_metrics_reader *r, struct profile *profile,
		       const struct metric_reading *reading)
{
	if (!r->schema.count++) {
		for (enum metric metric = 0; metric < METRICS; metric++)
			r->fields[metric] = (struct field){ metric_table[metric].name, FIELD_FLOAT,
							    sizeof(double) };
		r->schema = (struct event_schema){
			"sideflame",
			"Metrics",
			.id = EVENT_TYPE,
			.payload = { "", FIELD_STRUCT, 0, METRICS, r->fields },
			.pointer_size = 8,
			.count = 1,
			.label = "sideflame.Metrics",
		};
	}
	profile->events->take(profile->events,
			      &(struct event){ .schema = &r->schema,
					       .time_ns = reading->time_ns,
					       .payload = (const uint8_t *)reading->values,
					       .payload_size = sizeof(reading->values),
					       .pid = profile->info.pid });
}

void jfr_metrics_chunk_read(struct jfr_metrics_reader *reader, const struct jfr_chunk *chunk,
			    struct profile *profile)
{
	uint64_t count = 0;

	for (size_t pos = JFR_HEADER_SIZE; pos < chunk->size;) {
		struct jfr_record record = jfr_chunk_record(chunk, pos);
		struct cursor *c = &record.c;
		struct metric_reading reading;

		c->size = pos = record.end;
		uint64_t unix_ns = chunk->header.start_unix_ns + jfr_integer(c);

		reading.window_ns = jfr_integer(c);
		unix_ns += reading.window_ns;
		reading.time_ns = unix_ns - MIN(chunk->trace_start_unix_ns, unix_ns);
		if (c->problem || record.type_id != EVENT_TYPE || unix_ns <= reader->last_unix_ns)
			continue;
		metric_values_clear(reading.values);
		for (enum metric metric = 0; metric < METRICS && cursor_left(c) >= 8; metric++)
			memcpy(&reading.values[metric],
			       &(uint64_t){ __builtin_bswap64(cursor_u64(c)) }, sizeof(double));
		reader->last_unix_ns = unix_ns;
		profile_add_metrics(profile, &reading);
		if (profile->events)
			take_event(reader, profile, &reading);
		count++;
	}
	profile->info.events += count;
	trace_info_count(&profile->info, "sideflame", "Metrics", EVENT_TYPE, count);
	trace_info_sort_counts(&profile->info);
}
