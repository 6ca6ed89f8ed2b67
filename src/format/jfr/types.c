/*
 * Metadata is a table of strings, and then a tree of elements with attributes, as in XML:
 * root > metadata > class > field > annotation.
 */
#include "base/slice.h"
#include "format/jfr/decode.h"

#define MAX_DEPTH 16
#define MAX_NAME_SIZE 512
#define UNDEFINED_ID UINT64_MAX

enum attribute { NAME, ID, CLASS, SUPER_TYPE, SIMPLE, POOLED, DIMENSION, VALUE, ATTRIBUTES };

/* An annotation's type may be declared after it is used. */
struct annotation {
	struct jfr_field *field;
	const struct jfr_type *type;
	const char *value;
};

struct parser {
	struct jfr_types *types;
	struct cursor *c;
	VEC(const char *) strings;
	VEC(struct annotation) annotations;
};

void jfr_types_deinit(struct jfr_types *types)
{
	VEC_EACH (type, &types->list) {
		idmap_deinit(&(*type)->keys);
		free((*type)->constants.items);
	}
	idmap_deinit(&types->ids);
	free(types->list.items);
	arena_deinit(&types->arena);
	*types = (struct jfr_types){ 0 };
}

static struct jfr_type *intern_type(struct jfr_types *types, uint64_t id)
{
	struct jfr_type **slot = IDMAP_ITEM(&types->ids, &types->list, id);

	if (*slot)
		return *slot;
	*slot = arena_alloc(&types->arena, sizeof(**slot));
	**slot = (struct jfr_type){ .name = "", .id = id };
	if (id < ARRAY_SIZE(types->by_small_id))
		types->by_small_id[id] = *slot;
	return *slot;
}

static struct jfr_type *type_of(struct parser *p, const char *id)
{
	uint64_t number = id ? strtoull(id, NULL, 10) : UNDEFINED_ID;

	if (number == UNDEFINED_ID)
		cursor_fail(p->c, "a type has no id");
	if (p->types->list.count > JFR_MAX_TYPES)
		cursor_fail(p->c, "there are more than 65,536 types");
	return intern_type(p->types, number);
}

static const char *read_string(struct parser *p)
{
	uint64_t index = jfr_integer(p->c);

	if (index < p->strings.count)
		return p->strings.items[index];
	cursor_fail(p->c, "an element names a string that is not there");
	return "";
}

static void read_attributes(struct parser *p, const char *values[ATTRIBUTES])
{
	static const char *const names[ATTRIBUTES] = { "name",	    "id",	  "class",
						       "superType", "simpleType", "constantPool",
						       "dimension", "value" };

	for (size_t count = jfr_count(p->c); count && !p->c->problem; count--) {
		const char *name = read_string(p), *value = read_string(p);

		for (size_t i = 0; i < ATTRIBUTES; i++)
			if (*name == *names[i] && !strcmp(name, names[i]))
				values[i] = value;
	}
}

/* JDK 9 and 10 have other prefixes for the same events and types. */
static const char *current_name(struct jfr_types *types, const char *name)
{
	struct slice rest = slice_of(name);

	if (!slice_eat(&rest, "com.oracle.jdk.") &&
	    !(slice_starts(rest, "com.oracle.jfr.types.") && slice_eat(&rest, "com.oracle.jfr.")))
		return name;
	SCOPED(mem_drop) char *current = mem_printf("jdk.%s", rest.text);

	return arena_strndup(&types->arena, current, strlen(current));
}

static struct jfr_type *declare_type(struct parser *p, const char *const values[ATTRIBUTES],
				     size_t children)
{
	struct jfr_type *type = type_of(p, values[ID]);

	if (type->fields)
		cursor_fail(p->c, "a type is declared twice");
	if (children > UINT16_MAX)
		cursor_fail(p->c, "a type has more than 65,535 fields");
	if (p->c->problem)
		return NULL;
	type->name = current_name(p->types, values[NAME] ?: "");
	type->is_event = values[SUPER_TYPE] && !strcmp(values[SUPER_TYPE], "jdk.jfr.Event");
	type->is_simple = values[SIMPLE];
	type->fields = arena_alloc(&p->types->arena, (children + 1) * sizeof(*type->fields));
	return type;
}

static void read_element(struct parser *p, struct jfr_type *parent_type,
			 struct jfr_field *parent_field, int depth)
{
	const char *element = read_string(p), *values[ATTRIBUTES] = { 0 };
	struct jfr_field *field = NULL;
	struct jfr_type *type = NULL;

	read_attributes(p, values);
	size_t children = jfr_count(p->c);
	if (depth == MAX_DEPTH)
		cursor_fail(p->c, "elements are nested too deeply");
	if (depth == 2 && !strcmp(element, "class")) {
		type = declare_type(p, values, children);
	} else if (parent_type && !strcmp(element, "field")) {
		field = &parent_type->fields[parent_type->field_count++];
		*field = (struct jfr_field){
			.name = values[NAME] ?: "",
			.type = type_of(p, values[CLASS]),
			.is_array = values[DIMENSION] && strcmp(values[DIMENSION], "0") != 0,
			.is_pooled = values[POOLED],
		};
	} else if (parent_field && values[CLASS] && !strcmp(element, "annotation")) {
		VEC_PUSH(&p->annotations,
			 (struct annotation){ parent_field, type_of(p, values[CLASS]),
					      values[VALUE] ?: "" });
	}
	for (; children && !p->c->problem; children--)
		read_element(p, type, field, depth + 1);
}

static void apply_annotation(const struct annotation *annotation)
{
	static const char *const units[] = { "NANOSECONDS", "MICROSECONDS", "MILLISECONDS",
					     "SECONDS" };
	struct jfr_field *field = annotation->field;
	const char *name = annotation->type->name;
	bool is_span = !strcmp(name, "jdk.jfr.Timespan");

	field->is_unsigned |= !strcmp(name, "jdk.jfr.Unsigned");
	if (!strcmp(name, "jdk.jfr.MemoryAddress"))
		field->meaning = JFR_ADDRESS;
	if (!is_span && strcmp(name, "jdk.jfr.Timestamp") != 0)
		return;
	field->meaning = is_span ? JFR_TIMESPAN : JFR_TIMESTAMP;
	for (uint64_t i = 0, unit_ns = 1; i < ARRAY_SIZE(units); i++, unit_ns *= 1000)
		if (!strncmp(annotation->value, units[i], strlen(units[i])))
			field->unit_ns = (uint32_t)unit_ns;
}

static enum jfr_kind kind_of(const struct jfr_type *type)
{
	static const char *const names[] = {
		[JFR_BOOLEAN] = "boolean",
		[JFR_BYTE] = "byte",
		[JFR_CHAR] = "char",
		[JFR_SHORT] = "short",
		[JFR_INT] = "int",
		[JFR_LONG] = "long",
		[JFR_FLOAT] = "float",
		[JFR_DOUBLE] = "double",
		[JFR_STRING] = "java.lang.String",
	};

	if (type->field_count)
		return JFR_STRUCT;
	for (enum jfr_kind kind = JFR_BOOLEAN; kind <= JFR_STRING; kind++)
		if (!strcmp(type->name, names[kind]))
			return kind;
	return JFR_UNDEFINED;
}

static void classify(struct jfr_types *types)
{
	VEC_EACH (type, &types->list) {
		(*type)->kind = kind_of(*type);
		if ((*type)->kind == JFR_STRING)
			types->string = *type;
	}
	VEC_EACH (each, &types->list) {
		struct jfr_type *type = *each;

		type->is_simple &= type->field_count == 1;
		type->is_integers = type->field_count;
		for (struct jfr_field *f = type->fields;
		     type->fields && f < type->fields + type->field_count; f++) {
			f->is_integer = !f->is_array &&
					(f->is_pooled ||
					 (f->type->kind >= JFR_CHAR && f->type->kind <= JFR_LONG));
			type->is_integers &= f->is_integer;
		}
	}
}

void jfr_types_parse(struct jfr_types *types, struct cursor *c)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	struct parser p = { .types = types, .c = c };
	uint64_t key;

	if (cursor_left(c) > JFR_MAX_METADATA_SIZE)
		cursor_fail(c, "it is larger than 16 MiB");
	for (size_t count = jfr_count(c); count && !c->problem; count--) {
		text.size = 0;
		jfr_string(c, &text, SIZE_MAX, &key);
		text.size = MIN(text.size, MAX_NAME_SIZE);
		VEC_PUSH(&p.strings,
			 text.size ? arena_strndup(&types->arena, text.data, text.size) : "");
	}
	read_element(&p, NULL, NULL, 0);
	VEC_EACH (annotation, &p.annotations)
		apply_annotation(annotation);
	intern_type(types, UNDEFINED_ID);
	classify(types);
	free(p.strings.items);
	free(p.annotations.items);
}

struct jfr_type *jfr_type_by_name(const struct jfr_types *types, const char *name)
{
	VEC_EACH (type, &types->list)
		if (!strcmp((*type)->name, name))
			return *type;
	return jfr_type_by_id(types, UNDEFINED_ID);
}

uint8_t jfr_field_index(const struct jfr_type *type, const char *name)
{
	for (uint32_t i = 0; i < MIN(type->field_count, JFR_NAMED_FIELDS); i++)
		if (!strcmp(type->fields[i].name, name))
			return (uint8_t)i;
	return JFR_NAMED_FIELDS;
}
