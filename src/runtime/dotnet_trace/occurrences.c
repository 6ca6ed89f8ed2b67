#include "runtime/dotnet_trace/occurrences.h"

#include "base/text.h"
#include "protocol/own_events.h"
#include "runtime/dotnet/csharp.h"
#include "runtime/dotnet/events.h"
#include "runtime/dotnet_trace/internal_frames.h"

#include <math.h>
#include <xxhash.h>

/* AllocationSampled picks each byte with this chance: RandomizedAllocationSampling.md. */
#define SAMPLING_CHANCE (1.0 / 102400)

/* No one event can make a total overflow. */
#define MAX_WEIGHT ((uint64_t)1 << 44)
#define MAX_TYPE_UNITS 32768
#define MAX_MESSAGE_UNITS 200
#define SOURCE_BITS 3
#define EXCEPTION_IS_RETHROWN 0x4
#define CONTENTION_IS_NATIVE 1

static const enum sample_kind source_kinds[OCCURRENCE_SOURCES] = {
	[SOURCE_ALLOCATION_TICK] = SAMPLE_ALLOC,
	[SOURCE_ALLOCATION_SAMPLE] = SAMPLE_ALLOC,
	[SOURCE_EXCEPTION] = SAMPLE_EXCEPTION,
	[SOURCE_CONTENTION] = SAMPLE_LOCK,
	[SOURCE_RUNTIME_CONTENTION] = SAMPLE_LOCK,
	[SOURCE_WAIT] = SAMPLE_LOCK,
	[SOURCE_FOLLOWING_EXCEPTION] = SAMPLE_EXCEPTION,
	[SOURCE_FLAGGED_RETHROW] = SAMPLE_EXCEPTION,
};

void occurrences_deinit(struct occurrences *all)
{
	idmap_deinit(&all->type_hashes);
	idmap_deinit(&all->keys);
	id_list_deinit(&all->types);
	idmap_deinit(&all->message_types);
	id_list_deinit(&all->messages);
	throws_deinit(&all->throws);
	free(all->threads.items);
}

static enum occurrence_source source_of(uint32_t role)
{
	switch (role) {
	case DOTNET_ALLOCATION:
		return SOURCE_ALLOCATION_TICK;
	case DOTNET_ALLOCATION_SAMPLED:
		return SOURCE_ALLOCATION_SAMPLE;
	case DOTNET_EXCEPTION:
		return SOURCE_EXCEPTION;
	case DOTNET_CONTENTION:
	case DOTNET_CONTENTION_STOP:
		return SOURCE_CONTENTION;
	case DOTNET_WAIT_START:
	case DOTNET_WAIT_STOP:
		return SOURCE_WAIT;
	default:
		return OCCURRENCE_SOURCES;
	}
}

static bool wants_series(const struct occurrences *all, enum sample_kind kind)
{
	const struct series *series = &all->profile->series[kind];

	return series->wanted && !(series->is_fallback && all->has_timed_samples);
}

bool occurrences_want(const struct occurrences *all, uint32_t role)
{
	enum occurrence_source source = source_of(role);

	if (source == SOURCE_EXCEPTION && all->profile->records)
		return true;
	return source != OCCURRENCE_SOURCES && wants_series(all, source_kinds[source]);
}

static uint32_t name_type(struct profile *profile, struct utf16 text)
{
	SCOPED(buffer_deinit) struct buffer raw = { 0 };
	SCOPED(buffer_deinit) struct buffer name = { 0 };

	text.units = MIN(text.units, MAX_TYPE_UNITS);
	text_from_utf16(&raw, text);
	csharp_type(&name, buffer_text(&raw));
	/* NativeAOT has this word in place of a name that it does not know. */
	if (!name.size || !strcmp(buffer_text(&name), "NULL"))
		return profile_frame(profile, "[unknown type]", "", FRAME_LABEL);
	return profile_frame(profile, buffer_text(&name), "", FRAME_LABEL);
}

static uint32_t read_type(struct occurrences *all, struct cursor *c)
{
	struct utf16 text = cursor_utf16z(c);
	uint32_t type = idmap_intern(&all->type_hashes, XXH3_64bits(text.data, 2 * text.units));

	if (type == all->types.count)
		VEC_PUSH(&all->types, name_type(all->profile, text));
	return type;
}

/* A type that is known by its address alone; its name may come before or after. */
static uint32_t type_at(struct occurrences *all, uint64_t address)
{
	uint32_t type = idmap_intern(&all->type_hashes, address);

	if (type == all->types.count)
		VEC_PUSH(&all->types, name_type(all->profile, (struct utf16){ 0 }));
	return type;
}

static uint32_t read_allocated_type(struct occurrences *all, struct cursor *c)
{
	uint64_t address = cursor_le(c, all->profile->info.pointer_size);
	struct cursor ahead = *c;
	struct utf16 text = cursor_utf16z(&ahead);

	if (text.units && (text.units != 4 || memcmp(text.data, u"NULL", 8) != 0))
		return read_type(all, c);
	*c = ahead;
	return type_at(all, address);
}

void occurrences_note_type(struct occurrences *all, const struct event *event)
{
	if (event->schema->role != DOTNET_OWN || event->schema->id != OWN_TYPE_NAME ||
	    !all->profile->series[SAMPLE_ALLOC].wanted)
		return;
	struct cursor c = cursor_over(event->payload, event->payload_size);
	SCOPED(buffer_deinit) struct buffer name = { 0 };
	uint32_t type = type_at(all, cursor_u64(&c));
	struct utf16 text = cursor_utf16z(&c);

	text.units = MIN(text.units, MAX_TYPE_UNITS);
	text_from_utf16(&name, text);
	if (name.size)
		all->types.items[type] =
			profile_frame(all->profile, buffer_text(&name), "", FRAME_LABEL);
}

/* The amount is all that was allocated since the last tick; the type is the last object's. */
static void read_tick(struct occurrences *all, struct cursor c, struct occurrence *o)
{
	o->weight = cursor_u32(&c);
	cursor_bytes(&c, 6); /* heap, instance */
	o->weight = cursor_u64(&c) ?: o->weight;
	o->type = read_allocated_type(all, &c);
}

/* The bytes that an AllocationSampled event stands for, whose object has @size. */
static uint64_t sampled_bytes(uint64_t size)
{
	double bytes = (double)MIN(size, MAX_WEIGHT);

	return size ? (uint64_t)llround(bytes / -expm1(bytes * log1p(-SAMPLING_CHANCE))) : 0;
}

static void read_sampled(struct occurrences *all, struct cursor c, struct occurrence *o)
{
	cursor_bytes(&c, 6); /* heap, instance */
	o->type = read_allocated_type(all, &c);
	cursor_bytes(&c, all->profile->info.pointer_size);
	o->weight = sampled_bytes(cursor_u64(&c));
}

static void read_exception(struct occurrences *all, struct cursor c, struct occurrence *o)
{
	o->type = read_type(all, &c);
	o->weight = 1;
	size_t before_flags = all->profile->info.pointer_size + 4; /* address, result */
	/* Up to .NET 5, a null message is left out, and only the flags and the instance follow. */
	struct utf16 message = cursor_left(&c) == before_flags + 4 ? (struct utf16){ 0 } :
								     cursor_utf16z(&c);

	cursor_bytes(&c, before_flags);
	if (cursor_u16(&c) & EXCEPTION_IS_RETHROWN)
		o->source = SOURCE_FLAGGED_RETHROW;
	if (!all->profile->records ||
	    idmap_intern(&all->message_types, o->type) < all->messages.count)
		return;
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	message.units = MIN(message.units, MAX_MESSAGE_UNITS);
	text_from_utf16(&text, message);
	VEC_PUSH(&all->messages, profile_string(all->profile, buffer_text(&text)));
}

static uint64_t read_duration(struct cursor c)
{
	double duration_ns;

	cursor_bytes(&c, 3); /* flags, instance */
	uint64_t bits = cursor_u64(&c);

	memcpy(&duration_ns, &bits, sizeof(bits));
	return duration_ns > 0 && duration_ns < (double)MAX_WEIGHT ? (uint64_t)duration_ns : 0;
}

bool occurrences_read(struct occurrences *all, const struct event *event,
		      struct occurrence *occurrence_out)
{
	struct cursor c = cursor_over(event->payload, event->payload_size);
	uint32_t role = event->schema->role;
	struct occurrence o = {
		.time_ns = event->time_ns,
		.thread = profile_thread(all->profile, event->tid),
		.source = source_of(role),
		.is_end = role == DOTNET_CONTENTION_STOP || role == DOTNET_WAIT_STOP,
	};

	if (role == DOTNET_ALLOCATION) {
		read_tick(all, c, &o);
	} else if (role == DOTNET_ALLOCATION_SAMPLED) {
		read_sampled(all, c, &o);
	} else if (role == DOTNET_EXCEPTION) {
		read_exception(all, c, &o);
	} else if (role == DOTNET_CONTENTION_STOP) {
		o.weight = read_duration(c);
	} else if (role == DOTNET_CONTENTION && cursor_u8(&c) == CONTENTION_IS_NATIVE) {
		o.source = SOURCE_RUNTIME_CONTENTION;
	}
	*occurrence_out = o;
	return o.weight || (o.source < OCCURRENCE_SOURCES && source_kinds[o.source] == SAMPLE_LOCK);
}

static uint64_t key_of(const struct occurrence *o)
{
	return idmap_pair(o->stack, o->type << SOURCE_BITS | o->source);
}

static void add_sample(struct occurrences *all, const struct occurrence *o, uint64_t weight)
{
	uint32_t id = idmap_intern(&all->keys, key_of(o));

	all->counts[o->source]++;
	series_add(&all->profile->series[source_kinds[o->source]],
		   &(struct sample){ o->thread, id, 1, MIN(weight, MAX_WEIGHT) }, o->time_ns);
}

/* A wait that is under way is counted each time that the series is published, so in parts. */
static void add_wait(struct occurrences *all, struct occurrence *start, uint64_t length_ns)
{
	struct occurrence part = *start;

	if (start->counted_ns && length_ns <= start->counted_ns)
		return;
	part.time_ns += start->counted_ns;
	add_sample(all, &part, length_ns - start->counted_ns);
	start->counted_ns = length_ns;
}

/* A wait's stack trace is on its start event. If that was lost, the end may have the duration. */
static void take_wait(struct occurrences *all, const struct occurrence *o)
{
	while (o->thread >= all->threads.count)
		VEC_PUSH(&all->threads, (struct occurrence_waits){ 0 });
	struct occurrence_waits *waits = &all->threads.items[o->thread];
	struct occurrence *start = o->source == SOURCE_WAIT ? &waits->wait : &waits->contention;

	if (!o->is_end) {
		*start = *o;
		start->weight = 1;
		return;
	}
	if (start->weight) {
		add_wait(all, start, o->weight ?: o->time_ns - MIN(start->time_ns, o->time_ns));
	} else if (o->weight) {
		*start = *o;
		start->time_ns -= MIN(o->weight, o->time_ns);
		add_sample(all, start, o->weight);
	}
	start->weight = 0;
}

static void take_throw(struct occurrences *all, struct occurrence o)
{
	const uint32_t *message = IDMAP_LOOKUP(&all->message_types, &all->messages, o.type);
	enum throw_kind kind = o.source == SOURCE_FLAGGED_RETHROW ?
				       THROW_FLAGGED :
				       throws_follow(&all->throws, o.thread, o.type, o.stack);

	o.source = (uint8_t)(SOURCE_EXCEPTION + kind);
	throws_add(&all->throws, all->profile, key_of(&o),
		   (struct throw_site){ o.stack, o.type, kind },
		   (struct record){ RECORD_EXCEPTION, o.time_ns,
				    all->profile->threads.items[o.thread].tid,
				    .detail = message ? *message : 0 });
	if (wants_series(all, SAMPLE_EXCEPTION))
		add_sample(all, &o, o.weight);
}

void occurrences_add(struct occurrences *all, const struct occurrence *occurrence)
{
	if (source_kinds[occurrence->source] == SAMPLE_LOCK)
		take_wait(all, occurrence);
	else if (source_kinds[occurrence->source] == SAMPLE_EXCEPTION)
		take_throw(all, *occurrence);
	else
		add_sample(all, occurrence, occurrence->weight);
}

void occurrences_note_rundown(struct occurrences *all, const struct event *event)
{
	if (!all->end_ns && event->schema->role == DOTNET_METHOD_PRESENT &&
	    event->schema->id == RUNDOWN_METHOD_END)
		all->end_ns = event->time_ns;
}

/* Count waits that never ended, unless their end events may have been lost. */
static void close_waits(struct occurrences *all)
{
	const struct trace_info *info = &all->profile->info;
	uint64_t end_ns = all->end_ns ?: info->duration_ns;

	if (info->lost_events || all->profile->raw)
		return;
	VEC_EACH (waits, &all->threads) {
		struct occurrence *starts[] = { &waits->contention, &waits->wait };

		for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
			if (starts[i]->weight && starts[i]->time_ns < end_ns)
				add_wait(all, starts[i], end_ns - starts[i]->time_ns);
	}
}

/* The class that was allocated, locked or thrown is shown as a frame above the code that did it. */
static uint32_t name_key(const struct occurrences *all, uint64_t key, const uint32_t *named)
{
	struct profile *profile = all->profile;
	enum occurrence_source source = key & ((1U << SOURCE_BITS) - 1);
	uint32_t stack = named[key >> 32], label;

	/* If the trace has both kinds of allocation event, use the unbiased one. */
	if (source == SOURCE_ALLOCATION_TICK && all->counts[SOURCE_ALLOCATION_SAMPLE])
		return STACK_DROPPED;
	if (!profile->raw && throws_is_rethrow(&all->throws, key))
		return STACK_DROPPED;
	if (source_kinds[source] == SAMPLE_LOCK) {
		const char *lock =
			internal_frames_drop_lock(profile, &stack, source == SOURCE_WAIT);

		if (!lock)
			return STACK_DROPPED;
		label = profile_frame(profile,
				      source == SOURCE_RUNTIME_CONTENTION ? "[runtime lock]" : lock,
				      "", FRAME_LABEL);
	} else {
		stack = source_kinds[source] == SAMPLE_EXCEPTION ?
				internal_frames_drop_throw(profile, stack) :
				internal_frames_drop(profile, stack);
		label = all->types.items[(uint32_t)key >> SOURCE_BITS];
	}
	return profile->raw ? named[key >> 32] : stacks_push(&profile->stacks, stack, label);
}

static void describe_series(const struct occurrences *all)
{
	struct series *series = all->profile->series;

	if (all->counts[SOURCE_ALLOCATION_SAMPLE])
		series[SAMPLE_ALLOC].estimate = "from a random sample of the allocated bytes";
	else if (all->counts[SOURCE_ALLOCATION_TICK])
		series[SAMPLE_ALLOC].estimate = "from one allocation in every 100 kB";
	if (all->throws.sites.count && !all->throws.has_stacks)
		series[SAMPLE_EXCEPTION].estimate =
			"that counts one again at each await, as no stack tells who threw it";
	if (all->throws.has_estimate && !all->profile->raw)
		series[SAMPLE_EXCEPTION].estimate =
			"for those that were first thrown by an await, from the order of their throws";
	series[SAMPLE_ALLOC].why_empty =
		"next to nothing was allocated, or allocations were not recorded (-e alloc)";
	series[SAMPLE_LOCK].why_empty =
		"no wait for a lock began while it was recorded (-e wall,lock shows earlier ones), "
		"or locks were not recorded (-e lock)";
	series[SAMPLE_EXCEPTION].why_empty =
		"none was thrown, or exceptions were not recorded (-e exception)";
}

void occurrences_finish(struct occurrences *all, const uint32_t *named)
{
	close_waits(all);
	throws_judge(&all->throws, all->profile, named, all->types.items);
	describe_series(all);
	size_t count = all->keys.keys.count;
	SCOPED(mem_drop) uint32_t *map = mem_alloc(count, sizeof(*map));

	for (size_t i = 0; i < count; i++)
		map[i] = name_key(all, all->keys.keys.items[i], named);
	for (enum sample_kind kind = 0; count && kind < SAMPLE_KINDS; kind++)
		if (sample_kind_is_from_runtime(kind))
			series_renumber(&all->profile->series[kind], map, count);
	throws_publish(&all->throws, all->profile);
	idmap_deinit(&all->keys); /* a reader that goes on may number its stacks anew */
}
