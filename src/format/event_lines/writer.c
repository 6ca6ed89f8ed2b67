#include "format/event_lines/writer.h"

#include "base/text.h"

#include <math.h>
#include <time.h>

#define ZERO_DIGITS 0x3030303030303030
#define NUMBER_ROOM 32
#define MAX_KEPT_SIZE 512 /* of a payload's text */
#define HEAD_ROOM 256 /* for a time, three numbers and the words between them */

#define PUT(at, literal) ((char *)mempcpy(at, literal, sizeof(literal) - 1))
#define ADD(out, literal) buffer_add(out, literal, sizeof(literal) - 1)

static void add_quoted(struct buffer *out, const char *text)
{
	text_quote(out, text, strlen(text));
}

/* @value, which is below 100,000,000, as eight ASCII digits in the order of memory. */
static ALWAYS_INLINE uint64_t eight_digits(uint64_t value)
{
	uint64_t fours = value / 10000 | value % 10000 << 32;
	uint64_t high = fours * 10486 >> 20 & 0x7f0000007f, twos = high | (fours - 100 * high)
										  << 16;
	uint64_t tens = twos * 103 >> 10 & 0x000f000f000f000f;

	return (tens | (twos - 10 * tens) << 8) | ZERO_DIGITS;
}

static ALWAYS_INLINE char *put_word(char *at, uint64_t word, size_t used)
{
	memcpy(at, &word, sizeof(word));
	return at + used;
}

/* Several times faster than buffer_put_decimal(). It needs NUMBER_ROOM bytes. */
static ALWAYS_INLINE char *put_number(char *at, uint64_t value)
{
	const uint64_t base = 100000000;
	uint64_t head = value < base	    ? value :
			value < base * base ? value / base :
					      value / base / base;

	if (value < 10)
		return put_word(at, '0' + value, 1);
	uint64_t digits = eight_digits(head);
	unsigned zeroes = (unsigned)__builtin_ctzll(digits ^ ZERO_DIGITS) / 8;

	at = put_word(at, digits >> 8 * zeroes, 8 - zeroes);
	if (value >= base * base)
		at = put_word(at, eight_digits(value / base % base), 8);
	return value >= base ? put_word(at, eight_digits(value % base), 8) : at;
}

static ALWAYS_INLINE char *put_nanoseconds(char *at, uint64_t ns)
{
	*at++ = '.';
	*at++ = (char)('0' + ns / 100000000);
	return put_word(at, eight_digits(ns % 100000000), 8);
}

static ALWAYS_INLINE void commit(struct buffer *out, const char *at)
{
	out->size = (size_t)(at - out->data);
}

static void add_number(struct buffer *out, uint64_t value)
{
	commit(out, put_number(buffer_reserve(out, NUMBER_ROOM), value));
}

static void add_hex(struct buffer *out, const struct value *value)
{
	unsigned bits = value->field->size ? 8 * MIN(value->field->size, 8) : 64;

	buffer_printf(out, "0x%llX",
		      (unsigned long long)(value->number & UINT64_MAX >> (64 - bits)));
}

static void add_scalar(struct event_lines *l, const struct value *value)
{
	struct buffer *out = &l->output->buffer;

	if (value->kind <= VALUE_SIGNED && value->field->is_hex && !l->is_json) {
		add_hex(out, value);
	} else if (value->kind == VALUE_UNSIGNED || (value->kind == VALUE_BOOL && !l->is_json)) {
		add_number(out, value->number);
	} else if (value->kind == VALUE_UTF16) {
		text_quote_utf16(out, (struct utf16){ value->data, value->count / 2 });
	} else if (value->kind == VALUE_BOOL) {
		buffer_add_text(out, value->number ? "true" : "false");
	} else if (value->kind == VALUE_NULL) {
		buffer_add_text(out, l->is_json ? "null" : "<none>");
	} else if (value->kind == VALUE_SIGNED ||
		   (value->kind == VALUE_FLOAT && (!l->is_json || isfinite(value->real)))) {
		value_text(value, out);
	} else {
		l->text.size = 0;
		value_text(value, &l->text);
		text_quote(out, buffer_text(&l->text), l->text.size);
	}
}

/* Start a member of a struct; or of an array, if @name is NULL. A number fits at the result. */
static ALWAYS_INLINE char *put_key(struct event_lines *l, const char *name, size_t index)
{
	struct buffer *out = &l->output->buffer;
	size_t size = name ? strlen(name) : 0;
	char *at = buffer_reserve(out, size + 3 * (size_t)NUMBER_ROOM);

	*at = ',';
	at += index > 0;
	if (!l->is_json && name)
		return PUT(mempcpy(PUT(at, " "), name, size), " = ");
	if (!l->is_json)
		return PUT(put_number(PUT(at, " ["), index), "] = ");
	if (!name)
		return at;
	commit(out, at);
	text_quote(out, name, size);
	return PUT(buffer_reserve(out, NUMBER_ROOM + 1), ":");
}

static const struct value *add_value(struct event_lines *l, const struct value *value);

static ALWAYS_INLINE const struct value *add_member(struct event_lines *l, const char *name,
						    size_t index, const struct value *value)
{
	char *at = put_key(l, name, index);
	bool is_plain = value->kind == VALUE_UNSIGNED && !value->field->is_hex;

	commit(&l->output->buffer, is_plain ? put_number(at, value->number) : at);
	return is_plain ? value + 1 : add_value(l, value);
}

static ALWAYS_INLINE void add_closing(struct event_lines *l, char bracket)
{
	if (!l->is_json)
		ADD(&l->output->buffer, " ");
	buffer_add_byte(&l->output->buffer, (uint8_t)bracket);
}

static const struct value *add_value(struct event_lines *l, const struct value *value)
{
	const struct value *member = value + 1;
	bool is_struct = value->kind == VALUE_STRUCT;

	if (value->kind < VALUE_STRUCT) {
		add_scalar(l, value);
		return member;
	}
	buffer_add_byte(&l->output->buffer, is_struct ? '{' : '[');
	for (size_t i = 0; i < value->count; i++) {
		member = add_member(l, is_struct ? member->name : NULL, i, member);
		output_drain(l->output);
	}
	add_closing(l, is_struct ? '}' : ']');
	return member;
}

/* Add the decoded fields but the first @skipped, after @index other members; then what is left. */
static void add_fields(struct event_lines *l, size_t skipped, size_t index)
{
	const struct value *member = l->values.list.items + 1 + skipped;

	for (size_t i = skipped; i < l->values.list.items->count; i++)
		member = add_member(l, member->name, index++, member);
	if (!l->values.rest_size)
		return;
	commit(&l->output->buffer, put_key(l, VALUES_REST_NAME, index));
	add_scalar(l, &(struct value){ .kind = VALUE_BYTES,
				       .count = (uint32_t)l->values.rest_size,
				       .data = l->values.rest });
}

static void add_new_payload(struct event_lines *l, struct line_type *type,
			    const struct event *event)
{
	struct buffer *out = &l->output->buffer;
	uint64_t start = output_size(l->output);

	values_decode(&l->values, &event->schema->payload, event->payload, event->payload_size,
		      event->schema->pointer_size);
	ADD(out, "{");
	add_fields(l, 0, 0);
	add_closing(l, '}');
	size_t size = output_size(l->output) - start;

	if (size > MIN(out->size, MAX_KEPT_SIZE) || event->payload_size > MAX_KEPT_SIZE)
		return;
	type->payload.size = type->fields.size = 0;
	buffer_add(&type->payload, event->payload, event->payload_size);
	buffer_add(&type->fields, out->data + out->size - size, size);
}

/* Most events have the same payload as the last of their type. */
static ALWAYS_INLINE void add_payload(struct event_lines *l, struct line_type *type,
				      const struct event *event)
{
	if (type->fields.size && type->payload.size == event->payload_size &&
	    (!event->payload_size ||
	     !memcmp(type->payload.data, event->payload, event->payload_size)))
		buffer_add(&l->output->buffer, type->fields.data, type->fields.size);
	else
		add_new_payload(l, type, event);
}

/* Returns how many fields there are. */
static size_t decode_context(struct event_lines *l, const struct event *event)
{
	if (!event->context_size)
		return 0;
	values_decode(&l->values, &event->schema->context, event->context, event->context_size,
		      event->schema->pointer_size);
	return l->values.list.items->count;
}

/* Text has the local time of day, as babeltrace has; a trace with no date starts at midnight. */
static ALWAYS_INLINE char *put_time(struct event_lines *l, char *at, uint64_t time_ns)
{
	uint64_t start_ns = l->profile->info.start_unix_ns, unix_ns = start_ns + time_ns;

	if (UNLIKELY(!l->clock_size || unix_ns / NS_PER_S != l->clock_second)) {
		time_t second = (time_t)(l->clock_second = unix_ns / NS_PER_S);
		struct tm parts = { 0 };

		(l->is_json || !start_ns ? gmtime_r : localtime_r)(&second, &parts);
		l->clock_size = strftime(l->clock, sizeof(l->clock),
					 l->is_json ? "%Y-%m-%dT%H:%M:%S" : "%H:%M:%S", &parts);
	}
	memcpy(at, l->clock, sizeof(l->clock));
	return put_nanoseconds(at + l->clock_size, unix_ns % NS_PER_S);
}

/* What all events of a type have between their time and their thread. */
static void describe_type(struct event_lines *l, const struct event_schema *schema,
			  struct buffer *out)
{
	const char *host = l->profile->info.host;

	if (!l->is_json) {
		buffer_printf(out, ") %s %s: ", host ?: UNKNOWN_HOST, schema->label);
		return;
	}
	if (host) {
		ADD(out, ",\"host\":");
		add_quoted(out, host);
	}
	ADD(out, ",\"event\":");
	add_quoted(out, schema->label);
	ADD(out, ",\"provider\":");
	add_quoted(out, schema->provider);
	ADD(out, ",\"name\":");
	add_quoted(out, schema->name);
	buffer_printf(out, ",\"id\":%u,\"pid\":", schema->id);
}

static ALWAYS_INLINE struct line_type *type_of(struct event_lines *l,
					       const struct event_schema *schema)
{
	while (UNLIKELY(l->types.count < schema->sink_id))
		VEC_PUSH(&l->types, (struct line_type){ 0 });
	struct line_type *type = &l->types.items[schema->sink_id - 1];

	if (UNLIKELY(!type->head.size))
		describe_type(l, schema, &type->head);
	return type;
}

static void add_new_context(struct event_lines *l, const struct event *event)
{
	struct buffer *out = &l->output->buffer;
	size_t count = decode_context(l, event);
	/* LTTng has this in each packet, so babeltrace shows it by itself. */
	bool has_cpu = count && l->values.list.items[1].kind == VALUE_UNSIGNED &&
		       !strcmp(l->values.list.items[1].name, "cpu_id");
	char *at = buffer_reserve(out, HEAD_ROOM);

	if (has_cpu)
		at = PUT(put_number(PUT(at, "{ cpu_id = "), l->values.list.items[1].number),
			 " }, ");
	commit(out, at);
	if (count == has_cpu && !event->pid && !event->tid)
		return;
	at = PUT(at, "{");
	if (event->pid)
		at = put_number(PUT(at, " vpid = "), event->pid);
	if (event->tid)
		at = put_number(PUT(event->pid ? PUT(at, ",") : at, " vtid = "), event->tid);
	commit(out, at);
	if (count)
		add_fields(l, has_cpu, event->pid || event->tid);
	ADD(out, " }, ");
}

static ALWAYS_INLINE void add_text_context(struct event_lines *l, const struct event *event)
{
	struct line_thread *thread = &l->threads[event->tid % ARRAY_SIZE(l->threads)];
	struct buffer *out = &l->output->buffer;
	size_t start = out->size;

	if (LIKELY(!event->context_size && thread->tid == event->tid &&
		   thread->pid == event->pid)) {
		memcpy(buffer_reserve(out, sizeof(thread->text)), thread->text,
		       sizeof(thread->text));
		out->size += thread->size;
		return;
	}
	add_new_context(l, event);
	if (event->context_size || out->size - start > sizeof(thread->text))
		return;
	*thread = (struct line_thread){ event->pid, event->tid,
					.size = (uint8_t)(out->size - start) };
	memcpy(thread->text, out->data + start, thread->size);
}

static void put_text(struct event_consumer *consumer, const struct event *event)
{
	struct event_lines *l = (struct event_lines *)consumer;
	const struct profile *profile = l->profile;
	struct line_type *type = type_of(l, event->schema);
	struct buffer *out = &l->output->buffer;
	uint64_t delta_ns = MAX(event->time_ns, l->last_ns) - MIN(event->time_ns, l->last_ns);
	bool is_first = !l->clock_size;
	char *at = PUT(buffer_reserve(out, HEAD_ROOM + type->head.size), "[");

	at = PUT(put_time(l, at, event->time_ns), "] (");
	*at++ = event->time_ns < l->last_ns ? '-' : '+';
	at = is_first ? PUT(at, "?.?????????") :
			put_nanoseconds(put_number(at, delta_ns / NS_PER_S), delta_ns % NS_PER_S);
	commit(out, mempcpy(at, type->head.data, type->head.size));
	l->last_ns = event->time_ns;
	add_text_context(l, event);
	add_payload(l, type, event);
	for (uint32_t stack = event->stack; stack; stack = stacks_parent(&profile->stacks, stack)) {
		ADD(out, "\n\t");
		buffer_add_text(out,
				profile_frame_name(profile, stacks_frame(&profile->stacks, stack)));
	}
	ADD(out, "\n");
	output_drain(l->output);
}

static void add_json_head(struct event_lines *l, const struct line_type *type,
			  const struct event *event)
{
	char *at = PUT(buffer_reserve(&l->output->buffer, HEAD_ROOM + type->head.size),
		       "{\"time\":\"");

	at = put_number(PUT(put_time(l, at, event->time_ns), "Z\",\"elapsed_ns\":"),
			event->time_ns);
	at = put_number(mempcpy(at, type->head.data, type->head.size), event->pid);
	commit(&l->output->buffer, put_number(PUT(at, ",\"tid\":"), event->tid));
}

static void put_json(struct event_consumer *consumer, const struct event *event)
{
	struct event_lines *l = (struct event_lines *)consumer;
	const struct stacks *stacks = &l->profile->stacks;
	struct buffer *out = &l->output->buffer;
	struct line_type *type = type_of(l, event->schema);

	add_json_head(l, type, event);
	if (decode_context(l, event)) {
		ADD(out, ",\"context\":{");
		add_fields(l, 0, 0);
		ADD(out, "}");
	}
	ADD(out, ",\"fields\":");
	add_payload(l, type, event);
	for (uint32_t stack = event->stack; stack; stack = stacks_parent(stacks, stack)) {
		buffer_add_text(out, stack == event->stack ? ",\"stack\":[" : ",");
		add_quoted(out, profile_frame_name(l->profile, stacks_frame(stacks, stack)));
	}
	buffer_add_text(out, event->stack ? "]}\n" : "}\n");
	output_drain(l->output);
}

static struct error *flush(struct event_consumer *consumer)
{
	return output_flush(((struct event_lines *)consumer)->output);
}

void event_lines_init(struct event_lines *lines, const struct profile *profile,
		      struct output *output, bool is_json)
{
	*lines = (struct event_lines){
		{ is_json ? put_json : put_text, flush }, profile, output, is_json
	};
	tzset();
}

void event_lines_deinit(struct event_lines *lines)
{
	values_deinit(&lines->values);
	buffer_deinit(&lines->text);
	VEC_EACH (type, &lines->types) {
		buffer_deinit(&type->head);
		buffer_deinit(&type->payload);
		buffer_deinit(&type->fields);
	}
	free(lines->types.items);
}
