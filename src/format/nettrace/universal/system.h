/*
 * system.h: a machine's processes, with the code that each had where and when, as the
 * Universal.System provider and each process's runtime report it. All zeroes is an empty one.
 */
#pragma once

#include "runtime/dotnet/methods.h"
#include "symbols/address_stacks.h"

struct universal_mapping {
	uint64_t start, end, file_offset;
	uint32_t image; /* index */
};

/** What the mappings with one id have in common: after a fork, several processes have it. */
struct universal_image {
	uint32_t module; /* a string: the file's own name, or "" for memory */
	struct code_map symbols;
};

struct universal_symbol {
	uint32_t name, image;
};

struct universal_process {
	uint64_t pid;
	uint32_t name;
	bool has_samples;
	struct code_map pages, symbols; /* their ids are indexes of the system's lists */
	struct dotnet_methods methods;
	struct address_stacks stacks;
};

struct universal_system {
	struct strtab strings;
	struct idmap pids, mapping_ids;
	VEC(struct universal_process) processes;
	VEC(struct universal_image) images;
	VEC(struct universal_mapping) mappings;
	VEC(struct universal_symbol) symbols;

	/* In our own recordings each address is one frame, the same in all processes. */
	struct frame_table own_frames;
	struct idmap own_addresses;
	id_list own_ids;
	struct buffer scratch;
};

void universal_system_deinit(struct universal_system *system);

/** The process with @pid, which is added if it is new. It lasts until the next call. */
struct universal_process *universal_system_process(struct universal_system *system, uint64_t pid);

/** Learn from an event of @process that names it, or a mapping, a symbol or managed code in it. */
void universal_system_read(struct universal_system *system, struct universal_process *process,
			   const struct event *event);

/** What was mapped at @address at @time_ns, or NULL. */
const struct universal_mapping *universal_system_mapping(const struct universal_system *system,
							 struct universal_process *process,
							 uint64_t address, uint64_t time_ns);

/** The index of the symbol at @address at @time_ns, or CODE_NONE. */
uint32_t universal_system_symbol(struct universal_system *system, struct universal_process *process,
				 uint64_t address, uint64_t time_ns);
