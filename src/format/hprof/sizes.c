/*
 * sizes.c: the sizes of objects, which a dump does not give.
 *
 * Nor does it give the JVM's options. But ids are addresses, and most objects lie right before the
 * next one, so the distances between them show which of HotSpot's layouts was in use.
 */
#include "format/hprof/dump.h"

#define MAX_VOTERS 20000
#define MIN_ALIGNMENT 8
#define MAX_ALIGNMENT 256

struct layout {
	uint8_t header, array_header, reference;
	bool pads_classes; /* before JDK 15, no field lay in a gap of a superclass */
	uint64_t alignment;
};

static const struct layout layouts[] = {
	{ 12, 16, 4 }, /* the default below 32 GiB */
	{ 12, 16, 8 }, /* larger heaps, ZGC, and -XX:-UseCompressedOops from JDK 15 */
	{ 16, 24, 8 }, /* the same before JDK 15 */
	{ 16, 24, 4 }, /* -XX:-UseCompressedClassPointers */
	{ 16, 20, 4 }, /* the same from JDK 22 */
	{ 16, 20, 8 }, { 8, 12, 4 }, /* -XX:+UseCompactObjectHeaders, and 32-bit JVMs */
	{ 8, 12, 8 },
};
#define LAYOUT_32_BIT 6

static uint64_t extent_size(const struct layout *layout, struct hprof_extent extent)
{
	return extent.primitive_bytes + (uint64_t)extent.references * layout->reference;
}

static uint64_t round_up(uint64_t size, uint64_t unit)
{
	return (size + unit - 1) & -unit;
}

/* Longs go first. A gap before them takes some smaller primitives, or else one reference. */
static uint64_t padded_end(const struct hprof_dump *dump, const struct layout *layout,
			   const struct hprof_class *class)
{
	if (!class)
		return layout->header;
	uint64_t end = padded_end(dump, layout, hprof_super(dump, class));
	uint64_t narrow = class->own.primitive_bytes - class->own.wide_bytes;

	if (class->own.wide_bytes && end % 8 && !narrow && !class->own.references)
		end += 4;
	return round_up(end + extent_size(layout, class->own), layout->reference);
}

/* @length is what the reader put in place of the size. */
static ALWAYS_INLINE uint64_t size_of(const struct hprof_dump *dump, const struct layout *layout,
				      const struct hprof_type *type, uint64_t length)
{
	uint64_t size = layout->header + length;

	if (type->shape == HPROF_ARRAY)
		size = layout->array_header + length * (type->element_size ?: layout->reference);
	else if (type->shape == HPROF_INSTANCE && layout->pads_classes)
		size = padded_end(dump, layout, &dump->classes.items[type->class]);
	else if (type->shape == HPROF_INSTANCE)
		size += extent_size(layout, dump->classes.items[type->class].all);
	else if (type->shape == HPROF_CLASS)
		size += extent_size(layout, dump->classes.items[type->class].statics);
	return round_up(size, layout->alignment);
}

/* The most that @object can take. Some collectors do not dump in the order of addresses. */
static ALWAYS_INLINE uint64_t room_of(const struct heap_graph *graph, uint32_t object)
{
	const uint64_t *key = &graph->keys.items[object];

	return MIN(object + 1 < graph->count ? key[1] - *key : UINT64_MAX,
		   object ? key[-1] - *key : UINT64_MAX);
}

/* How many objects fill their room exactly; 0 if the layout is impossible. */
static uint32_t count_votes(const struct hprof_dump *dump, const struct layout *layout)
{
	const struct heap_graph *graph = dump->graph;
	uint32_t votes = 0;

	for (uint32_t object = 0; object < graph->count; object += graph->count / MAX_VOTERS + 1) {
		const struct hprof_type *type = &dump->types.items[graph->type_of.items[object]];
		uint64_t size = size_of(dump, layout, type, heap_size(graph, object));

		if (type->shape != HPROF_INSTANCE && type->shape != HPROF_ARRAY)
			continue;
		if (size > room_of(graph, object))
			return 0;
		votes += size == room_of(graph, object);
	}
	return votes;
}

static struct layout find_layout(const struct hprof_dump *dump)
{
	struct layout best = layouts[dump->id_size == 4 ? LAYOUT_32_BIT : 0];
	uint64_t bits = MAX_ALIGNMENT;
	uint32_t most_votes = 0;

	for (uint32_t object = 0; object < dump->graph->count; object++)
		bits |= dump->graph->keys.items[object];
	best.alignment = MIN_ALIGNMENT;
	for (size_t i = 0; i < 2 * ARRAY_SIZE(layouts); i++) {
		struct layout layout = layouts[i / 2];

		layout.pads_classes = i % 2;
		layout.alignment = MAX(bits & -bits, MIN_ALIGNMENT);
		uint32_t votes = count_votes(dump, &layout);

		if (votes > most_votes) {
			most_votes = votes;
			best = layout;
		}
	}
	if (!most_votes)
		heap_add_caveat(dump->graph, "the dump does not show how the JVM laid out its "
					     "objects, so sizes are those of its default options");
	return best;
}

/* What a class object takes before its static fields. */
static uint64_t class_fields_size(const struct hprof_dump *dump, const struct layout *layout)
{
	VEC_EACH (class, &dump->classes)
		if (slice_is(hprof_text(dump, class->name), "java/lang/Class"))
			return extent_size(layout, class->own);
	return 0;
}

/* The size of each type's objects, but for arrays. The caller frees it. */
static uint64_t *find_type_sizes(const struct hprof_dump *dump, const struct layout *layout)
{
	const struct heap_graph *graph = dump->graph;
	uint64_t class_size = class_fields_size(dump, layout);
	uint64_t *sizes = mem_alloc(dump->types.count, sizeof(*sizes));

	memset(sizes, 0xff, dump->types.count * sizeof(*sizes));
	for (uint32_t object = 0; object < graph->count; object++) {
		uint64_t *least_room = &sizes[graph->type_of.items[object]];

		*least_room = MIN(*least_room, room_of(graph, object));
	}
	for (size_t i = 0; i < dump->types.count; i++) {
		const struct hprof_type *type = &dump->types.items[i];
		uint64_t size =
			size_of(dump, layout, type, type->shape == HPROF_CLASS ? class_size : 0);

		/* Room too small for another object is a field that the JVM hides. */
		if (type->shape != HPROF_INSTANCE || sizes[i] != size + MIN_ALIGNMENT ||
		    layout->header <= MIN_ALIGNMENT)
			sizes[i] = size;
	}
	return sizes;
}

void hprof_set_sizes(struct hprof_dump *dump)
{
	struct heap_graph *graph = dump->graph;
	struct layout layout = find_layout(dump);
	SCOPED(mem_drop) uint64_t *sizes = find_type_sizes(dump, &layout);

	for (uint32_t object = 0; object < graph->count; object++) {
		uint32_t number = graph->type_of.items[object];
		const struct hprof_type *type = &dump->types.items[number];

		heap_set_size(graph, object,
			      type->shape == HPROF_INSTANCE || type->shape == HPROF_CLASS ?
				      sizes[number] :
				      size_of(dump, &layout, type, heap_size(graph, object)));
	}
}
