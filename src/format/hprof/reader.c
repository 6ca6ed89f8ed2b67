/* reader.c: the records of a dump. HotSpot's heapDumper.cpp describes them. All is big-endian. */
#include "format/hprof/dump.h"
#include "format/hprof/hprof.h"

#include <endian.h>
#include <inttypes.h>

#define MAX_PIECE_SIZE (16 * MIB) /* of an instance, a string or a stack trace */
#define MAX_TEXT_SIZE (1024 * MIB)
#define MAX_EARLY_SIZE (256 * MIB)
#define ELEMENTS_AT_ONCE 4096

enum record {
	UTF8 = 0x01,
	LOAD_CLASS = 0x02,
	FRAME = 0x04,
	TRACE = 0x05,
	HEAP_DUMP = 0x0c,
	HEAP_DUMP_SEGMENT = 0x1c,
	HEAP_DUMP_END = 0x2c,
};

enum heap_record {
	ROOT_JNI_GLOBAL = 0x01,
	ROOT_JNI_LOCAL = 0x02,
	ROOT_JAVA_FRAME = 0x03,
	ROOT_NATIVE_STACK = 0x04,
	ROOT_STICKY_CLASS = 0x05,
	ROOT_THREAD_BLOCK = 0x06,
	ROOT_MONITOR_USED = 0x07,
	ROOT_THREAD_OBJECT = 0x08,
	CLASS_DUMP = 0x20,
	INSTANCE_DUMP = 0x21,
	OBJECT_ARRAY_DUMP = 0x22,
	PRIMITIVE_ARRAY_DUMP = 0x23,
	ROOT_UNKNOWN = 0xff,
};

static const struct {
	const char *array_name;
	uint8_t size;
} primitives[HPROF_BASIC_TYPES] = {
	[HPROF_BOOLEAN] = { "boolean[]", 1 },
	{ "char[]", 2 },
	{ "float[]", 4 },
	{ "double[]", 8 },
	{ "byte[]", 1 },
	{ "short[]", 2 },
	{ "int[]", 4 },
	{ "long[]", 8 },
};

/* An instance that came before its class. Its values follow it in ->early. */
struct early_instance {
	uint64_t id, offset;
	uint32_t class, size;
};

/* The first failure sticks, and later reads yield zero. */
struct reader {
	struct hprof_dump dump;
	struct stream *stream;
	struct bytes window; /* peeked; it starts at ->window_offset */
	uint64_t window_offset;
	size_t pos, limit; /* in the window; the limit is its end, or the record's */
	uint64_t record_end;
	uint64_t item_offset; /* of what is being read */
	const char *problem;
	uint32_t primitive_types[HPROF_BASIC_TYPES];
	struct buffer early;
};

static void reader_deinit(struct reader *r)
{
	hprof_dump_deinit(&r->dump);
	buffer_deinit(&r->early);
}

static void fail(struct reader *r, const char *problem)
{
	r->problem = r->problem ?: problem;
	r->limit = r->pos;
}

static ALWAYS_INLINE uint64_t offset_of(const struct reader *r)
{
	return r->window_offset + r->pos;
}

static void end_record_at(struct reader *r, uint64_t end)
{
	r->record_end = end;
	r->limit = r->problem ? r->pos : MIN(r->window.size, end - r->window_offset);
}

/* Move the window past @skipped more bytes, and return whether @size bytes follow. */
static bool slide(struct reader *r, uint64_t skipped, size_t size)
{
	stream_consume(r->stream, r->pos);
	uint64_t done = stream_skip(r->stream, skipped);

	r->window_offset += r->pos + done;
	r->pos = 0;
	r->window = stream_peek(r->stream, size);
	end_record_at(r, r->record_end);
	return done == skipped && r->window.size >= size;
}

static bool refill(struct reader *r, uint64_t skipped, size_t size)
{
	if (skipped + size > r->record_end - offset_of(r))
		fail(r, "an item goes past the end of its record");
	else if (size > MAX_PIECE_SIZE)
		fail(r, "an instance or a string has over 16 MiB, which is the limit");
	else if (!r->problem && !slide(r, skipped, size))
		fail(r, "the dump is cut short");
	return !r->problem;
}

/* The next @size bytes, which last until the next read; or NULL. */
static ALWAYS_INLINE const uint8_t *take(struct reader *r, size_t size)
{
	if (UNLIKELY(size > r->limit - r->pos) && !refill(r, 0, size))
		return NULL;
	r->pos += size;
	return r->window.data + r->pos - size;
}

static ALWAYS_INLINE void skip(struct reader *r, uint64_t size)
{
	if (LIKELY(size <= r->limit - r->pos))
		r->pos += size;
	else
		refill(r, size, 0);
}

/* @width is 1, 2, 4 or 8. */
static ALWAYS_INLINE uint64_t load(const uint8_t *at, size_t width)
{
	uint64_t wide;
	uint32_t narrow;

	if (width == sizeof(wide))
		return memcpy(&wide, at, sizeof(wide)), be64toh(wide);
	if (width == sizeof(narrow))
		return memcpy(&narrow, at, sizeof(narrow)), be32toh(narrow);
	return width == 1 ? at[0] : (uint64_t)at[0] << 8 | at[1];
}

static ALWAYS_INLINE uint64_t number(struct reader *r, size_t width)
{
	const uint8_t *at = take(r, width);

	return at ? load(at, width) : 0;
}

static ALWAYS_INLINE uint32_t u32(struct reader *r)
{
	return (uint32_t)number(r, 4);
}

static ALWAYS_INLINE uint64_t id(struct reader *r)
{
	return number(r, r->dump.id_size);
}

static ALWAYS_INLINE uint32_t class_number(struct reader *r)
{
	uint64_t class_id = id(r);
	uint32_t known = idmap_find(&r->dump.by_class_id, class_id);

	return LIKELY(known != IDMAP_NONE) ? known : hprof_class_number(&r->dump, class_id);
}

static size_t value_size(struct reader *r, uint64_t type)
{
	if (type == HPROF_OBJECT)
		return r->dump.id_size;
	if (type >= HPROF_BOOLEAN && type <= HPROF_LONG)
		return primitives[type].size;
	fail(r, "a value has an unknown type");
	return 0;
}

static struct hprof_extent read_fields(struct reader *r, bool are_static)
{
	struct hprof_extent extent = { 0 };

	for (size_t left = number(r, 2), offset = 0; left && !r->problem; left--) {
		struct hprof_field field = { .name = id(r), .offset = (uint32_t)offset };
		uint64_t type = number(r, 1);
		size_t size = value_size(r, type);

		offset += size;
		if (are_static && size)
			field.value = number(r, size);
		if (type == HPROF_OBJECT) {
			VEC_PUSH(&r->dump.fields, field);
			extent.references++;
		} else {
			extent.primitive_bytes += size;
			extent.wide_bytes += size == 8 ? size : 0;
		}
	}
	return extent;
}

static void read_class(struct reader *r)
{
	struct hprof_dump *dump = &r->dump;
	uint64_t class_id = id(r);
	uint32_t index = hprof_class_number(dump, class_id);
	struct hprof_class class = dump->classes.items[index];

	u32(r);
	class.super = id(r);
	class.loader = id(r);
	uint64_t signers = id(r), protection_domain = id(r);

	skip(r, 2 * dump->id_size + 4);
	for (size_t constants = number(r, 2); constants && !r->problem; constants--) {
		skip(r, 2);
		skip(r, value_size(r, number(r, 1)));
	}
	class.first_field = dump->fields.count;
	class.statics = read_fields(r, true);
	class.own = read_fields(r, false);
	/* JDK 8 dumps some array classes twice. */
	if (class.is_dumped || r->problem)
		return;
	class.is_dumped = true;
	dump->classes.items[index] = class;
	heap_add_object(
		dump->graph, class_id,
		hprof_add_type(dump, "java.lang.Class", (struct hprof_type){ HPROF_CLASS, index }),
		0);
	for (uint32_t i = 0; i < class.statics.references; i++)
		heap_add_reference(dump->graph, dump->fields.items[class.first_field + i].value,
				   i + 1);
	heap_add_reference(dump->graph, class.super, HEAP_NO_SLOT);
	heap_add_reference(dump->graph, class.loader, HEAP_NO_SLOT);
	heap_add_reference(dump->graph, signers, HEAP_NO_SLOT);
	heap_add_reference(dump->graph, protection_domain, HEAP_NO_SLOT);
	if (!class.loader)
		heap_add_root(dump->graph, HEAP_ROOT_OTHER, "system class", class_id);
}

/* An object keeps its class loaded, and so its class loader. System classes are roots anyway. */
static ALWAYS_INLINE void refer_to_class(struct hprof_dump *dump, uint32_t index)
{
	const struct hprof_class *class = &dump->classes.items[index];

	if (class->loader || !class->is_dumped)
		heap_add_reference(dump->graph, dump->by_class_id.keys.items[index], HEAP_NO_SLOT);
}

/* Returns false if its class is not known yet. */
static ALWAYS_INLINE bool add_instance(struct reader *r, uint64_t object, uint32_t index,
				       struct bytes values)
{
	struct hprof_dump *dump = &r->dump;
	const struct hprof_class *class = &dump->classes.items[index];
	size_t id_size = dump->id_size;

	if (UNLIKELY(class->instance_type == HEAP_NONE) && !hprof_lay_out(dump, index))
		return false;
	uint32_t count = class->all.references;

	if (UNLIKELY(values.size != class->all.primitive_bytes + count * id_size)) {
		fail(r, "an instance does not have the fields of its class");
		return true;
	}
	heap_add_object(dump->graph, object, class->instance_type, 0);
	for (uint32_t i = 0; i < count; i++)
		heap_add_reference(
			dump->graph,
			load(values.data + dump->offsets.items[class->first_offset + i], id_size),
			i + 1);
	refer_to_class(dump, index);
	return true;
}

static ALWAYS_INLINE void read_instance(struct reader *r)
{
	uint64_t object = id(r);

	skip(r, 4);
	uint32_t class = class_number(r), size = u32(r);
	const uint8_t *values = take(r, size);

	if (!values || r->problem ||
	    LIKELY(add_instance(r, object, class, (struct bytes){ values, size })))
		return;
	struct early_instance early = { object, r->item_offset, class, size };

	buffer_add(&r->early, &early, sizeof(early));
	buffer_add(&r->early, values, size);
	if (r->early.size > MAX_EARLY_SIZE)
		fail(r, "over 256 MiB of instances come before their classes, which is the limit");
}

static void add_early_instances(struct reader *r)
{
	uint32_t unknown = hprof_add_type(&r->dump, NULL, (struct hprof_type){ HPROF_UNDESCRIBED });
	struct early_instance early;

	for (size_t at = 0; at < r->early.size && !r->problem; at += sizeof(early) + early.size) {
		memcpy(&early, r->early.data + at, sizeof(early));
		struct bytes values = { (uint8_t *)r->early.data + at + sizeof(early), early.size };

		r->item_offset = early.offset;
		if (add_instance(r, early.id, early.class, values))
			continue;
		/* Some JDKs dump objects of the class data archive whose classes are not loaded. */
		if (r->dump.classes.items[early.class].is_dumped)
			fail(r, "an instance's superclasses are missing, or are over 1,000");
		heap_add_object(r->dump.graph, early.id, unknown, early.size);
	}
}

static void read_object_array(struct reader *r)
{
	struct hprof_dump *dump = &r->dump;
	uint64_t object = id(r);

	skip(r, 4);
	uint32_t length = u32(r), index = class_number(r);
	uint32_t *type = &dump->classes.items[index].array_type;

	if (*type == HEAP_NONE)
		*type = hprof_add_type(dump, NULL, (struct hprof_type){ HPROF_ARRAY, index });
	heap_add_object(dump->graph, object, *type, length);
	while (length && !r->problem) {
		uint32_t count = MIN(length, ELEMENTS_AT_ONCE);
		const uint8_t *elements = take(r, count * dump->id_size);

		for (size_t i = 0; elements && i < count; i++)
			heap_add_reference(dump->graph,
					   load(elements + i * dump->id_size, dump->id_size),
					   HEAP_NO_SLOT);
		length -= count;
	}
	refer_to_class(dump, index);
}

static ALWAYS_INLINE void read_primitive_array(struct reader *r)
{
	uint64_t object = id(r);

	skip(r, 4);
	uint64_t length = u32(r), type = number(r, 1);

	if (type < HPROF_BOOLEAN || type > HPROF_LONG) {
		fail(r, "an array has an unknown type");
		return;
	}
	heap_add_object(r->dump.graph, object, r->primitive_types[type], length);
	skip(r, length * primitives[type].size);
}

static void read_root(struct reader *r, enum heap_root_kind kind, const char *name, size_t rest)
{
	heap_add_root(r->dump.graph, kind, name, id(r));
	skip(r, rest);
}

static void read_local(struct reader *r)
{
	struct hprof_local local = { .object = id(r) };

	local.thread_serial = u32(r);
	local.depth = u32(r);
	VEC_PUSH(&r->dump.locals, local);
}

static void read_heap_records(struct reader *r)
{
	while (!r->problem && offset_of(r) < r->record_end) {
		r->item_offset = offset_of(r);
		switch (number(r, 1)) {
		case INSTANCE_DUMP:
			read_instance(r);
			break;
		case PRIMITIVE_ARRAY_DUMP:
			read_primitive_array(r);
			break;
		case OBJECT_ARRAY_DUMP:
			read_object_array(r);
			break;
		case CLASS_DUMP:
			read_class(r);
			break;
		case ROOT_JNI_LOCAL:
		case ROOT_JAVA_FRAME:
			read_local(r);
			break;
		case ROOT_JNI_GLOBAL:
			read_root(r, HEAP_ROOT_HANDLE, "JNI global", r->dump.id_size);
			break;
		case ROOT_NATIVE_STACK:
		case ROOT_THREAD_BLOCK:
			read_root(r, HEAP_ROOT_STACK, NULL, 4);
			break;
		case ROOT_THREAD_OBJECT:
			read_root(r, HEAP_ROOT_THREAD, NULL, 8);
			break;
		case ROOT_STICKY_CLASS:
			read_root(r, HEAP_ROOT_OTHER, "system class", 0);
			break;
		case ROOT_MONITOR_USED:
			read_root(r, HEAP_ROOT_OTHER, "monitor in use", 0);
			break;
		case ROOT_UNKNOWN:
			read_root(r, HEAP_ROOT_OTHER, NULL, 0);
			break;
		default:
			fail(r, "an item of the heap has an unknown tag");
		}
	}
}

static void read_text(struct reader *r)
{
	struct hprof_dump *dump = &r->dump;
	uint64_t text_id = id(r);
	size_t size = r->record_end - offset_of(r);
	const uint8_t *text = take(r, size);

	if (dump->text.size + size > MAX_TEXT_SIZE)
		fail(r, "the names take over 1 GiB, which is the limit");
	if (r->problem)
		return;
	*IDMAP_ITEM(&dump->by_text_id, &dump->texts, text_id) =
		(struct hprof_text){ (uint32_t)dump->text.size, (uint32_t)size };
	buffer_add(&dump->text, text, size);
}

static void read_class_name(struct reader *r)
{
	struct hprof_dump *dump = &r->dump;
	uint32_t serial = u32(r), index = class_number(r);

	u32(r);
	dump->classes.items[index].name = id(r);
	*IDMAP_ITEM(&dump->by_class_serial, &dump->serial_classes, serial) = index;
}

static void read_frame(struct reader *r)
{
	uint64_t frame_id = id(r);
	struct hprof_frame *frame = IDMAP_ITEM(&r->dump.by_frame_id, &r->dump.frames, frame_id);

	frame->method = id(r);
	frame->descriptor = id(r);
	id(r);
	frame->class_serial = u32(r);
}

static void read_trace(struct reader *r)
{
	struct hprof_dump *dump = &r->dump;

	u32(r);
	uint32_t thread_serial = u32(r), count = u32(r);
	struct hprof_trace *trace =
		IDMAP_ITEM(&dump->by_thread_serial, &dump->traces, thread_serial);

	*trace = (struct hprof_trace){ dump->trace_frames.count };
	for (; trace->count < count && !r->problem; trace->count++)
		VEC_PUSH(&dump->trace_frames, id(r));
}

static void read_header(struct reader *r)
{
	const uint8_t *version = take(r, sizeof("JAVA PROFILE 1.0.2"));

	if (version && !memcmp(version, "JAVA PROFILE 1.0.3", sizeof("JAVA PROFILE 1.0.3")))
		fail(r, "this is Android's kind of dump; convert it with hprof-conv");
	r->dump.id_size = u32(r);
	if (r->dump.id_size != 4 && r->dump.id_size != 8)
		fail(r, "the size of an id is neither 4 nor 8");
	skip(r, 8);
}

static void read_records(struct reader *r)
{
	bool has_begun = false, has_ended = false;

	while (!r->problem && !r->dump.graph->limit && !r->dump.graph->pool.os_errno) {
		end_record_at(r, UINT64_MAX);
		r->item_offset = offset_of(r);
		if (!slide(r, 0, 1)) {
			if (!has_ended)
				fail(r, has_begun ? "the dump is cut short" :
						    "the dump ends before its first object");
			return;
		}
		uint64_t tag = number(r, 1);

		skip(r, 4);
		uint32_t size = u32(r);

		end_record_at(r, offset_of(r) + size);
		if (tag == UTF8) {
			read_text(r);
		} else if (tag == LOAD_CLASS) {
			read_class_name(r);
		} else if (tag == FRAME) {
			read_frame(r);
		} else if (tag == TRACE) {
			read_trace(r);
		} else if (tag == HEAP_DUMP || tag == HEAP_DUMP_SEGMENT) {
			if (has_ended)
				fail(r, "a second dump follows the first");
			read_heap_records(r);
			has_begun = true;
		} else if (!tag || (tag > 0x0e && tag != HEAP_DUMP_END)) {
			fail(r, "a record has an unknown tag");
		}
		has_ended |= has_begun && (tag == HEAP_DUMP || tag == HEAP_DUMP_END);
		skip(r, r->record_end - offset_of(r));
	}
}

static struct error *read_dump(struct stream *stream, struct heap_graph *graph)
{
	SCOPED(reader_deinit)
	struct reader r = { .dump.graph = graph, .stream = stream, .record_end = UINT64_MAX };

	for (size_t i = HPROF_BOOLEAN; i <= HPROF_LONG; i++)
		r.primitive_types[i] = hprof_add_type(
			&r.dump, primitives[i].array_name,
			(struct hprof_type){ HPROF_ARRAY, .element_size = primitives[i].size });
	read_header(&r);
	read_records(&r);
	add_early_instances(&r);
	TRY(heap_error(graph));
	if (r.problem)
		return error_create(ERROR_BAD_INPUT, "offset 0x%" PRIx64 ": %s", r.item_offset,
				    stream_damage(stream) ?: r.problem);
	hprof_add_names(&r.dump);
	hprof_set_sizes(&r.dump);
	hprof_settle_references(&r.dump);
	return NULL;
}

static bool recognize(struct bytes head)
{
	return BYTES_START_WITH(head, "JAVA PROFILE 1.0.");
}

const struct heap_format hprof_format = { recognize, read_dump };
