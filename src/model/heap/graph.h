/*
 * graph.h: the objects of a managed heap and their references, for any runtime.
 *
 * Objects come in any order, each followed by its references, and are known by a key: an address,
 * or any other number from 1 to HEAP_MAX_KEY. Ascending runs of keys are fastest. Types can be
 * named at any time before heap_seal(), so that no pause is spent on names. An object takes 20
 * bytes and a reference 8 until then. The first failure sticks; see heap_error().
 */
#pragma once

#include "base/spill.h"
#include "base/strtab.h"

#define HEAP_MAX_KEY (((uint64_t)1 << 48) - 1)
#define HEAP_MAX_OBJECTS ((uint32_t)2000000000)
#define HEAP_MAX_REFERENCES ((uint32_t)4000000000)
#define HEAP_NONE UINT32_MAX

/**
 * A slot says which field of its type a reference lies in. Whoever adds the type chooses the
 * numbers, from 1 to HEAP_MAX_SLOT: an offset in words, say. Array elements have none.
 */
#define HEAP_NO_SLOT 0
#define HEAP_MAX_SLOT UINT16_MAX

/** Where several roots reach an object, its path starts at the earliest kind. */
enum heap_root_kind {
	HEAP_ROOT_STATIC, /* named "Shop.Bus.Changed" */
	HEAP_ROOT_THREAD_STATIC, /* likewise */
	HEAP_ROOT_THREAD, /* a thread's own object; named as the thread is */
	HEAP_ROOT_STACK, /* named by its thread or method */
	HEAP_ROOT_HANDLE, /* named "strong", "pinned", "JNI global"... */
	HEAP_ROOT_FINALIZER, /* waits for its finalizer */
	HEAP_ROOT_OTHER, /* the name is all that is shown: "system class" */
	HEAP_ROOT_KINDS
};

/** Names are ids in the graph's ->names. Types of the same name are reported as one. */
struct heap_type {
	uint32_t name;
	uint32_t statics_of; /* see heap_set_statics_of(); or 0 */
};

struct heap_root {
	uint64_t key;
	uint32_t object; /* once sealed */
	uint32_t name;
	enum heap_root_kind kind;
	bool is_interior;
};

struct heap_range {
	uint64_t start, end;
};

struct heap_amount {
	uint64_t count, bytes;
};

/** A generation, or another part of the managed heap. */
struct heap_space {
	uint32_t name;
	uint64_t bytes; /* of its objects, dead ones included */
};

/** What is resident, in bytes. The parts add up to ->rss, which is 0 if it was not recorded. */
struct heap_resident {
	uint64_t rss, managed, native, stacks, code, files;
};

struct heap_graph {
	struct spill_pool pool;
	uint32_t count, capacity; /* of objects, which are numbered in order of arrival */
	uint32_t reference_count, reference_capacity;
	SPILL(uint32_t) type_of;
	SPILL(uint32_t) sizes; /* see heap_size() */
	SPILL(uint32_t) first; /* the references of object i are from first[i] to first[i + 1] */

	SPILL(uint64_t) keys; /* until it is sealed */
	SPILL(uint64_t) pending; /* likewise: the key of each reference, above its slot */
	VEC(struct heap_range) links; /* likewise: from the key ->start to the key ->end */
	SPILL(uint32_t) targets; /* once sealed: an object, or HEAP_NONE */
	SPILL(uint16_t) slots; /* likewise */

	struct strtab names;
	VEC(struct heap_type) types;
	VEC(struct heap_root) roots;
	struct idmap by_slot, by_object;
	VEC(uint32_t) field_names; /* with ->by_slot */
	VEC(uint64_t) huge_sizes; /* with ->by_object */
	const char *limit; /* which one was passed; or NULL */

	/* Whoever fills the graph sets what it knows of these. */
	VEC(struct heap_space) spaces;
	uint64_t free_bytes; /* between the objects of all spaces */
	struct heap_amount left_out; /* unreachable objects that a snapshot does not hold */
	uint64_t pause_ns; /* of a live process */
	VEC(char *) caveats; /* what is missing or uncertain; owned */

	/* Where the managed heap lies. heap_seal() adds the ranges in which it finds objects. */
	VEC(struct heap_range) extents;
	struct heap_resident resident;
	bool is_live; /* it was read from a process, and not from a file */
};

/** Beyond @memory_budget bytes it uses temporary files; 0 is no limit. */
struct heap_graph *heap_create(uint64_t memory_budget);

/** Accepts NULL. */
void heap_destroy(struct heap_graph *graph);

static inline void heap_drop(struct heap_graph **graph)
{
	heap_destroy(*graph);
}

/** Forget all that was added, for another attempt. */
void heap_reset(struct heap_graph *graph);

/** Forget only the objects and their references. */
void heap_release_objects(struct heap_graph *graph);

/* All names are cleaned and copied. */

/** Returns the new type's number, counting from 0. @name reads as in source code, or is NULL. */
uint32_t heap_add_type(struct heap_graph *graph, const char *name);
void heap_name_type(struct heap_graph *graph, uint32_t type, const char *name);
void heap_name_field(struct heap_graph *graph, uint32_t type, uint32_t slot, const char *name);

/**
 * Say that the named fields of @type are the static fields of the class @owner, so that a path
 * through one starts there. For a JVM, each class object has such a type of its own, named
 * "java.lang.Class".
 */
void heap_set_statics_of(struct heap_graph *graph, uint32_t type, const char *owner);

/** A root whose key is no object's is dropped. @name may be NULL. */
void heap_add_root(struct heap_graph *graph, enum heap_root_kind kind, const char *name,
		   uint64_t key);

/** The same for an @address that may lie anywhere within an object, as on a stack. */
void heap_add_interior_root(struct heap_graph *graph, enum heap_root_kind kind, const char *name,
			    uint64_t address);

/** A reference that lies in no object, as a dependent handle makes. It can come at any time. */
void heap_add_link(struct heap_graph *graph, uint64_t from_key, uint64_t to_key);

/** Add @bytes to the space called @name, as in "gen 2". */
void heap_add_space(struct heap_graph *graph, const char *name, uint64_t bytes);
PRINTF_LIKE(2, 3) void heap_add_caveat(struct heap_graph *graph, const char *format, ...);

/* The slow paths of the two functions below. */
bool heap_grow_objects(struct heap_graph *graph);
bool heap_grow_references(struct heap_graph *graph);
void heap_set_size(struct heap_graph *graph, uint32_t object, uint64_t size);

static ALWAYS_INLINE void heap_add_object(struct heap_graph *graph, uint64_t key, uint32_t type,
					  uint64_t size)
{
	if (UNLIKELY(graph->count == graph->capacity) && !heap_grow_objects(graph))
		return;
	uint32_t object = graph->count++;

	graph->keys.items[object] = key;
	graph->type_of.items[object] = type;
	graph->first.items[object] = graph->reference_count;
	if (LIKELY(size < UINT32_MAX))
		graph->sizes.items[object] = (uint32_t)size;
	else
		heap_set_size(graph, object, size);
}

/**
 * Add a strong reference from the object that was added last. Null, and keys that turn out to be
 * no object's, are dropped.
 */
static ALWAYS_INLINE void heap_add_reference(struct heap_graph *graph, uint64_t key, uint32_t slot)
{
	if (key - 1 >= HEAP_MAX_KEY ||
	    (UNLIKELY(graph->reference_count == graph->reference_capacity) &&
	     !heap_grow_references(graph)))
		return;
	graph->pending.items[graph->reference_count++] =
		key << 16 | (slot <= HEAP_MAX_SLOT ? slot : HEAP_NO_SLOT);
}

/** Whether room ran out or a limit was passed. Long walks should ask now and then. */
MUST_CHECK struct error *heap_error(const struct heap_graph *graph);

/** Turn keys into object numbers. Nothing but names and accounts can be added afterwards. */
MUST_CHECK struct error *heap_seal(struct heap_graph *graph);

static ALWAYS_INLINE uint64_t heap_size(const struct heap_graph *graph, uint32_t object)
{
	uint32_t size = graph->sizes.items[object];

	if (LIKELY(size < UINT32_MAX))
		return size;
	return graph->huge_sizes.items[idmap_find(&graph->by_object, object)];
}

static inline const char *heap_name(const struct heap_graph *graph, uint32_t name)
{
	return strtab_get(&graph->names, name);
}

/** The id of the name of @slot in @type; 0 if it has none. */
uint32_t heap_field_name(const struct heap_graph *graph, uint32_t type, uint32_t slot);

/** The id of the cleaned @name; 0 for NULL. */
uint32_t heap_intern(struct heap_graph *graph, const char *name);
