/* process.h: a sampled process from one exec to the next: its code, its memory, its runtimes. */
#pragma once

#include "source/engine.h"
#include "source/eventpipe/code_feed.h"
#include "source/sampling/missed.h"
#include "symbols/unwinder.h"
#include "target/mappings.h"

/** What the processes of one recording share. Set the first three members; the rest is zeroes. */
struct code_library {
	const struct recording *recording;
	const struct target *home; /* whose root has the files that a process has not left us */
	struct unwind_context unwinding;

	bool is_momentary; /* all stacks are taken as soon as the code is known */
	const int *home_memory_fd; /* optional: how to read ->home without the right to trace it */
	struct process_access home_access;
	struct idmap module_keys;
	VEC(struct module *) modules;
	VEC(struct code_feed *) feeds; /* those of all processes, which own them */
};

void code_library_deinit(struct code_library *library);

struct sampled_process {
	struct code_library *library;
	pid_t pid, inner_pid;
	struct target *target; /* NULL if it had ended before we could look */
	char name[16];
	bool is_named; /* in the recording */
	unsigned users; /* the threads that refer to it */
	unsigned living; /* those of them that have not ended */

	struct process_access access;
	int memory_fd;
	bool has_tried_memory;
	struct unwinder unwinder;
	VEC(const struct runtime *) runtimes; /* in the order in which they were detected */
	struct loaded_binary runtime_library; /* of the first */
	struct code_feed *feed; /* if one of them ->reports_jit_code; else NULL */
	char *walker_problem; /* why one's frames cannot be walked */
	struct missed_time missed;
	bool has_companion;
};

/** It has no code yet. */
struct sampled_process *sampled_process_create(struct code_library *library, pid_t pid);
void sampled_process_destroy(struct sampled_process *process);

/** Take its code from /proc. Fails if that cannot be read. */
bool sampled_process_read_maps(struct sampled_process *process);

/** Add an executable @mapping, and take up with any runtime that it belongs to. */
void sampled_process_map(struct sampled_process *process, const struct mapping *mapping);

/** Have @walker, which it then owns, asked after those that it has. */
void sampled_process_add_walker(struct sampled_process *process, struct runtime_walker *walker);

/** It is known to run @runtime, which must outlive it, and whose @library may be all zeroes. */
void sampled_process_add_runtime(struct sampled_process *process, const struct runtime *runtime,
				 struct loaded_binary library);
