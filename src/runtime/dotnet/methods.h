/* methods.h: the methods and modules that a .NET process has reported. All zeroes is none. */
#pragma once

#include "base/strtab.h"
#include "model/event.h"
#include "model/profile.h"
#include "runtime/dotnet/activity.h"
#include "symbols/address_lines.h"
#include "symbols/code_map.h"
#include "symbols/frame_table.h"

/** A method as a frame of a profile. */
struct dotnet_frame {
	uint32_t frame;
	uint32_t stem; /* equal for an async method and its state machine */
	enum dotnet_activity activity;
	bool serves_session; /* if it is a stack's outermost */
	bool is_state_machine;
	bool starts_state_machine; /* the builder's code between the two */
};

struct dotnet_method {
	uint32_t type, name, signature; /* in ->strings */
	uint32_t module; /* index */
	uint32_t same_name; /* the index + 1 of an earlier method with this name */
};

struct dotnet_methods {
	struct strtab strings;
	struct code_map code; /* its ids are indexes of ->methods */
	struct address_lines lines;
	struct idmap method_ids, module_ids, name_ids, frame_ids;
	VEC(struct dotnet_method) methods;
	struct idmap type_addresses;
	VEC(uint32_t) type_names; /* in ->strings */
	VEC(uint32_t) module_names;
	VEC(uint32_t) last_with_name;
	VEC(struct dotnet_frame) frames;
	struct idmap raw_hashes; /* of types and signatures, as events have them */
	id_list raw_strings;
	struct buffer scratch;
};

void dotnet_methods_deinit(struct dotnet_methods *methods);

/** The code range in @event, without an id. Its size is 0 unless the event has one. */
struct code_range dotnet_code_of(const struct event *event);

/**
 * Read an event whose role names code. Returns the code range in
 * it, with a start of 0 if there is none.
 */
struct code_range dotnet_methods_read(struct dotnet_methods *methods, const struct event *event);

/** The index of the method of @module with @name, which is added if it is new. It has no code. */
uint32_t dotnet_methods_add(struct dotnet_methods *methods, const char *module,
			    const struct dotnet_method_name *name);

/** The index of the method that was at @address, which may be a return address; or CODE_NONE. */
uint32_t dotnet_methods_find(struct dotnet_methods *methods, uint64_t address, uint64_t time_ns);

/** Name a type that dynamic methods' signatures have the address of, as reflection spells it. */
void dotnet_methods_name_type(struct dotnet_methods *methods, uint64_t type, const char *name);

struct dotnet_method_name dotnet_methods_name(const struct dotnet_methods *methods, uint32_t index);

/** The frame of a method in @profile, which must always be the same one. */
struct dotnet_frame dotnet_methods_frame(struct dotnet_methods *methods, uint32_t index,
					 struct profile *profile);

/** The frame of a method in @table, with both spellings. @module is used if the method has none. */
uint32_t dotnet_methods_intern(struct dotnet_methods *methods, uint32_t index, const char *module,
			       struct frame_table *table);
