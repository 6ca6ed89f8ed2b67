/* types.h: the types that a chunk's metadata describes. Nothing else says how values are stored. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/cursor.h"
#include "base/idmap.h"

#define JFR_MAX_METADATA_SIZE (16 * MIB)
#define JFR_MAX_TYPES 65536
#define JFR_SMALL_IDS 1024

/** Only so many of a type's fields can be found by name. */
#define JFR_NAMED_FIELDS 31

enum jfr_kind {
	JFR_UNDEFINED, /* no value of it can be read */
	JFR_BOOLEAN,
	JFR_BYTE,
	JFR_CHAR, /* this and the next three are stored as jfr_integer() reads them */
	JFR_SHORT,
	JFR_INT,
	JFR_LONG,
	JFR_FLOAT,
	JFR_DOUBLE,
	JFR_STRING,
	JFR_STRUCT,
};

enum jfr_meaning { JFR_PLAIN, JFR_TIMESPAN, JFR_TIMESTAMP, JFR_ADDRESS };

struct jfr_field {
	const char *name;
	struct jfr_type *type;
	bool is_array;
	bool is_pooled; /* what is stored is a key in the pool of ->type */
	bool is_integer; /* whatever it means, it is stored as one integer */
	bool is_unsigned;
	enum jfr_meaning meaning;
	uint32_t unit_ns; /* of a time; 0 for ticks of the chunk's clock */
};

struct jfr_constant {
	uint64_t pos; /* of its value in the chunk */
	uint32_t memo; /* what names.c has made of it, plus one */
};

struct jfr_type {
	const char *name;
	uint64_t id;
	enum jfr_kind kind;
	bool is_event;
	bool is_simple; /* it stands for its one field */
	bool is_integers; /* all of its fields are ->is_integer */
	uint32_t field_count;
	struct jfr_field *fields;

	/* Of the chunk at hand. */
	uint64_t count; /* of events */
	bool is_dense; /* there are too many of them to index */
	struct idmap keys;
	VEC(struct jfr_constant) constants;

	/* For those who make sense of events. */
	bool is_noted; /* see jfr_survey() */
	uint8_t recorder; /* see jfr_records_begin_chunk() */
	struct jfr_role *role;
	struct jfr_layout *layout;
};

/** All zeroes is an empty set. */
struct jfr_types {
	struct idmap ids;
	VEC(struct jfr_type *) list;
	struct jfr_type *by_small_id[JFR_SMALL_IDS];
	struct jfr_type *string; /* or NULL */
	struct arena arena; /* for whatever lasts as long as the types */
};

void jfr_types_deinit(struct jfr_types *types);

/** Fill the empty @types from a metadata record, at its table of strings. Failures stick to @c. */
void jfr_types_parse(struct jfr_types *types, struct cursor *c);

/** NULL if there is none. */
static ALWAYS_INLINE struct jfr_type *jfr_type_by_id(const struct jfr_types *types, uint64_t id)
{
	if (LIKELY(id < ARRAY_SIZE(types->by_small_id)))
		return types->by_small_id[id];
	struct jfr_type *const *found = IDMAP_LOOKUP(&types->ids, &types->list, id);

	return found ? *found : NULL;
}

/** The type called @name; or one with no fields, constants or events. */
struct jfr_type *jfr_type_by_name(const struct jfr_types *types, const char *name);

/** The index of the field @name; or JFR_NAMED_FIELDS, where every jfr_row has a zero. */
uint8_t jfr_field_index(const struct jfr_type *type, const char *name);
