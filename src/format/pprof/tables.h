/* tables.h: a pprof file's strings, mappings, functions and locations, and the frames they make. */
#pragma once

#include "base/protobuf.h"
#include "model/profile.h"

struct pprof_mapping {
	uint64_t start, offset, file, build_id;
	uint32_t module; /* a string of the profile, once it is needed */
	enum frame_kind kind; /* likewise */
};

struct pprof_function {
	uint64_t name, file;
};

struct pprof_line {
	uint64_t function;
	uint32_t number, frame;
};

struct pprof_location {
	uint64_t mapping, address;
	uint32_t first_line, line_count; /* innermost first; one of function 0 if it has no name */
	enum frame_kind kind; /* FRAME_KINDS unless the file is ours */
	bool has_frames;
};

/** They may come in any order, so nothing is looked up before the end of the file. */
struct pprof_tables {
	struct profile *profile;
	id_list strings; /* as the profile's */
	struct idmap mapping_ids, function_ids, location_ids;
	VEC(struct pprof_mapping) mappings;
	VEC(struct pprof_function) functions;
	VEC(struct pprof_location) locations;
	VEC(struct pprof_line) lines;
	const char *missing; /* what was looked up and is not there, for a message; or NULL */
};

void pprof_tables_deinit(struct pprof_tables *tables);

/** Take @field of the Profile message, if it is an entry of a table. Returns NULL, or a problem. */
const char *pprof_tables_add(struct pprof_tables *tables, const struct protobuf_field *field);

/** The profile's string for the file's string @index. */
uint32_t pprof_string(struct pprof_tables *tables, uint64_t index);
const char *pprof_text(struct pprof_tables *tables, uint64_t index);

/** Append the frames of the location @id, innermost first. */
void pprof_add_frames(struct pprof_tables *tables, uint64_t id, id_list *frames);
