/*
 * JFR's constants refer to each other, in cycles too, and the model's payloads are trees. So a
 * thread, class or method becomes its name, and a field that would repeat a type above it is left
 * out. Each type of event gets a plan, which mirrors its schema and says how to fill it.
 */
#include "format/jfr/events.h"

#define MAX_DEPTH 6
#define MAX_STEPS 1024 /* in one plan */
#define MAX_ADDED_SIZE MIB /* that constants may add to an event */

enum action { LEAVE_OUT, AS_NUMBER, AS_TIME, AS_TEXT, AS_THREAD, AS_CLASS, AS_METHOD, AS_STRUCT };

struct step {
	const struct jfr_field *field;
	enum action action;
	struct step *members; /* of a struct */
};

struct jfr_layout {
	struct event_schema schema;
	struct step *steps;
	uint8_t time, duration, thread, stack; /* indexes of fields */
};

struct planner {
	const struct jfr_names *names;
	struct arena *arena;
	const struct jfr_type *path[MAX_DEPTH];
	size_t depth, steps;
};

static struct field wrap(struct planner *p, enum field_type type, struct field inner)
{
	struct field *child = arena_alloc(p->arena, sizeof(*child));

	*child = inner;
	return (struct field){ inner.name, type, .child_count = 1, .children = child };
}

static bool is_text(const struct jfr_type *type)
{
	for (int i = 0; i < 2 && type->is_simple && !type->fields->is_array; i++)
		type = type->fields->type;
	return type->kind == JFR_STRING;
}

static enum action action_of(const struct planner *p, const struct jfr_field *field)
{
	const struct jfr_type *type = field->type;

	if (field->is_pooled && type == p->names->thread_type)
		return AS_THREAD;
	if (field->is_pooled && type == p->names->class_type)
		return AS_CLASS;
	if (field->is_pooled && type == p->names->method_type)
		return AS_METHOD;
	if (is_text(type))
		return AS_TEXT;
	if (type->kind == JFR_STRUCT) {
		for (size_t i = 0; i < p->depth; i++)
			if (p->path[i] == type)
				return LEAVE_OUT;
		return p->depth < MAX_DEPTH && p->steps + type->field_count <= MAX_STEPS ?
			       AS_STRUCT :
			       LEAVE_OUT;
	}
	if (field->is_pooled || type->kind == JFR_UNDEFINED)
		return LEAVE_OUT;
	bool is_time = field->meaning == JFR_TIMESPAN || field->meaning == JFR_TIMESTAMP;
	return is_time && (type->kind == JFR_LONG || type->kind == JFR_INT) ? AS_TIME : AS_NUMBER;
}

static uint32_t size_of(enum jfr_kind kind)
{
	static const uint8_t sizes[] = {
		[JFR_BOOLEAN] = 1, [JFR_BYTE] = 1, [JFR_CHAR] = 2,  [JFR_SHORT] = 2,
		[JFR_INT] = 4,	   [JFR_LONG] = 8, [JFR_FLOAT] = 4, [JFR_DOUBLE] = 8
	};

	return sizes[kind];
}

static struct field describe_number(const struct jfr_field *field)
{
	enum jfr_kind kind = field->type->kind;
	bool is_address = field->meaning == JFR_ADDRESS;
	enum field_type type = kind == JFR_BOOLEAN		? FIELD_BOOL :
			       kind == JFR_CHAR			? FIELD_CHAR :
			       kind >= JFR_FLOAT		? FIELD_FLOAT :
			       field->is_unsigned || is_address ? FIELD_UNSIGNED :
								  FIELD_SIGNED;

	return (struct field){ field->name, type, size_of(kind), .is_hex = is_address };
}

static struct field plan_struct(struct planner *p, const struct jfr_type *type,
				const struct jfr_layout *layout, struct step **steps_out);

static struct field plan_field(struct planner *p, struct step *step)
{
	const struct jfr_field *field = step->field;
	struct field one = { field->name, FIELD_UTF8 };

	if (step->action == AS_NUMBER)
		one = describe_number(field);
	else if (step->action == AS_TIME)
		one = (struct field){ .type = field->meaning == JFR_TIMESPAN ? FIELD_SIGNED :
									       FIELD_UNIX_TIME,
				      .size = 8 };
	else if (step->action == AS_STRUCT)
		one = plan_struct(p, field->type, NULL, &step->members);
	one.name = field->name;
	if (step->action != AS_NUMBER && (step->action != AS_STRUCT || field->is_pooled))
		one = wrap(p, FIELD_OPTIONAL, one);
	return field->is_array ? wrap(p, FIELD_LIST, one) : one;
}

/* An event's @layout tells which of its fields the model has a place of its own for. */
static struct field plan_struct(struct planner *p, const struct jfr_type *type,
				const struct jfr_layout *layout, struct step **steps_out)
{
	struct step *steps = arena_alloc(p->arena, (type->field_count + 1) * sizeof(*steps));
	struct field *children = arena_alloc(p->arena, (type->field_count + 1) * sizeof(*children));
	struct field described = { "", FIELD_STRUCT, .children = children };

	p->path[p->depth++] = type;
	p->steps += type->field_count;
	for (uint32_t i = 0; i < type->field_count; i++) {
		bool is_elsewhere = layout && i < JFR_NAMED_FIELDS &&
				    (i == layout->time || i == layout->stack);

		steps[i].field = &type->fields[i];
		steps[i].action = is_elsewhere ? LEAVE_OUT : action_of(p, steps[i].field);
		if (steps[i].action != LEAVE_OUT)
			children[described.child_count++] = plan_field(p, &steps[i]);
	}
	p->depth--;
	*steps_out = steps;
	return described;
}

static struct jfr_layout *plan_event(struct jfr_names *names, const struct jfr_type *type)
{
	struct planner p = { .names = names, .arena = &names->chunk->types.arena };
	struct jfr_layout *layout = arena_alloc(p.arena, sizeof(*layout));
	const char *dot = strrchr(type->name, '.');

	layout->time = jfr_field_index(type, "startTime");
	layout->duration = jfr_field_index(type, "duration");
	layout->stack = jfr_field_index(type, "stackTrace");
	layout->thread = jfr_thread_field(type);
	layout->schema = (struct event_schema){
		.provider =
			arena_strndup(p.arena, type->name, dot ? (size_t)(dot - type->name) : 0),
		.name = dot ? dot + 1 : type->name,
		.label = type->name,
		.id = (uint32_t)type->id,
		.pointer_size = 8,
	};
	layout->schema.payload = plan_struct(&p, type, layout, &layout->steps);
	return layout;
}

static void put_number(struct buffer *out, struct cursor *c, enum jfr_kind kind)
{
	uint32_t size = size_of(kind);
	uint64_t value;

	if (kind >= JFR_FLOAT)
		value = __builtin_bswap64(cursor_le(c, size)) >> (64 - 8 * size);
	else
		value = size == 1 ? cursor_u8(c) : jfr_integer(c);
	buffer_add_le(out, value, size);
}

/* The least long stands for no time, and the greatest for ever. */
static void put_time(struct jfr_events *events, const struct jfr_field *field, uint64_t stored)
{
	const struct jfr_chunk *chunk = events->names->chunk;
	int64_t value = field->type->kind == JFR_INT ? (int32_t)stored : (int64_t)stored, ns;

	buffer_add_byte(&events->payload, value != INT64_MIN);
	if (value == INT64_MIN)
		return;
	if (value == INT64_MAX || __builtin_mul_overflow(value, field->unit_ns, &ns))
		ns = value < 0 ? INT64_MIN : INT64_MAX;
	else if (!field->unit_ns && field->meaning == JFR_TIMESPAN)
		ns = jfr_chunk_span_ns(chunk, (uint64_t)value);
	else if (!field->unit_ns)
		ns = (int64_t)(chunk->header.start_unix_ns +
			       (uint64_t)jfr_chunk_span_ns(
				       chunk, (uint64_t)value - chunk->header.start_ticks));
	buffer_add_le(&events->payload, (uint64_t)ns, 8);
}

static bool put_name(struct jfr_events *events, enum action action, uint64_t key)
{
	struct jfr_names *names = events->names;
	const struct jfr_class *class = action == AS_CLASS ? jfr_class(names, key) : NULL;
	const char *name = action == AS_THREAD ? jfr_thread_name(names, key) :
			   action == AS_METHOD ? jfr_method_name(names, key) :
			   class	       ? profile_frame_name(names->profile, class->frame) :
						 NULL;

	buffer_add_text(&events->payload, name ?: "");
	return name;
}

static void put_text(struct jfr_events *events, const struct step *step, struct cursor *c)
{
	struct jfr_field one = { .type = step->field->type, .is_pooled = step->field->is_pooled };
	struct buffer *out = &events->payload;
	uint64_t value = one.is_pooled ? jfr_integer(c) : c->pos;
	size_t start = out->size;

	if (!one.is_pooled)
		jfr_skip(c, one.type);
	buffer_add_byte(out, true);
	if (!(step->action == AS_TEXT ? jfr_field_text(events->names->chunk, &one, value,
						       events->payload_limit, out) :
					put_name(events, step->action, value)))
		out->size = start;
	buffer_add_byte(out, 0); /* ends the text, or says that there is none */
}

static void put_struct(struct jfr_events *events, const struct step *steps, struct cursor *c);

static void put_value(struct jfr_events *events, const struct step *step, struct cursor *c)
{
	const struct jfr_field *field = step->field;

	if (step->action == AS_NUMBER) {
		put_number(&events->payload, c, field->type->kind);
	} else if (step->action == AS_TIME) {
		put_time(events, field, jfr_integer(c));
	} else if (step->action != AS_STRUCT) {
		put_text(events, step, c);
	} else if (!field->is_pooled) {
		put_struct(events, step->members, c);
	} else {
		const struct jfr_constant *constant = jfr_constant(field->type, jfr_integer(c));
		struct cursor pooled =
			jfr_chunk_cursor(events->names->chunk, constant ? constant->pos : 0);

		buffer_add_byte(&events->payload, !!constant);
		if (constant)
			put_struct(events, step->members, &pooled);
	}
}

static bool has_room(const struct jfr_events *events, const struct cursor *c)
{
	return events->payload.size < events->payload_limit && !c->problem;
}

static void put_struct(struct jfr_events *events, const struct step *steps, struct cursor *c)
{
	for (const struct step *step = steps; step->field && has_room(events, c); step++) {
		if (step->action == LEAVE_OUT) {
			jfr_skip_field(c, step->field);
			continue;
		}
		size_t count = step->field->is_array ? jfr_count(c) : 1;

		if (step->field->is_array)
			buffer_add_varint(&events->payload, count);
		for (; count && has_room(events, c); count--)
			put_value(events, step, c);
	}
}

void jfr_events_take(struct jfr_events *events, struct jfr_type *type, struct cursor c,
		     const struct jfr_row *row)
{
	struct jfr_names *names = events->names;
	struct profile *profile = names->profile;
	struct jfr_layout *layout = type->layout = type->layout ?: plan_event(names, type);
	uint64_t thread_key = row->at[layout->thread], stack_key = row->at[layout->stack];
	uint32_t thread = thread_key ? jfr_thread(names, thread_key) : 0;

	layout->schema.count++;
	if (layout->schema.sink_id == EVENT_LEFT_OUT) {
		profile->events->take(profile->events, &(struct event){ &layout->schema });
		return;
	}
	events->payload.size = 0;
	events->payload_limit = MAX_ADDED_SIZE + 8 * cursor_left(&c);
	put_struct(events, layout->steps, &c);
	/* An event is written when it ends, and only in that order can a live trace be shown. */
	profile->events->take(
		profile->events,
		&(struct event){
			.schema = &layout->schema,
			.time_ns = jfr_chunk_time_ns(
				names->chunk, row->at[layout->time] + row->at[layout->duration]),
			.tid = thread_key ? profile->threads.items[thread].tid : 0,
			.payload = (const uint8_t *)buffer_text(&events->payload),
			.payload_size = events->payload.size,
			.pid = profile->info.pid,
			.stack = stack_key && profile->events->wants_stacks ?
					 jfr_stack(names, stack_key) :
					 STACK_EMPTY,
		});
}
