#include "format/ctf/writer.h"

#include "base/fd.h"
#include "base/folder.h"
#include "base/text.h"
#include "format/ctf/writer_fields.h"
#include "format/event_lines/writer.h"
#include "format/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define METADATA_NAME "metadata"
#define STREAM_NAME "sideflame_0"
#define PACKET_SIZE (256 * KIB)
#define MANY_CLASSES 10000
#define PACKET_MAGIC 0xc1fc1fc1

const struct write_format ctf_format = { .name = "ctf", .extensions = { ".ctf" } };

/* As LTTng has them, less the processor. */
struct packet_head {
	uint32_t magic;
	uint8_t uuid[16];
	uint32_t stream_id;
	uint64_t stream_instance_id;
	uint64_t begin_ns, end_ns, content_bits, packet_bits, discarded;
};

/* A class has fixed fields, and an event may have only some of its schema's. */
struct class_key {
	uint64_t schema : 24, payload_fields : 20, context_fields : 16;
	uint64_t has_pid : 1, has_tid : 1, has_stack : 1, has_rest : 1;
};

struct ctf_writer {
	struct event_consumer consumer;
	const struct profile *profile;
	char *made_folder;
	struct output *metadata, *stream;
	struct idmap shapes, classes;
	struct values context, payload;
	struct packet_head head;
	struct buffer events; /* of the packet that is being filled */
};

static const struct field pid_field = { "vpid", FIELD_SIGNED, 4 },
			  tid_field = { "vtid", FIELD_SIGNED, 8 }, frame_field = { "", FIELD_UTF8 },
			  stack_field = { "stack", FIELD_LIST, 0, 1, &frame_field },
			  rest_field = { VALUES_REST_NAME, FIELD_OPAQUE };

static void add_literal(struct buffer *out, const char *clean_text)
{
	buffer_add_byte(out, '"');
	for (; *clean_text; clean_text++) {
		if (*clean_text == '"' || *clean_text == '\\')
			buffer_add_byte(out, '\\');
		buffer_add_byte(out, (uint8_t)*clean_text);
	}
	buffer_add_byte(out, '"');
}

static void declare_trace(struct ctf_writer *w)
{
	const struct trace_info *info = &w->profile->info;
	struct buffer *out = &w->metadata->buffer;

	buffer_printf(out, "/* CTF 1.8 */\n\n%s\ntrace {\n\tmajor = 1;\n\tminor = 8;\n\tuuid = \"",
		      ctf_type_aliases);
	for (size_t i = 0; i < sizeof(w->head.uuid); i++)
		buffer_printf(out, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "",
			      w->head.uuid[i]);
	buffer_add_text(
		out,
		"\";\n\tbyte_order = le;\n"
		"\tpacket.header := struct { u32 magic; u8 uuid[16]; u32 stream_id; u64 stream_instance_id; };\n"
		"};\n\nenv {\n\tdomain = \"ust\";\n\ttracer_name = \"sideflame\";\n\thostname = ");
	add_literal(out, info->host ?: UNKNOWN_HOST);
	buffer_printf(
		out,
		";\n};\n\nclock {\n\tname = \"monotonic\";\n\tfreq = 1000000000;\n"
		"\toffset_s = %" PRIu64 ";\n\toffset = %" PRIu64 ";\n\tabsolute = true;\n};\n\n"
		"typealias integer { size = 64; align = 8; signed = false; map = clock.monotonic.value; } := time64;\n\n"
		"stream {\n\tid = 0;\n"
		"\tpacket.context := struct { time64 timestamp_begin; time64 timestamp_end; u64 content_size; u64 packet_size; u64 events_discarded; };\n"
		"\tevent.header := struct { u32 id; time64 timestamp; };\n};\n",
		info->start_unix_ns / NS_PER_S, info->start_unix_ns % NS_PER_S);
}

static void declare_fields(struct ctf_struct *scope, const struct values *values, size_t first,
			   size_t end)
{
	for (size_t i = first; i < end; i++)
		ctf_declare_member(scope, &values->list.items->field->children[i]);
}

static void declare_class(struct ctf_writer *w, const struct event_schema *schema,
			  struct class_key key, uint32_t id)
{
	struct buffer *out = &w->metadata->buffer;
	SCOPED(ctf_struct_deinit) struct ctf_struct context = { out, schema->pointer_size };
	SCOPED(ctf_struct_deinit) struct ctf_struct payload = { out, schema->pointer_size };
	size_t scalars = 0;

	/* A sequence in an event's context makes babeltrace 2.0.4 abort, so that goes in the
	 * payload. */
	while (scalars < key.context_fields &&
	       ctf_is_scalar(&w->context.list.items->field->children[scalars]))
		scalars++;
	if (!id)
		declare_trace(w);
	buffer_add_text(out, "\nevent {\n\tname = ");
	add_literal(out, schema->label);
	buffer_printf(out, ";\n\tid = %u;\n\tstream_id = 0;\n", id);
	if (key.has_pid || key.has_tid || scalars) {
		buffer_add_text(out, "\tcontext := struct {");
		if (key.has_pid)
			ctf_declare_member(&context, &pid_field);
		if (key.has_tid)
			ctf_declare_member(&context, &tid_field);
		declare_fields(&context, &w->context, 0, scalars);
		buffer_add_text(out, " };\n");
	}
	buffer_add_text(out, "\tfields := struct {");
	declare_fields(&payload, &w->context, scalars, key.context_fields);
	declare_fields(&payload, &w->payload, 0, key.payload_fields);
	if (key.has_stack)
		ctf_declare_member(&payload, &stack_field);
	if (key.has_rest)
		ctf_declare_member(&payload, &rest_field);
	buffer_add_text(out, " };\n};\n");
	output_drain(w->metadata);
}

static void write_packet(struct ctf_writer *w)
{
	struct buffer *out = &w->stream->buffer;
	uint64_t lost = w->profile->info.lost_events;

	/* Readers count what was lost between two packets, and cannot before the first. */
	if (lost && !output_size(w->stream)) {
		struct packet_head empty = w->head;

		empty.end_ns = empty.begin_ns;
		empty.content_bits = empty.packet_bits = 8 * sizeof(empty);
		buffer_add(out, &empty, sizeof(empty));
	}
	w->head.content_bits = w->head.packet_bits = 8 * (sizeof(w->head) + w->events.size);
	w->head.discarded = lost;
	buffer_add(out, &w->head, sizeof(w->head));
	buffer_add(out, w->events.data, w->events.size);
	output_drain(w->stream);
	w->events.size = 0;
}

static void encode_stack(struct buffer *out, const struct profile *profile, uint32_t leaf)
{
	uint32_t depth = 0;

	for (uint32_t stack = leaf; stack; stack = stacks_parent(&profile->stacks, stack))
		depth++;
	buffer_add_le(out, depth, 4);
	for (uint32_t stack = leaf; stack; stack = stacks_parent(&profile->stacks, stack)) {
		const char *name =
			profile_frame_name(profile, stacks_frame(&profile->stacks, stack));

		buffer_add(out, name, strlen(name) + 1);
	}
}

/*
 * In place of an empty string, babeltrace 2.0.4 prints what the field held in an earlier event of
 * its class. So events that differ in which strings are empty get classes of their own.
 */
static uint32_t empty_strings(const struct values *values)
{
	uint32_t bits = 0, bit = 1;

	VEC_EACH (value, &values->list) {
		if (value->kind == VALUE_ARRAY)
			break;
		if (value->kind == VALUE_UTF8 || value->kind == VALUE_UTF16) {
			bits |= value->count ? 0 : bit;
			bit <<= 1;
		}
	}
	return bits;
}

static uint32_t class_of(struct ctf_writer *w, const struct event *event)
{
	union {
		struct class_key key;
		uint64_t bits;
	} class = { { event->schema->sink_id, w->payload.list.items->count,
		      w->context.list.items->count, event->pid != 0, event->tid != 0,
		      event->stack != 0, w->payload.rest_size != 0 } };
	size_t known = w->classes.keys.count;
	uint32_t id = idmap_intern(
		&w->classes, idmap_pair(idmap_intern(&w->shapes, class.bits),
					known < MANY_CLASSES ? empty_strings(&w->payload) : 0));

	if (id == known)
		declare_class(w, event->schema, class.key, id);
	return id;
}

static void put(struct event_consumer *consumer, const struct event *event)
{
	struct ctf_writer *w = (struct ctf_writer *)consumer;
	const struct event_schema *schema = event->schema;
	struct buffer *out = &w->events;

	values_decode(&w->context, &schema->context, event->context, event->context_size,
		      schema->pointer_size);
	values_decode(&w->payload, &schema->payload, event->payload, event->payload_size,
		      schema->pointer_size);
	if (out->size >= PACKET_SIZE)
		write_packet(w);
	/* Readers refuse a stream whose time goes back. */
	w->head.end_ns = MAX(w->head.end_ns, event->time_ns);
	if (!out->size)
		w->head.begin_ns = w->head.end_ns;
	buffer_add_le(out, class_of(w, event), 4);
	buffer_add_le(out, w->head.end_ns, 8);
	if (event->pid)
		buffer_add_le(out, event->pid, pid_field.size);
	if (event->tid)
		buffer_add_le(out, event->tid, tid_field.size);
	ctf_encode_value(out, w->context.list.items->field, w->context.list.items,
			 schema->pointer_size);
	ctf_encode_value(out, w->payload.list.items->field, w->payload.list.items,
			 schema->pointer_size);
	if (event->stack)
		encode_stack(out, w->profile, event->stack);
	if (w->payload.rest_size) {
		buffer_add_le(out, w->payload.rest_size, 4);
		buffer_add(out, w->payload.rest, w->payload.rest_size);
	}
}

static struct error *flush(struct event_consumer *consumer)
{
	struct ctf_writer *w = (struct ctf_writer *)consumer;

	return output_flush(w->metadata) ?: output_flush(w->stream);
}

/* Any other file would be taken for a stream, and other metadata is another trace's. */
static struct error *check_replaceable(const char *path)
{
	SCOPED(fd_close_folder) DIR *folder = fd_open_folder(AT_FDCWD, path);
	bool has_metadata = false, has_stream = false, has_other = false;

	if (!folder)
		return error_os(errno, "cannot write the folder %s", path);
	for (const struct dirent *entry; (entry = readdir(folder));) {
		if (!strcmp(entry->d_name, METADATA_NAME))
			has_metadata = true;
		else if (!strcmp(entry->d_name, STREAM_NAME))
			has_stream = true;
		else
			has_other |= *entry->d_name != '.';
	}
	if (has_other || (has_metadata && !has_stream))
		return error_create(ERROR_FAILED,
				    "cannot write a CTF trace in %s: it holds other files", path);
	return NULL;
}

static struct error *open_part(const char *folder, const char *name, struct output **output_out)
{
	SCOPED(mem_drop) char *path = mem_printf("%s/%s", folder, name);

	return output_open_unfollowed(path, output_out);
}

static void drop(struct ctf_writer **writer)
{
	ctf_writer_close(*writer);
}

struct error *ctf_writer_open(const char *path, bool is_irreplaceable,
			      struct ctf_writer **writer_out)
{
	SCOPED(drop) struct ctf_writer *w = NEW(struct ctf_writer);

	if (!mkdir(path, 0700))
		w->made_folder = mem_strdup(path);
	else
		TRY(errno == EEXIST ? check_replaceable(path) :
				      error_os(errno, "cannot write the folder %s", path));
	TRY(open_part(path, METADATA_NAME, &w->metadata));
	TRY(open_part(path, STREAM_NAME, &w->stream));
	w->metadata->is_irreplaceable = w->stream->is_irreplaceable = is_irreplaceable;
	w->metadata->sibling = w->stream;
	w->stream->sibling = w->metadata;
	w->consumer = (struct event_consumer){ put, flush };
	w->head.magic = PACKET_MAGIC;
	if (getrandom(w->head.uuid, sizeof(w->head.uuid), 0) < 0)
		return error_os(errno, "cannot make an id for %s", path);
	*writer_out = MOVE(w);
	return NULL;
}

void ctf_writer_close(struct ctf_writer *writer)
{
	if (!writer)
		return;
	output_close(writer->metadata);
	output_close(writer->stream);
	if (writer->made_folder)
		rmdir(writer->made_folder);
	free(writer->made_folder);
	idmap_deinit(&writer->shapes);
	idmap_deinit(&writer->classes);
	values_deinit(&writer->context);
	values_deinit(&writer->payload);
	buffer_deinit(&writer->events);
	free(writer);
}

struct event_consumer *ctf_writer_consumer(struct ctf_writer *writer, const struct profile *profile)
{
	writer->profile = profile;
	return &writer->consumer;
}

const struct output *ctf_writer_stream(const struct ctf_writer *writer)
{
	return writer->stream;
}

struct error *ctf_writer_publish(struct ctf_writer *writer, uint64_t *size_out)
{
	if (!writer->events.size)
		return error_create(ERROR_FAILED, "there are no events to write as CTF");
	write_packet(writer);
	TRY(flush(&writer->consumer));
	TRY(output_publish(writer->stream));
	TRY(output_finish(writer->metadata));
	if (writer->made_folder)
		folder_make_private(writer->made_folder);
	*size_out = output_size(writer->metadata) + output_size(writer->stream);
	return NULL;
}
