/*
 * dump.h: what the reader keeps of a dump beside its graph.
 *
 * Names may come after the objects, and sizes are not in a dump at all. So objects go into the
 * graph with every reference and with an array's length for a size, and are put right at the end.
 */
#pragma once

#include "base/slice.h"
#include "model/heap/graph.h"

#define HPROF_MAX_CLASS_DEPTH 1000

enum hprof_basic_type { HPROF_OBJECT = 2, HPROF_BOOLEAN = 4, HPROF_LONG = 11, HPROF_BASIC_TYPES };

struct hprof_field {
	uint64_t name;
	uint64_t value; /* of a static reference */
	uint32_t offset; /* among the values of the class that declares it */
};

/** The size of some fields, whatever the size of a reference turns out to be. */
struct hprof_extent {
	uint32_t references;
	uint64_t primitive_bytes;
	uint64_t wide_bytes; /* those of them in longs and doubles */
};

struct hprof_class {
	uint64_t name, super, loader;
	bool is_dumped;
	uint32_t instance_type,
		array_type; /* in the graph; HEAP_NONE until there is such an object */

	/* Its own reference fields are in the dump's ->fields: static ones, and then the others. */
	size_t first_field;
	struct hprof_extent statics, own;

	/*
	 * With ->instance_type. Slot n is the nth reference of an instance, its own class's first.
	 */
	struct hprof_extent all;
	size_t first_offset; /* in the dump's ->offsets */
};

enum hprof_shape { HPROF_INSTANCE, HPROF_CLASS, HPROF_ARRAY, HPROF_UNDESCRIBED };

struct hprof_type {
	enum hprof_shape shape;
	uint32_t class; /* but for arrays of primitives */
	uint8_t element_size; /* of those */
};

struct hprof_text {
	uint32_t start, size;
};

struct hprof_frame {
	uint64_t method, descriptor;
	uint32_t class_serial;
};

struct hprof_trace {
	size_t first, count; /* in the dump's ->trace_frames */
};

struct hprof_local {
	uint64_t object;
	uint32_t thread_serial, depth;
};

struct hprof_dump {
	struct heap_graph *graph;
	size_t id_size;

	struct buffer text;
	struct idmap by_text_id, by_class_id, by_class_serial, by_frame_id, by_thread_serial;
	VEC(struct hprof_text) texts;
	VEC(struct hprof_class) classes;
	VEC(uint32_t) serial_classes;
	VEC(struct hprof_frame) frames;
	VEC(struct hprof_trace) traces;

	VEC(struct hprof_type) types; /* beside the graph's */
	VEC(struct hprof_field) fields;
	VEC(uint32_t) offsets;
	VEC(uint64_t) trace_frames;
	VEC(struct hprof_local) locals;
};

void hprof_dump_deinit(struct hprof_dump *dump);

/** The string of @id; empty if the dump has none. */
struct slice hprof_text(const struct hprof_dump *dump, uint64_t id);

/** The number of the class of @id in ->classes, to which it is added if it is new. */
uint32_t hprof_class_number(struct hprof_dump *dump, uint64_t id);

/** The superclass; NULL if there is none, or it has not been dumped. */
const struct hprof_class *hprof_super(const struct hprof_dump *dump,
				      const struct hprof_class *class);

/** Returns its number in the graph. @name may be NULL. */
uint32_t hprof_add_type(struct hprof_dump *dump, const char *name, struct hprof_type type);

/** Give a class its ->instance_type. Returns false if it or a superclass is not known yet. */
bool hprof_lay_out(struct hprof_dump *dump, uint32_t class_number);

/* The steps after the last record. */

/** Name the types and fields, and add the roots on stacks under their methods' names. */
void hprof_add_names(struct hprof_dump *dump);

/** Find out how the JVM laid out its objects, and give each its size. */
void hprof_set_sizes(struct hprof_dump *dump);

/** Drop weak references, and add roots for thread-locals and for what awaits its finalizer. */
void hprof_settle_references(struct hprof_dump *dump);
