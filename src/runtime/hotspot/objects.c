#include "runtime/hotspot/objects.h"

#include "base/text.h"
#include "heap_plan.h"

#define MAX_SUPERS 64
#define MAX_CLASSES 1000000
#define MAX_FIELDS_SIZE (16 * KIB)
#define MAX_TEXT_UNITS 256

#define HEADER_CLASS_AT 8
#define COMPACT_CLASS_SHIFT 42

/* Until JDK 20 a field is six shorts; from then on numbers, of which flags announce the last. */
enum { FIELD_NAME = 1, FIELD_OFFSET = 4, FIELD_SHORTS = 6, FIELD_TAG_BITS = 2 };
enum { FIELD_INITIALIZED = 1, FIELD_INJECTED = 2, FIELD_GENERIC = 4, FIELD_CONTENDED = 16 };

static bool flag_value(struct jvm *jvm, const char *wanted, bool absent)
{
	uint64_t address = vmstructs_find_flag(&jvm->tables, &jvm->memory, wanted);

	return address ? jvm_u8(&jvm->memory, address) : absent;
}

static uint64_t static_value(struct jvm *jvm, const char *names, size_t width)
{
	return jvm_number(&jvm->memory, vmstructs_find(&jvm->tables, names), width);
}

void java_objects_init(struct java_objects *objects, struct jvm *jvm)
{
	objects->is_paused = jvm_heap_field(
		jvm, "CollectedHeap::_is_stw_gc_active CollectedHeap::_is_gc_active");
	objects->collections = jvm_heap_field(jvm, "CollectedHeap::_total_collections");
	objects->has_narrow_references = flag_value(jvm, "UseCompressedOops", false);
	objects->has_narrow_classes = flag_value(jvm, "UseCompressedClassPointers", true);
	objects->has_compact_headers = flag_value(jvm, "UseCompactObjectHeaders", false);
	objects->has_stale_references = flag_value(jvm, "UseZGC", false);
	objects->moves_concurrently = objects->has_stale_references ||
				      flag_value(jvm, "UseShenandoahGC", false);
	objects->has_shifted_colors =
		objects->has_stale_references && jvm->version >= 21 &&
		(jvm->version >= 24 || flag_value(jvm, "ZGenerational", true));
	objects->reference_base = static_value(
		jvm,
		"CompressedOops::_base CompressedOops::_narrow_oop._base Universe::_narrow_oop._base",
		8);
	objects->reference_shift =
		63 &
		static_value(
			jvm,
			"CompressedOops::_shift CompressedOops::_narrow_oop._shift Universe::_narrow_oop._shift",
			4);
	objects->class_base =
		static_value(jvm,
			     "CompressedKlassPointers::_base Universe::_narrow_klass._base "
			     "CompressedKlassPointers::_narrow_klass._base",
			     8);
	objects->class_shift =
		63 & static_value(jvm,
				  "CompressedKlassPointers::_shift Universe::_narrow_klass._shift "
				  "CompressedKlassPointers::_narrow_klass._shift",
				  4);
	objects->string_value = (struct java_field){ "java/lang/String", "value" };
	objects->string_coder = (struct java_field){ "java/lang/String", "coder" };
	objects->super_at = vmstructs_find(&jvm->tables, "Klass::_super");
	objects->fields_at = vmstructs_find(
		&jvm->tables, "InstanceKlass::_fieldinfo_stream InstanceKlass::_fields");
}

void java_objects_deinit(struct java_objects *objects)
{
	buffer_deinit(&objects->symbol);
	buffer_deinit(&objects->fields);
}

uint64_t java_objects_epoch(const struct java_objects *objects, struct jvm *jvm)
{
	/* In this order, a collection that begins between the two is not missed. */
	uint64_t collections = jvm_u32(&jvm->memory, objects->collections);

	return jvm_u8(&jvm->memory, objects->is_paused) ? 0 : collections + 1;
}

uint64_t java_object_at(const struct java_objects *objects, struct jvm *jvm, uint64_t address)
{
	uint64_t reference = jvm_word(&jvm->memory, address), color = reference & 0xf000;

	/* Generational ZGC puts the address just above one of four bits. */
	if (objects->has_shifted_colors)
		return color ? reference >> (__builtin_ctzll(color) + 1) : 0;
	return reference;
}

static uint32_t type_at(const struct java_objects *objects)
{
	return objects->has_compact_headers ? 0 : HEADER_CLASS_AT;
}

static uint32_t type_shift(const struct java_objects *objects)
{
	return objects->has_compact_headers ? COMPACT_CLASS_SHIFT : 0;
}

static uint64_t type_in(const struct java_objects *objects, uint64_t header_word)
{
	return objects->has_narrow_classes ? (uint32_t)(header_word >> type_shift(objects)) :
					     header_word;
}

static uint64_t class_of(const struct java_objects *objects, struct jvm *jvm, uint64_t object)
{
	uint64_t type = type_in(objects, jvm_word(&jvm->memory, object + type_at(objects)));

	return type && objects->has_narrow_classes ?
		       objects->class_base + (type << objects->class_shift) :
		       type;
}

uint64_t java_object_type(const struct java_objects *objects, const struct process_access *memory,
			  uint64_t object)
{
	uint64_t word;

	return process_read(memory, object + type_at(objects), &word, sizeof(word)) ?
		       type_in(objects, word) :
		       0;
}

static uint64_t widen(const struct java_objects *objects, uint64_t narrow)
{
	return narrow ? objects->reference_base + (narrow << objects->reference_shift) : 0;
}

uint64_t java_reference_at(const struct java_objects *objects, const struct process_access *memory,
			   uint64_t address)
{
	uint64_t reference = 0;

	if (!process_read(memory, address, &reference, objects->has_narrow_references ? 4 : 8))
		return 0;
	return objects->has_narrow_references ? widen(objects, reference) : reference;
}

void java_objects_plan(const struct java_objects *objects, struct jvm *jvm, struct heap_plan *plan)
{
	uint64_t reserved =
		jvm_heap_field(jvm, "CollectedHeap::_reserved"); /* a start, and words */

	plan->low = jvm_word(&jvm->memory, reserved);
	plan->high = plan->low + 8 * jvm_word(&jvm->memory, reserved + 8);
	plan->busy = objects->is_paused;
	plan->busy_width = 1;
	plan->type_word = type_at(objects) / 8;
	plan->type_shift = type_shift(objects);
	plan->type_mask = objects->has_narrow_classes ? UINT32_MAX : UINT64_MAX;
	plan->has_narrow_references = objects->has_narrow_references;
	plan->reference_base = objects->reference_base;
	plan->reference_shift = objects->reference_shift;
}

static bool class_is(struct java_objects *objects, struct jvm *jvm, uint64_t klass,
		     const char *name)
{
	return jvm_symbol(jvm, jvm_word(&jvm->memory, klass + jvm->layout.klass.name),
			  &objects->symbol) &&
	       !strcmp(buffer_text(&objects->symbol), name);
}

/* Take one field from the front of @c. Returns its name's index, which is 0 if it has none. */
static uint32_t next_field(const struct jvm *jvm, struct cursor *c, uint32_t *offset_out)
{
	if (jvm->version <= 20) {
		uint16_t shorts[FIELD_SHORTS];

		for (size_t i = 0; i < FIELD_SHORTS; i++)
			shorts[i] = cursor_u16(c);
		*offset_out = ((uint32_t)shorts[FIELD_OFFSET + 1] << 16 | shorts[FIELD_OFFSET]) >>
			      FIELD_TAG_BITS;
		return shorts[FIELD_NAME];
	}

	uint32_t name = jvm_unsigned5(jvm, c);

	jvm_unsigned5(jvm, c); /* its type */
	*offset_out = jvm_unsigned5(jvm, c);
	jvm_unsigned5(jvm, c); /* its modifiers */

	uint32_t flags = jvm_unsigned5(jvm, c);

	for (int i = __builtin_popcount(flags &
					(FIELD_INITIALIZED | FIELD_GENERIC | FIELD_CONTENDED));
	     i > 0; i--)
		jvm_unsigned5(jvm, c);
	return flags & FIELD_INJECTED ? 0 : name;
}

static uint32_t field_offset(struct java_objects *objects, struct jvm *jvm, uint64_t klass,
			     const char *field)
{
	uint64_t array = jvm_word(&jvm->memory, klass + objects->fields_at);
	uint64_t pool = jvm_word(&jvm->memory, klass + jvm->layout.klass.pool);
	size_t size = (size_t)jvm_u32(&jvm->memory, array) * (jvm->version <= 20 ? 2 : 1);

	if (size > MAX_FIELDS_SIZE ||
	    !jvm_read_buffer(&jvm->memory, array + 4, size, &objects->fields))
		return 0;

	struct cursor c = cursor_over(objects->fields.data, size);

	for (int counts = jvm->version <= 20 ? 0 : 2; counts > 0; counts--)
		jvm_unsigned5(jvm, &c);
	while (cursor_left(&c)) {
		uint32_t offset, name = next_field(jvm, &c, &offset);

		if (!c.problem && jvm_pool_symbol(jvm, pool, name, &objects->symbol) &&
		    !strcmp(buffer_text(&objects->symbol), field))
			return offset;
	}
	return 0;
}

uint64_t java_object_field_address(struct java_objects *objects, struct jvm *jvm, uint64_t object,
				   struct java_field *field)
{
	uint64_t klass = class_of(objects, jvm, object);

	for (int i = 0; klass && i < MAX_SUPERS; i++) {
		if (!field->offset && class_is(objects, jvm, klass, field->class_name)) {
			field->klass = klass;
			field->offset = field_offset(objects, jvm, klass, field->name);
		}
		if (klass == field->klass)
			return field->offset ? object + field->offset : 0;
		klass = jvm_word(&jvm->memory, klass + objects->super_at);
	}
	return 0;
}

uint64_t java_object_field(struct java_objects *objects, struct jvm *jvm, uint64_t object,
			   struct java_field *field)
{
	uint64_t address = java_object_field_address(objects, jvm, object, field);

	return objects->has_narrow_references ? widen(objects, jvm_u32(&jvm->memory, address)) :
						java_object_at(objects, jvm, address);
}

uint64_t java_boot_class(struct java_objects *objects, struct jvm *jvm, const char *name)
{
	/* The list begins with the newest class, which memory that was read earlier lacks. */
	jvm_memory_refresh(&jvm->memory);
	struct vmstructs *tables = &jvm->tables;
	uint64_t next_loader = vmstructs_find(tables, "ClassLoaderData::_next");
	uint64_t next_class = vmstructs_find(tables, "Klass::_next_link");
	uint64_t loader = static_value(jvm, "ClassLoaderDataGraph::_head", 8), next;

	/* It was the first to be made, and so is the last in the list. */
	for (size_t i = 0; i < MAX_CLASSES && (next = jvm_word(&jvm->memory, loader + next_loader));
	     i++)
		loader = next;
	uint64_t klass = jvm_word(&jvm->memory,
				  loader + vmstructs_find(tables, "ClassLoaderData::_klasses"));

	for (size_t i = 0; i < MAX_CLASSES && klass; i++) {
		if (class_is(objects, jvm, klass, name))
			return klass;
		klass = jvm_word(&jvm->memory, klass + next_class);
	}
	return 0;
}

uint64_t java_static_field(struct java_objects *objects, struct jvm *jvm, struct java_field *field)
{
	if (!field->klass)
		return 0;
	uint64_t handle = jvm_word(
		&jvm->memory, field->klass + vmstructs_find(&jvm->tables, "Klass::_java_mirror"));
	uint64_t mirror = java_object_at(objects, jvm, handle);

	field->offset = field->offset ?: field_offset(objects, jvm, field->klass, field->name);
	return mirror && field->offset ?
		       java_reference_at(objects, jvm->memory.process, mirror + field->offset) :
		       0;
}

/* The length follows the header. Before JDK 23, the elements were aligned to a word. */
uint64_t java_array_elements(const struct java_objects *objects, struct jvm *jvm, uint64_t array,
			     uint32_t *count_out)
{
	uint64_t length_at = objects->has_compact_headers ? 8 :
			     objects->has_narrow_classes  ? 12 :
							    16;

	*count_out = jvm_u32(&jvm->memory, array + length_at);
	return array + (jvm->version >= 23 ? length_at + 4 : roundup(length_at + 4, 8));
}

bool java_object_text(struct java_objects *objects, struct jvm *jvm, uint64_t string,
		      struct buffer *out)
{
	uint64_t array = java_object_field(objects, jvm, string, &objects->string_value) ?: string;
	uint64_t klass = class_of(objects, jvm, array);
	bool is_chars = class_is(objects, jvm, klass, "[C");
	bool is_wide = is_chars ||
		       jvm_u8(&jvm->memory, java_object_field_address(objects, jvm, string,
								      &objects->string_coder));

	if (!is_chars && (array == string || !class_is(objects, jvm, klass, "[B")))
		return false;

	uint32_t length;
	uint64_t elements = java_array_elements(objects, jvm, array, &length);
	size_t units = length / (is_wide && !is_chars ? 2 : 1);
	uint16_t text[MAX_TEXT_UNITS];

	units = MIN(units, MAX_TEXT_UNITS);
	for (size_t i = 0; i < units; i++) {
		text[i] = (uint16_t)jvm_number(&jvm->memory, elements + (i << is_wide),
					       1U << is_wide);
		if (!text[i])
			return false; /* the collector has cleared it */
	}
	text_from_utf16(out, (struct utf16){ (const uint8_t *)text, units });
	return units;
}
