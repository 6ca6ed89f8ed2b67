/* inlining.h: which inlined method is running, in code that records it only at its safepoints. */
#pragma once

#include "runtime/hotspot/safepoint_map.h"

#define MAX_CANDIDATES 5

/** What can be proved of one address. */
struct inlined_place {
	struct scope scopes[MAX_SCOPES]; /* as nmethod_scopes() gives them */
	size_t scope_count;

	/*
	 * Unless it is exact, the thread is in the first of the scopes or in something that was
	 * inlined into it. It is then in one of the candidates, or there are too many and none is
	 * set.
	 */
	bool is_exact;
	bool is_deferred; /* deferred to save CPU time; a later look-up may be more exact */
	struct candidate {
		uint64_t method;
		bool is_open; /* see struct call_targets */
	} candidates[MAX_CANDIDATES];
	size_t candidate_count;
};

/** All zeroes is an empty cache. */
struct inlining {
	struct idmap by_serial;
	VEC(struct safepoint_map) maps;
	size_t size;
	id_list steps;
	uint64_t paid_ns; /* when the CPU time that it has used will be within its share again */
};

/** Leaves an empty cache, with the same ->paid_ns. */
void inlining_deinit(struct inlining *inlining);

/** For a thread at @address in the compiled method @blob. That pointer may be stale afterwards. */
void inlining_find(struct inlining *inlining, struct jvm *jvm, struct blobs *blobs,
		   const struct blob *blob, uint64_t address, uint64_t time_ns,
		   struct inlined_place *place_out);
