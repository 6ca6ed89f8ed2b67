#include "format/hprof/dump.h"

#include "runtime/hotspot/java_name.h"

void hprof_dump_deinit(struct hprof_dump *dump)
{
	struct idmap *maps[] = { &dump->by_text_id, &dump->by_class_id, &dump->by_class_serial,
				 &dump->by_frame_id, &dump->by_thread_serial };
	void *arrays[] = { dump->texts.items,  dump->classes.items, dump->serial_classes.items,
			   dump->frames.items, dump->traces.items,  dump->types.items,
			   dump->fields.items, dump->offsets.items, dump->trace_frames.items,
			   dump->locals.items };

	for (size_t i = 0; i < ARRAY_SIZE(maps); i++)
		idmap_deinit(maps[i]);
	for (size_t i = 0; i < ARRAY_SIZE(arrays); i++)
		free(arrays[i]);
	buffer_deinit(&dump->text);
}

struct slice hprof_text(const struct hprof_dump *dump, uint64_t id)
{
	const struct hprof_text *text = IDMAP_LOOKUP(&dump->by_text_id, &dump->texts, id);

	return text && text->size ? (struct slice){ dump->text.data + text->start, text->size } :
				    slice_of("");
}

uint32_t hprof_class_number(struct hprof_dump *dump, uint64_t id)
{
	uint32_t number = idmap_intern(&dump->by_class_id, id);

	if (number == dump->classes.count)
		VEC_PUSH(&dump->classes, (struct hprof_class){ .instance_type = HEAP_NONE,
							       .array_type = HEAP_NONE });
	return number;
}

const struct hprof_class *hprof_super(const struct hprof_dump *dump,
				      const struct hprof_class *class)
{
	const struct hprof_class *super =
		class->super ? IDMAP_LOOKUP(&dump->by_class_id, &dump->classes, class->super) :
			       NULL;

	return super && super->is_dumped ? super : NULL;
}

uint32_t hprof_add_type(struct hprof_dump *dump, const char *name, struct hprof_type type)
{
	VEC_PUSH(&dump->types, type);
	return heap_add_type(dump->graph, name);
}

bool hprof_lay_out(struct hprof_dump *dump, uint32_t class_number)
{
	struct hprof_class *class = &dump->classes.items[class_number];
	const struct hprof_class *at = class;

	if (!class->is_dumped)
		return false;
	for (int depth = 0; at && at->super && depth < HPROF_MAX_CLASS_DEPTH; depth++)
		at = hprof_super(dump, at);
	if (!at || at->super)
		return false;
	class->first_offset = dump->offsets.count;
	for (at = class; at; at = hprof_super(dump, at)) {
		uint64_t base = class->all.primitive_bytes + class->all.references * dump->id_size;
		size_t first = at->first_field + at->statics.references;

		for (size_t i = 0; i < at->own.references; i++)
			VEC_PUSH(&dump->offsets,
				 (uint32_t)base + dump->fields.items[first + i].offset);
		class->all.references += at->own.references;
		class->all.primitive_bytes += at->own.primitive_bytes;
	}
	class->instance_type =
		hprof_add_type(dump, NULL, (struct hprof_type){ HPROF_INSTANCE, class_number });
	return true;
}

/* Returns the slot after the last. */
static uint32_t name_fields(struct hprof_dump *dump, uint32_t type, uint32_t slot, size_t first,
			    uint32_t count)
{
	SCOPED(buffer_deinit) struct buffer name = { 0 };

	for (size_t i = first; i < first + count && slot <= HEAP_MAX_SLOT; i++) {
		name.size = 0;
		java_raw_class_name(&name, hprof_text(dump, dump->fields.items[i].name));
		heap_name_field(dump->graph, type, slot++, buffer_text(&name));
	}
	return slot;
}

static void name_type(struct hprof_dump *dump, uint32_t number)
{
	const struct hprof_type *type = &dump->types.items[number];
	SCOPED(buffer_deinit) struct buffer name = { 0 };

	if (type->element_size || type->shape == HPROF_UNDESCRIBED)
		return;
	const struct hprof_class *class = &dump->classes.items[type->class];

	java_class_name(&name, hprof_text(dump, class->name));
	if (type->shape == HPROF_CLASS) {
		heap_set_statics_of(dump->graph, number, buffer_text(&name));
		name_fields(dump, number, 1, class->first_field, class->statics.references);
		return;
	}
	heap_name_type(dump->graph, number, buffer_text(&name));
	for (uint32_t slot = 1; class && type->shape == HPROF_INSTANCE;
	     class = hprof_super(dump, class))
		slot = name_fields(dump, number, slot,
				   class->first_field + class->statics.references,
				   class->own.references);
}

/* The method in whose frame @local lies; or NULL. */
static const char *name_method(const struct hprof_dump *dump, const struct hprof_local *local,
			       struct buffer *storage)
{
	const struct hprof_trace *trace =
		IDMAP_LOOKUP(&dump->by_thread_serial, &dump->traces, local->thread_serial);

	if (!trace || local->depth >= trace->count)
		return NULL;
	const struct hprof_frame *frame =
		IDMAP_LOOKUP(&dump->by_frame_id, &dump->frames,
			     dump->trace_frames.items[trace->first + local->depth]);
	const uint32_t *class = frame ? IDMAP_LOOKUP(&dump->by_class_serial, &dump->serial_classes,
						     frame->class_serial) :
					NULL;

	if (!class)
		return NULL;
	struct java_method_name method = { hprof_text(dump, dump->classes.items[*class].name),
					   hprof_text(dump, frame->method),
					   hprof_text(dump, frame->descriptor) };

	return java_frame(storage, &method).name;
}

void hprof_add_names(struct hprof_dump *dump)
{
	SCOPED(buffer_deinit) struct buffer storage = { 0 };

	for (uint32_t type = 0; type < dump->types.count; type++)
		name_type(dump, type);
	VEC_EACH (local, &dump->locals)
		heap_add_root(dump->graph, HEAP_ROOT_STACK, name_method(dump, local, &storage),
			      local->object);
}
