/* heap_suspects.h: the groups of objects that explain the size of a heap, or its growth. */
#pragma once

#include "model/heap/analysis.h"

/** A group that explains less is no suspect. */
#define SUSPECT_MIN_PERCENT 5

struct heap_suspect {
	uint32_t retainer, path; /* of the analysis's two trees */
	struct heap_amount amount; /* the objects, and the bytes that they retain */
};

typedef VEC(struct heap_suspect) heap_suspect_list;

/**
 * Append the suspects, largest first. None lies within another. With an @earlier analysis, their
 * amounts are what was added since then.
 */
void heap_find_suspects(const struct heap_analysis *analysis, const struct heap_analysis *earlier,
			heap_suspect_list *suspects);

/** The length of the namespace that @name starts with, if that is a runtime's own; else 0. */
size_t heap_library_prefix(const char *name);

/** Whether it is neither a runtime's own type, nor an array, nor made by the compiler. */
bool heap_is_application_type(const char *name);
