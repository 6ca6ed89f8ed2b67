#include "source/sampling/sample_file.h"

#include "format/nettrace/universal/trace.h"

#include <xxhash.h>

/* Each module's frames lie in a region of made-up addresses of its own. */
#define FIRST_ADDRESS ((uint64_t)1 << 40)
#define REGION_SIZE ((uint64_t)1 << 28)
#define FRAME_SIZE 4

/* Blocks stay far below the format's 16 MiB. */
#define FLUSH_SIZE (512 * KIB)

/* Under a size limit: for the events that close a recording, and more than any event's header. */
#define CLOSING_ROOM (8 * KIB)
#define EVENT_ROOM ((size_t)256)

#define NUMBER(label) \
	{ \
		.name = (label), .type = FIELD_VARUINT \
	}
#define TEXT(label) \
	{ \
		.name = (label), .type = FIELD_ARRAY \
	}
#define EVENT(provider_name, event_id, event_name, fields) \
	{ \
		.provider = (provider_name), .name = (event_name), .id = (event_id), .level = 4, \
		.payload = { \
			"", \
			FIELD_STRUCT, \
			0, \
			ARRAY_SIZE(fields), \
			fields \
		} \
	}

static const struct field value[] = { NUMBER("Value") };
static const struct field process[] = { NUMBER("NamespaceId"), TEXT("Name"),
					TEXT("NamespaceName") };
static const struct field mapping[] = { NUMBER("Id"),	      NUMBER("StartAddress"),
					NUMBER("EndAddress"), NUMBER("FileOffset"),
					TEXT("FileName"),     NUMBER("MetadataId") };
static const struct field symbol[] = { NUMBER("Id"), NUMBER("MappingId"), NUMBER("StartAddress"),
				       NUMBER("EndAddress"), TEXT("Name") };

static const struct event_schema standard_events[STANDARD_EVENTS] = {
	[STANDARD_CPU] = EVENT(UNIVERSAL_EVENTS_PROVIDER, 1, "cpu", value),
	[STANDARD_SWITCH] = EVENT(UNIVERSAL_EVENTS_PROVIDER, 2, "cswitch", value),
	[STANDARD_PROCESS] = EVENT(UNIVERSAL_SYSTEM_PROVIDER, 0, "ExistingProcess", process),
	[STANDARD_MAPPING] = EVENT(UNIVERSAL_SYSTEM_PROVIDER, 3, "ProcessMapping", mapping),
	[STANDARD_SYMBOL] = EVENT(UNIVERSAL_SYSTEM_PROVIDER, 4, "ProcessSymbol", symbol),
};

void sample_file_init(struct sample_file *file, const struct v6_header *header,
		      const struct frame_table *table, uint64_t max_size)
{
	*file = (struct sample_file){ .table = table,
				      .max_size = max_size,
				      .start_ns = header->start_ns };
	v6_writer_init(&file->writer, header);
	for (size_t i = 0; i < STANDARD_EVENTS; i++)
		file->standard_types[i] = v6_add_type(&file->writer, &standard_events[i]);
}

void sample_file_deinit(struct sample_file *file)
{
	v6_writer_deinit(&file->writer);
	free(file->places.items);
	idmap_deinit(&file->modules);
	idmap_deinit(&file->mapped);
	idmap_deinit(&file->symbols);
	id_list_deinit(&file->region_sizes);
	free(file->addresses.items);
	buffer_deinit(&file->payload);
}

static bool fits(const struct sample_file *file, size_t size)
{
	return !file->max_size ||
	       file->taken + v6_pending_size(&file->writer) + size + EVENT_ROOM <= file->max_size;
}

static bool has_room(struct sample_file *file, size_t size)
{
	file->is_full |= !fits(file, size + CLOSING_ROOM);
	return !file->is_full;
}

uint32_t sample_file_add_type(struct sample_file *file, const struct event_schema *schema)
{
	return fits(file, 0) ? v6_add_type(&file->writer, schema) : 0;
}

uint32_t sample_file_own_type(struct sample_file *file, enum own_event id)
{
	struct event_schema schema = own_event_schema(id);

	if (!file->own_types[id])
		file->own_types[id] = sample_file_add_type(file, &schema);
	return file->own_types[id];
}

void sample_file_own_event(struct sample_file *file, enum own_event id, uint64_t time_ns,
			   const struct buffer *payload)
{
	if (fits(file, payload->size + EVENT_ROOM))
		v6_add_event(&file->writer, sample_file_own_type(file, id), RECORDER_THREAD, 0,
			     time_ns, payload);
}

void sample_file_property(struct sample_file *file, const char *key, const char *text)
{
	own_event_property(&file->payload, key, text);
	sample_file_own_event(file, OWN_PROPERTY, 0, &file->payload);
}

void sample_file_end_thread(struct sample_file *file, struct file_thread *thread)
{
	if (thread->index && !file->is_full)
		v6_remove_thread(&file->writer, thread->index);
	thread->index = 0;
}

void sample_file_name_thread(struct sample_file *file, struct file_thread *thread, const char *name)
{
	uint64_t hash = XXH3_64bits(name, strlen(name));

	if ((thread->index && thread->name_hash == hash) || !has_room(file, EVENT_ROOM))
		return;
	sample_file_end_thread(file, thread);
	thread->index = v6_add_thread(&file->writer, thread->pid, thread->tid, name);
	thread->name_hash = hash;
}

static void start_payload(struct sample_file *file, const uint64_t *numbers, size_t count)
{
	file->payload.size = 0;
	for (size_t i = 0; i < count; i++)
		buffer_add_varint(&file->payload, numbers[i]);
}

static void emit(struct sample_file *file, enum standard_event id, const struct file_thread *thread,
		 uint32_t stack, uint64_t time_ns)
{
	v6_add_event(&file->writer, file->standard_types[id], thread->index, stack, time_ns,
		     &file->payload);
}

void sample_file_name_process(struct sample_file *file, const struct file_thread *thread,
			      const char *name)
{
	if (!has_room(file, strlen(name)))
		return;
	start_payload(file, &thread->pid, 1);
	own_event_add_text(&file->payload, name);
	own_event_add_text(&file->payload, "");
	emit(file, STANDARD_PROCESS, thread, 0, 0);
}

static uint64_t region_start(uint32_t region)
{
	return FIRST_ADDRESS + region * REGION_SIZE;
}

/* Returns the id of the process's mapping of @region, or 0. */
static uint64_t map_region(struct sample_file *file, const struct file_thread *thread,
			   uint32_t region, const char *module)
{
	uint64_t key = idmap_pair((uint32_t)thread->pid, region), start = region_start(region);
	uint32_t index = idmap_find(&file->mapped, key);

	if (index != IDMAP_NONE)
		return index + 1;
	if (!has_room(file, strlen(module)))
		return 0;
	uint64_t id = idmap_add(&file->mapped, key) + 1;

	start_payload(file, (const uint64_t[]){ id, start, start + REGION_SIZE - 1, 0 }, 4);
	own_event_add_text(&file->payload, *module ? module : "unknown");
	buffer_add_varint(&file->payload, 0);
	emit(file, STANDARD_MAPPING, thread, 0, 0);
	return id;
}

static bool write_frame(struct sample_file *file, const struct frame_text *frame,
			struct frame_place *place)
{
	/* The table keeps each string once. */
	uint32_t *used = IDMAP_ITEM(&file->modules, &file->region_sizes, (uintptr_t)frame->module);
	uint32_t region = (uint32_t)(used - file->region_sizes.items);
	uint64_t address = region_start(region) + (uint64_t)(*used + 1) * FRAME_SIZE + 1;

	own_event_frame(&file->payload, address, frame);
	if (!has_room(file, file->payload.size + EVENT_ROOM))
		return false;
	sample_file_own_event(file, OWN_FRAME, 0, &file->payload);
	++*used;
	*place = (struct frame_place){ address, region };
	return true;
}

/* A frame has one address in all processes, but TraceEvent wants a symbol for it in each. */
static bool declare_frame(struct sample_file *file, const struct file_thread *thread, uint32_t id)
{
	const struct frame_text *frame = frame_table_get(file->table, id);
	struct frame_place *place = &file->places.items[id];
	uint64_t key = idmap_pair((uint32_t)thread->pid, id);

	if (idmap_find(&file->symbols, key) != IDMAP_NONE)
		return true;
	if (!place->address && !write_frame(file, frame, place))
		return false;
	uint64_t mapping_id = map_region(file, thread, place->region, frame->module);
	uint64_t start = place->address - 1;

	if (!mapping_id || !has_room(file, strlen(frame->name)))
		return false;
	start_payload(file,
		      (const uint64_t[]){ idmap_add(&file->symbols, key) + 1, mapping_id, start,
					  start + FRAME_SIZE - 1 },
		      4);
	own_event_add_text(&file->payload, frame->name);
	emit(file, STANDARD_SYMBOL, thread, 0, 0);
	return true;
}

static void flush_if_large(struct sample_file *file)
{
	if (file->writer.rows.bytes.size + file->writer.stacks.size > FLUSH_SIZE)
		v6_flush(&file->writer);
}

/* Declare @frames, and their stack. Returns false if that and @extra bytes more do not fit. */
static bool add_stack(struct sample_file *file, const struct file_thread *thread,
		      const id_list *frames, size_t extra, uint32_t *stack_out)
{
	while (file->places.count < file->table->frames.count)
		VEC_PUSH(&file->places, (struct frame_place){ 0 });
	file->addresses.count = 0;
	flush_if_large(file);
	VEC_EACH (id, frames) {
		if (!declare_frame(file, thread, *id))
			return false;
		VEC_PUSH(&file->addresses, file->places.items[*id].address);
		flush_if_large(file);
	}
	if (!has_room(file, frames->count * sizeof(uint64_t) + extra))
		return false;
	*stack_out = frames->count ?
			     v6_add_stack(&file->writer, file->addresses.items, frames->count) :
			     0;
	return true;
}

void sample_file_sample(struct sample_file *file, const struct file_thread *thread,
			uint64_t time_ns, const id_list *frames, enum standard_event kind,
			uint64_t weight)
{
	uint32_t stack;

	if (!add_stack(file, thread, frames, 0, &stack))
		return;
	start_payload(file, &weight, 1);
	emit(file, kind, thread, stack, time_ns);
}

void sample_file_own_sample(struct sample_file *file, const struct file_thread *thread,
			    uint64_t time_ns, const id_list *frames, enum sample_kind kind,
			    uint64_t weight)
{
	SCOPED(buffer_deinit) struct buffer payload = { 0 };
	uint32_t type = sample_file_own_type(file, OWN_SAMPLE);

	own_event_sample(&payload, kind, weight, time_ns - MIN(time_ns, file->start_ns));
	if (type)
		sample_file_event(file, &(struct file_event){ type, thread, time_ns, frames,
							      payload.data, payload.size });
}

void sample_file_allocation(struct sample_file *file, const struct file_thread *thread,
			    uint64_t time_ns, const id_list *frames, uint64_t bytes, uint32_t block)
{
	SCOPED(buffer_deinit) struct buffer payload = { 0 };
	uint32_t type = sample_file_own_type(file, OWN_ALLOCATION);

	own_event_sample(&payload, SAMPLE_NATIVEMEM, bytes, time_ns - MIN(time_ns, file->start_ns));
	buffer_add_varint(&payload, block);
	if (type)
		sample_file_event(file, &(struct file_event){ type, thread, time_ns, frames,
							      payload.data, payload.size });
}

void sample_file_free(struct sample_file *file, uint64_t time_ns, uint32_t block)
{
	start_payload(file, &(uint64_t){ block }, 1);
	sample_file_own_event(file, OWN_FREE, time_ns, &file->payload);
	flush_if_large(file);
}

void sample_file_event(struct sample_file *file, const struct file_event *event)
{
	uint32_t stack;

	if (add_stack(file, event->thread, event->frames, event->payload_size, &stack))
		v6_add_dated_event(&file->writer, event->type, event->thread->index, stack,
				   event->time_ns ?: file->writer.time_ns, event->payload,
				   event->payload_size);
}
