/* methods.h: the frame of a Java method, given the address of its Method and a bytecode index. */
#pragma once

#include "runtime/hotspot/jvm.h"
#include "symbols/walk.h"

#define BCI_NONE (-1)

struct java_method {
	uint64_t constant; /* its ConstMethod; 0 if there is no method at this address */
	uint64_t bytecodes;
	uint32_t code_size;

	uint32_t serial; /* tells apart the methods that one address has held */
	uint32_t name, raw_name, file;
	enum frame_kind kind;
	const struct line_start *lines;
	size_t line_count;

	uint64_t found_ns, checked_ns; /* when it was first and last known to be there */
	uint64_t running_ns; /* the time of the capture for which it was last read in full */
};

/** All zeroes is an empty cache. */
struct java_methods {
	struct idmap by_address, by_place;
	VEC(struct java_method) list;
	id_list frames; /* by place */
	uint32_t serial;
	struct strtab strings;
	struct arena lines;
	size_t size; /* about how many bytes all this takes */
	struct buffer class_name, name, descriptor, file, body, text;
};

/** Leaves an empty cache. */
void java_methods_deinit(struct java_methods *methods);

/** The method at @address as of @time_ns or later, or NULL. It lasts until the next call. */
const struct java_method *java_method_at(struct java_methods *methods, struct jvm *jvm,
					 uint64_t address, uint64_t time_ns);

/**
 * Whether @method was at its address at @time_ns already. If classes have been unloaded since, one
 * that we had not seen before may have taken the place of another.
 */
static inline bool java_method_is_certain(const struct java_method *method, struct jvm *jvm,
					  uint64_t time_ns)
{
	return method->found_ns <= time_ns || jvm->unload_seen_ns <= time_ns ||
	       jvm_has_freed_nothing_since(jvm, time_ns);
}

enum execution { RUNS_COMPILED, RUNS_INLINED, RUNS_INTERPRETED };

uint32_t java_method_frame(struct java_methods *methods, struct walk *walk,
			   const struct java_method *method, int32_t bci, enum execution how);
