/* heap_source.h: the ways of reading the heap of a live process into a graph. */
#pragma once

#include "model/heap/graph.h"
#include "runtime/discover.h"

struct heap_request {
	const struct process *process;
	uint64_t max_pause_ns; /* estimate the pause first, and refuse a longer one */
	uint64_t timeout_ns; /* for each step of talking to the target */
	bool forbids_agent;
};

struct heap_source {
	const char *name;

	/** Whether it is meant for such a process. It does not touch the process. */
	bool (*fits)(const struct process *process);

	/**
	 * Fill the empty @graph, with its ->pause_ns, and leave it unsealed. After
	 * ERROR_UNSUPPORTED the next source that fits is tried; any other error is final. It may
	 * fill @diagnosis with what to change.
	 */
	struct error *(*snapshot)(const struct heap_request *request, struct heap_graph *graph,
				  struct diagnosis *diagnosis);
};

/**
 * Fill and seal @graph through the first source that works, and account for the process's resident
 * memory. After a failure @diagnosis may say what to change.
 */
MUST_CHECK struct error *heap_snapshot(const struct heap_request *request, struct heap_graph *graph,
				       struct diagnosis *diagnosis);
