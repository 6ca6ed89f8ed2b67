/*
 * Events wait in memory until their time is settled. If too many wait, they go to a temporary file
 * in sorted runs, and so does all that follows; the runs are merged at the end.
 */
#include "model/event_queue.h"

#include "base/spool.h"
#include "base/text.h"
#include "model/event_codec.h"
#include "model/filter.h"
#include "model/redact.h"

#include <xxhash.h>

#define MAX_WAITING_SIZE (8 * MIB)
#define MIN_BATCH_SIZE (256 * KIB)
#define MAX_SCHEMAS_SIZE (64 * MIB)
#define MIN_READ_SIZE (4 * KIB)

struct entry {
	uint64_t time_ns;
	size_t offset; /* in ->waiting */
};

struct run {
	uint64_t next, end; /* in ->spool */
	struct buffer data;
	size_t pos; /* of its first event in ->data */
};

struct event_queue {
	struct event_sink sink;
	struct profile *profile;
	struct event_consumer *consumer;
	struct event_queue_options options;
	struct event_queue_totals totals;

	struct idmap schema_ids;
	VEC(struct event_schema *) schemas;
	size_t schemas_size;
	struct arena arena;

	struct buffer waiting, spare, redacted;
	VEC(struct entry) entries, merged;
	size_t batch_size; /* at which sorting is worth it again */
	uint64_t settled_ns, passed_ns;

	struct spool spool;
	VEC(struct run) runs;
};

static const char *cleaned(struct event_queue *q, const char *name)
{
	if (!name)
		return NULL;
	q->spare.size = 0;
	text_clean(&q->spare, name, strlen(name));
	return strcmp(buffer_text(&q->spare), name) ?
		       arena_strndup(&q->arena, q->spare.data, q->spare.size) :
		       name;
}

static void clean_fields(struct event_queue *q, struct field *field)
{
	field->name = cleaned(q, field->name);
	for (size_t i = 0; i < field->child_count; i++)
		clean_fields(q, (struct field *)&field->children[i]);
}

/* A format may declare a type again and again, as JFR does in each chunk. Returns its sink id. */
static uint32_t adopt(struct event_queue *q, const struct event_schema *original)
{
	SCOPED(buffer_deinit) struct buffer packed = { 0 };

	if (q->options.keeps_type && !q->options.keeps_type(q->options.context, original))
		return EVENT_LEFT_OUT;
	event_schema_pack(&packed, original);
	uint32_t id = idmap_intern(&q->schema_ids, XXH3_64bits(packed.data, packed.size));

	if (id < q->schemas.count)
		return id + 1;
	struct cursor c = cursor_over(packed.data, packed.size);
	struct event_schema *schema = event_schema_unpack(&c, &q->arena);

	if (!schema->label) {
		packed.size = 0;
		buffer_printf(&packed, *schema->name ? "%s:%s" : "%s:%sEvent%u", schema->provider,
			      schema->name, schema->id);
		schema->label = arena_strndup(&q->arena, packed.data, packed.size);
	}
	schema->label = cleaned(q, schema->label);
	schema->provider = cleaned(q, schema->provider);
	schema->name = cleaned(q, schema->name);
	schema->context.type = schema->payload.type = FIELD_STRUCT; /* either may be all zeroes */
	clean_fields(q, &schema->context);
	clean_fields(q, &schema->payload);
	schema->sink_id = id + 1;
	schema->may_hold_arguments = redact_applies(schema);
	VEC_PUSH(&q->schemas, schema);
	q->schemas_size += c.size;
	if (q->schemas_size > MAX_SCHEMAS_SIZE)
		q->sink.error = error_create(
			ERROR_BAD_INPUT, "its types of event take more than the limit of 64 MiB");
	return id + 1;
}

static size_t end_of_ascent(const struct entry *entries, size_t start, size_t count)
{
	while (++start < count && entries[start - 1].time_ns <= entries[start].time_ns)
		continue;
	return MIN(start, count);
}

/*
 * Events come in long ascending stretches, a thread's or a block's, so merge those. It is stable.
 */
static void sort(struct event_queue *q)
{
	size_t count = q->entries.count;

	while (end_of_ascent(q->entries.items, 0, count) < count) {
		VEC_RESERVE(&q->merged, count);
		const struct entry *from = q->entries.items;
		__auto_type sorted = q->merged;
		struct entry *to = sorted.items;

		for (size_t left = 0, end; left < count; left = end) {
			size_t middle = end_of_ascent(from, left, count), right = middle;

			end = end_of_ascent(from, middle, count);
			while (left < middle || right < end)
				*to++ = from[right == end || (left < middle &&
							      from[left].time_ns <=
								      from[right].time_ns) ?
						     left++ :
						     right++];
		}
		sorted.count = count;
		q->merged = q->entries;
		q->entries = sorted;
	}
}

static const struct packed_event *event_at(const struct buffer *buffer, size_t offset)
{
	return (const struct packed_event *)(buffer->data + offset);
}

/* Names of threads and frames may come after the events that have them. */
static bool filter_by_names(struct event_queue *q, struct event *event)
{
	uint32_t stack = filter_stack(q->profile, event->stack);

	if (stack == STACK_DROPPED || !filter_keeps_tid(q->profile, event->tid))
		return false;
	event->stack = q->options.with_stacks ? stack : STACK_EMPTY;
	if (q->profile->filter->options->inverts)
		event->stack = filter_invert_stack(q->profile, event->stack);
	return true;
}

static bool may_keep(const struct profile *profile, const struct event *event)
{
	return filter_keeps_time(profile, event->time_ns) &&
	       (profile->filter->thread_names.count || filter_keeps_tid(profile, event->tid));
}

static void pass_on(struct event_queue *q, const struct packed_event *packed)
{
	struct event event = event_unpack(packed, q->schemas.items[packed->schema]);

	if (!q->sink.wants_stacks)
		event.stack = STACK_EMPTY;
	if (event.stack && q->sink.name_stack)
		event.stack = q->sink.name_stack(q->sink.name_context, event.stack, event.time_ns);
	if (q->profile->filter && !filter_by_names(q, &event))
		return;
	if (UNLIKELY(event.schema->may_hold_arguments) && !q->options.with_arguments) {
		redact_payload(&event, false, &q->redacted);
		event.payload = (const uint8_t *)buffer_text(&q->redacted);
		event.payload_size = q->redacted.size;
	}
	q->totals.passed++;
	q->totals.late += event.time_ns < q->passed_ns;
	q->passed_ns = MAX(q->passed_ns, event.time_ns);
	q->consumer->put(q->consumer, &event);
}

static void flush(struct event_queue *q)
{
	q->sink.error = error_first(q->sink.error,
				    spool_error(&q->spool) ?: q->consumer->flush(q->consumer));
}

/* Pass on the waiting events up to @time_ns, and leave the others in order. */
static void drain(struct event_queue *q, uint64_t time_ns)
{
	struct buffer kept = q->spare;
	size_t done = 0;

	sort(q);
	for (; done < q->entries.count && q->entries.items[done].time_ns <= time_ns; done++)
		pass_on(q, event_at(&q->waiting, q->entries.items[done].offset));
	VEC_SHIFT(&q->entries, done);
	kept.size = 0;
	VEC_EACH (entry, &q->entries) {
		const struct packed_event *packed = event_at(&q->waiting, entry->offset);

		entry->offset = kept.size;
		buffer_add(&kept, packed, packed_event_size(packed));
	}
	q->spare = q->waiting;
	q->waiting = kept;
	q->batch_size = 2 * kept.size;
	flush(q);
}

static void write_spare(struct event_queue *q)
{
	spool_write(&q->spool, spool_reserve(&q->spool, q->spare.size), q->spare.data,
		    q->spare.size);
	q->spare.size = 0;
}

static void spill(struct event_queue *q)
{
	uint64_t start = q->spool.size;

	sort(q);
	q->spare.size = 0;
	VEC_EACH (entry, &q->entries) {
		const struct packed_event *packed = event_at(&q->waiting, entry->offset);

		buffer_add(&q->spare, packed, packed_event_size(packed));
		if (q->spare.size >= MIN_BATCH_SIZE)
			write_spare(q);
	}
	write_spare(q);
	VEC_PUSH(&q->runs, (struct run){ start, q->spool.size });
	q->entries.count = q->waiting.size = 0;
	q->sink.error = error_first(q->sink.error, spool_error(&q->spool));
}

/* Names that come at a trace's end keep every event waiting. */
static bool may_drain(const struct event_queue *q)
{
	return q->options.is_live ||
	       (!q->runs.count && !(q->sink.wants_stacks && q->sink.name_stack));
}

static void take(struct event_sink *sink, const struct event *event)
{
	struct event_queue *q = (struct event_queue *)sink;

	q->totals.taken++;
	if (UNLIKELY(sink->error))
		return;
	if (UNLIKELY(!event->schema->sink_id))
		event->schema->sink_id = adopt(q, event->schema);
	if (event->schema->sink_id == EVENT_LEFT_OUT ||
	    (q->profile->filter && !may_keep(q->profile, event)) ||
	    (q->options.keeps_event && !q->options.keeps_event(q->options.context, event)))
		return;
	VEC_PUSH(&q->entries, (struct entry){ event->time_ns, q->waiting.size });
	event_pack(&q->waiting, event, event->schema->sink_id - 1);
	if (LIKELY(q->waiting.size < MAX_WAITING_SIZE))
		return;
	if (may_drain(q))
		drain(q, q->settled_ns);
	if (q->waiting.size > MAX_WAITING_SIZE / 2 && q->options.is_live)
		drain(q, q->entries.items[q->entries.count / 2].time_ns);
	else if (q->waiting.size > MAX_WAITING_SIZE / 2)
		spill(q);
}

static void settle(struct event_sink *sink, uint64_t time_ns)
{
	struct event_queue *q = (struct event_queue *)sink;

	if (time_ns <= q->settled_ns || sink->error)
		return;
	/* A live reader may flush all events so far, and still deliver older ones later. */
	if (time_ns != UINT64_MAX)
		q->settled_ns = time_ns;
	if (q->options.is_live ||
	    (may_drain(q) && q->waiting.size >= MAX(q->batch_size, MIN_BATCH_SIZE)))
		drain(q, time_ns);
}

/* Make sure that the first event of @run is all in memory. Returns false at the run's end. */
static bool load(struct event_queue *q, struct run *run)
{
	for (;;) {
		size_t left = run->data.size - run->pos, needed = sizeof(struct packed_event);

		if (left >= needed)
			needed = packed_event_size(event_at(&run->data, run->pos));
		if (left >= needed || run->next == run->end || q->spool.os_errno)
			return left >= needed && !q->spool.os_errno;
		size_t size = MAX(MIN(MAX_WAITING_SIZE / 2 / q->runs.count, MIN_BATCH_SIZE),
				  MIN_READ_SIZE);

		size = MIN(MAX(size, needed - left), run->end - run->next);
		buffer_shift(&run->data, run->pos);
		spool_read(&q->spool, run->next, buffer_reserve(&run->data, size), size);
		run->data.size += size;
		run->next += size;
		run->pos = 0;
	}
}

/* Of equal times, that of the earlier run comes first. */
static bool is_before(const struct run *a, const struct run *b)
{
	return (COMPARE(event_at(&a->data, a->pos)->time_ns, event_at(&b->data, b->pos)->time_ns) ?:
			COMPARE(a, b)) < 0;
}

static void sift_down(struct run **heap, size_t count, size_t at)
{
	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		struct run *parent = heap[at];

		child += child + 1 < count && is_before(heap[child + 1], heap[child]);
		if (is_before(parent, heap[child]))
			return;
		heap[at] = heap[child];
		heap[child] = parent;
	}
}

static void merge_runs(struct event_queue *q)
{
	SCOPED(mem_drop) struct run **heap = mem_alloc(q->runs.count, sizeof(struct run *));
	size_t count = 0, merged = 0;

	VEC_EACH (run, &q->runs)
		if (load(q, run))
			heap[count++] = run;
	for (size_t i = count; i--;)
		sift_down(heap, count, i);
	while (count && !q->sink.error) {
		const struct packed_event *packed = event_at(&heap[0]->data, heap[0]->pos);

		pass_on(q, packed);
		heap[0]->pos += packed_event_size(packed);
		if (!load(q, heap[0]))
			heap[0] = heap[--count];
		sift_down(heap, count, 0);
		if (!count || ++merged % 4096 == 0)
			flush(q);
	}
}

static void finish(struct event_sink *sink)
{
	struct event_queue *q = (struct event_queue *)sink;

	if (q->runs.count && !sink->error) {
		spill(q);
		merge_runs(q);
	}
	if (!sink->error)
		drain(q, UINT64_MAX);
}

struct event_queue *event_queue_create(struct profile *profile, struct event_consumer *consumer,
				       const struct event_queue_options *options)
{
	struct event_queue *q = NEW(struct event_queue);

	q->sink = (struct event_sink){ take, settle, finish,
				       options->with_stacks || filter_has_frames(profile) };
	q->profile = profile;
	q->consumer = consumer;
	q->options = *options;
	profile->events = &q->sink;
	return q;
}

void event_queue_destroy(struct event_queue *queue)
{
	if (!queue)
		return;
	error_destroy(queue->sink.error);
	idmap_deinit(&queue->schema_ids);
	free(queue->schemas.items);
	arena_deinit(&queue->arena);
	buffer_deinit(&queue->waiting);
	buffer_deinit(&queue->spare);
	buffer_deinit(&queue->redacted);
	free(queue->entries.items);
	free(queue->merged.items);
	spool_deinit(&queue->spool);
	VEC_EACH (run, &queue->runs)
		buffer_deinit(&run->data);
	free(queue->runs.items);
	free(queue);
}

struct event_queue_totals event_queue_totals(const struct event_queue *queue)
{
	return queue->totals;
}
