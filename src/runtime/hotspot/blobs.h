/* blobs.h: look up addresses in the code cache, whose space the JVM frees and reuses. */
#pragma once

#include "runtime/hotspot/jvm.h"

enum blob_kind {
	BLOB_GONE,
	BLOB_COMPILED, /* a Java method */
	BLOB_NATIVE, /* the wrapper of a native method */
	BLOB_INTERPRETER,
	BLOB_DISPATCH, /* stubs that only jump on, and never build a frame */
	BLOB_ADAPTER, /* between interpreted and compiled code */
	BLOB_STUB,
};

#define BLOB_MAX_NAME 64

struct blob {
	enum blob_kind kind;
	uint32_t serial; /* tells apart the blobs that one address has held */
	uint64_t start, code, end;
	uint64_t name; /* the address of a C string */
	uint32_t frame_size; /* with the return address; 0 if it has no fixed one */
	uint32_t compile_id;
	uint64_t found_ns, checked_ns; /* when it was first and last known to be there */
	uint64_t previous_ns; /* when another method was last known to be at this address */
};

static inline bool blob_is_method(const struct blob *blob)
{
	return blob->kind == BLOB_COMPILED || blob->kind == BLOB_NATIVE;
}

static inline bool blob_has(const struct blob *blob, uint64_t address)
{
	return address >= blob->code && address < blob->end;
}

#define MAX_CODE_HEAPS 8

struct code_heap {
	uint64_t start, end, map;
	unsigned segment_shift;
};

struct blobs {
	struct code_heap heaps[MAX_CODE_HEAPS];
	size_t heap_count;

	struct idmap by_start;
	VEC(struct blob) list;
	uint32_t serial;
	uint64_t reused_ns; /* when an address was last seen to be reused twice in quick succession
			     */
};

/** Find the code cache. @blobs must be all zeroes. */
bool blobs_init(struct blobs *blobs, struct jvm *jvm);

/** Forget every blob, and release all memory. */
void blobs_clear(struct blobs *blobs);

bool blobs_cover(const struct blobs *blobs, uint64_t address);

/** The index in ->list of the blob with code at @address as of @time_ns or later; or IDMAP_NONE. */
uint32_t blobs_find(struct blobs *blobs, struct jvm *jvm, uint64_t address, uint64_t time_ns);

/** Bring the blob at @index up to @time_ns. Its ->serial changes if it is no longer the same. */
void blobs_check(struct blobs *blobs, struct jvm *jvm, uint32_t index, uint64_t time_ns);

/**
 * Whether @blob was already at its address at @time_ns. While the JVM frees code, a blob that is
 * new to us may have replaced another, and small methods often have the same frame layout.
 */
bool blob_is_certain(const struct blobs *blobs, struct jvm *jvm, const struct blob *blob,
		     uint64_t time_ns);
