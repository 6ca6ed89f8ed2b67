#include "format/nettrace/writer.h"

#include "base/wait.h"

#include <inttypes.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

/* A reader keeps the stacks since the last sequence point. */
#define MAX_STACKS 4096
#define MAX_THREAD_NAME 256

/* The headers of one block of each kind, with a sequence point and the end. */
#define FRAMING_SIZE 128

enum block_kind {
	BLOCK_END,
	BLOCK_TRACE,
	BLOCK_EVENTS,
	BLOCK_TYPES,
	BLOCK_SEQUENCE_POINT,
	BLOCK_STACKS,
	BLOCK_THREADS,
	BLOCK_REMOVALS,
};

enum type_code { CODE_U64 = 12, CODE_UTF16Z = 18, CODE_ARRAY, CODE_VARUINT = 21, CODE_UTF8 = 23 };
enum option_kind { OPTION_LEVEL = 8, OPTION_VERSION };
enum thread_info { THREAD_NAME = 1, THREAD_PID, THREAD_TID };

static void add_string(struct buffer *out, const char *text, size_t limit)
{
	size_t size = strnlen(text, limit);

	buffer_add_varint(out, size);
	buffer_add(out, text, size);
}

/* Append @content after its 16-bit size, and empty it. */
static void add_sized(struct buffer *out, struct buffer *content)
{
	buffer_add_le(out, content->size, 2);
	buffer_add(out, content->data, content->size);
	content->size = 0;
}

static void add_block(struct v6_writer *w, enum block_kind kind, struct buffer *head,
		      struct buffer *body)
{
	buffer_add_le(&w->out, (uint64_t)kind << 24 | (head->size + body->size), 4);
	buffer_add(&w->out, head->data, head->size);
	buffer_add(&w->out, body->data, body->size);
	head->size = body->size = 0;
}

static void add_date(struct buffer *out, uint64_t start_ns)
{
	uint64_t unix_ns = wait_unix_ns() - (wait_now_ns() - start_ns);
	struct tm t;

	gmtime_r(&(time_t){ (time_t)(unix_ns / NS_PER_S) }, &t);
	const int parts[] = { t.tm_year + 1900, t.tm_mon + 1,
			      t.tm_wday,	t.tm_mday,
			      t.tm_hour,	t.tm_min,
			      t.tm_sec,		(int)(unix_ns % NS_PER_S / NS_PER_MS) };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		buffer_add_le(out, (uint64_t)parts[i], 2);
}

static void add_key(struct buffer *out, const char *key, uint64_t value)
{
	SCOPED(mem_drop) char *text = mem_printf("%" PRIu64, value);

	add_string(out, key, SIZE_MAX / 2);
	add_string(out, text, SIZE_MAX / 2);
}

void v6_writer_init(struct v6_writer *writer, const struct v6_header *header)
{
	SCOPED(buffer_deinit) struct buffer head = { 0 };
	SCOPED(buffer_deinit) struct buffer keys = { 0 };

	*writer = (struct v6_writer){ .time_ns = header->start_ns };
	buffer_add_text(&writer->out, NETTRACE_MAGIC);
	buffer_add(&writer->out, (const uint32_t[]){ 0, 6, 0 }, 3 * sizeof(uint32_t));
	add_date(&head, header->start_ns);
	buffer_add_le(&head, header->start_ns, 8);
	buffer_add_le(&head, NS_PER_S, 8);
	buffer_add_le(&head, sizeof(uint64_t), 4);
	buffer_add_le(&head, 3, 4);
	add_key(&keys, "ProcessId", header->pid);
	add_key(&keys, "HardwareThreadCount", (uint64_t)sysconf(_SC_NPROCESSORS_ONLN));
	add_key(&keys, "ExpectedCPUSamplingRate", header->interval_ns);
	add_block(writer, BLOCK_TRACE, &head, &keys);
	v6_add_thread(writer, header->pid, 0, "");
}

void v6_writer_deinit(struct v6_writer *writer)
{
	struct buffer *buffers[] = { &writer->out,    &writer->types,	   &writer->threads,
				     &writer->stacks, &writer->rows.bytes, &writer->removals };

	for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
		buffer_deinit(buffers[i]);
	idmap_deinit(&writer->stack_hashes);
}

/* Only the types that our own events use. An array is of UTF-8. */
static void add_field_type(struct buffer *out, enum field_type type)
{
	if (type == FIELD_ARRAY)
		buffer_add(out, (const uint8_t[]){ CODE_ARRAY, CODE_UTF8 }, 2);
	else if (type == FIELD_VARUINT)
		buffer_add_byte(out, CODE_VARUINT);
	else
		buffer_add_byte(out, type == FIELD_STRING ? CODE_UTF16Z : CODE_U64);
}

uint32_t v6_add_type(struct v6_writer *writer, const struct event_schema *schema)
{
	SCOPED(buffer_deinit) struct buffer row = { 0 };
	SCOPED(buffer_deinit) struct buffer part = { 0 };
	const uint8_t options[] = { OPTION_LEVEL, (uint8_t)schema->level, OPTION_VERSION,
				    (uint8_t)schema->version };

	buffer_add_varint(&row, ++writer->type_count);
	add_string(&row, schema->provider, SIZE_MAX / 2);
	buffer_add_varint(&row, schema->id);
	add_string(&row, schema->name, SIZE_MAX / 2);
	buffer_add_le(&row, schema->payload.child_count, 2);
	for (size_t i = 0; i < schema->payload.child_count; i++) {
		add_string(&part, schema->payload.children[i].name, SIZE_MAX / 2);
		add_field_type(&part, schema->payload.children[i].type);
		add_sized(&row, &part);
	}
	buffer_add(&part, options, sizeof(options));
	add_sized(&row, &part);
	add_sized(&writer->types, &row);
	return writer->type_count;
}

uint64_t v6_add_thread(struct v6_writer *writer, uint64_t pid, uint64_t tid, const char *name)
{
	SCOPED(buffer_deinit) struct buffer row = { 0 };

	buffer_add_varint(&row, ++writer->thread_count);
	buffer_add_byte(&row, THREAD_PID);
	buffer_add_varint(&row, pid);
	buffer_add_byte(&row, THREAD_TID);
	buffer_add_varint(&row, tid);
	if (*name) {
		buffer_add_byte(&row, THREAD_NAME);
		add_string(&row, name, MAX_THREAD_NAME);
	}
	add_sized(&writer->threads, &row);
	return writer->thread_count;
}

void v6_remove_thread(struct v6_writer *writer, uint64_t thread)
{
	buffer_add_varint(&writer->removals, thread);
	buffer_add_varint(&writer->removals, 0); /* it has numbered no event */
}

uint32_t v6_add_stack(struct v6_writer *writer, const uint64_t *addresses, size_t count)
{
	size_t size = count * sizeof(*addresses), known = writer->stack_hashes.keys.count;
	uint32_t index = idmap_intern(&writer->stack_hashes, XXH3_64bits(addresses, size));

	if (index == known) {
		buffer_add_le(&writer->stacks, size, 4);
		buffer_add(&writer->stacks, addresses, size);
		writer->new_stacks++;
	}
	return index + 1;
}

void v6_add_dated_event(struct v6_writer *writer, uint32_t type, uint64_t thread, uint32_t stack,
			uint64_t time_ns, const void *payload, size_t size)
{
	writer->sequence += writer->lost + 1;
	writer->lost = 0;
	row_writer_add(&writer->rows,
		       &(struct nettrace_row){ .metadata_id = type,
					       .sequence = writer->sequence,
					       .capture_tid = RECORDER_THREAD,
					       .tid = thread,
					       .stack_id = stack,
					       .ticks = time_ns,
					       .is_sorted = time_ns >= writer->time_ns,
					       .payload = payload,
					       .payload_size = (uint32_t)size });
	writer->time_ns = MAX(time_ns, writer->time_ns);
}

void v6_add_event(struct v6_writer *writer, uint32_t type, uint64_t thread, uint32_t stack,
		  uint64_t time_ns, const struct buffer *payload)
{
	v6_add_dated_event(writer, type, thread, stack, MAX(time_ns, writer->time_ns),
			   payload->data, payload->size);
}

size_t v6_pending_size(const struct v6_writer *writer)
{
	return writer->out.size + writer->types.size + writer->threads.size + writer->stacks.size +
	       writer->rows.bytes.size + writer->removals.size + FRAMING_SIZE;
}

static void add_sequence_point(struct v6_writer *w)
{
	SCOPED(buffer_deinit) struct buffer head = { 0 };

	w->sequence += w->lost;
	w->lost = 0;
	buffer_add_le(&head, w->time_ns, 8);
	buffer_add_le(&head, 0, 4); /* flags */
	buffer_add_le(&head, 1, 4); /* threads */
	buffer_add_varint(&head, RECORDER_THREAD);
	buffer_add_varint(&head, w->sequence);
	add_block(w, BLOCK_SEQUENCE_POINT, &head, &(struct buffer){ 0 });
	idmap_deinit(&w->stack_hashes);
}

void v6_flush(struct v6_writer *writer)
{
	SCOPED(buffer_deinit) struct buffer head = { 0 };

	if (writer->types.size) {
		buffer_add_le(&head, 0, 2);
		add_block(writer, BLOCK_TYPES, &head, &writer->types);
	}
	if (writer->threads.size)
		add_block(writer, BLOCK_THREADS, &head, &writer->threads);
	if (writer->new_stacks) {
		buffer_add_le(&head, writer->stack_hashes.keys.count - writer->new_stacks + 1, 4);
		buffer_add_le(&head, writer->new_stacks, 4);
		add_block(writer, BLOCK_STACKS, &head, &writer->stacks);
		writer->new_stacks = 0;
	}
	if (writer->rows.bytes.size)
		add_block(writer, BLOCK_EVENTS, &head, &writer->rows.bytes);
	if (writer->removals.size)
		add_block(writer, BLOCK_REMOVALS, &head, &writer->removals);
	if (writer->stack_hashes.keys.count >= MAX_STACKS)
		add_sequence_point(writer);
}

void v6_finish(struct v6_writer *writer)
{
	v6_flush(writer);
	add_sequence_point(writer);
	buffer_add_le(&writer->out, BLOCK_END, 4);
}
