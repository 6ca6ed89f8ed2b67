/* reader.c: nettrace versions 4 to 6. It keeps one block at a time, and the stacks in use. */
#include "format/reader.h"
#include "format/nettrace/labels.h"
#include "format/nettrace/metadata.h"
#include "format/nettrace/rows.h"
#include "format/nettrace/threads.h"
#include "format/nettrace/universal/trace.h"
#include "model/contexts.h"
#include "model/filter.h"
#include "protocol/request_events.h"
#include "runtime/dotnet_trace/trace.h"

#include <inttypes.h>

/* Later times are a fault of the file; capping them keeps sums from wrapping. */
#define MAX_TIME_NS ((uint64_t)1 << 60)
#define MAX_STACK_BYTES (512 * MIB)
#define SAMPLE_BATCH 256

/* one-collect ends its last block at the time it stopped, though later events may be in it. */
#define V6_SLACK_SECONDS 60

enum sequence_point_flag { FORGET_THREADS = 1, FORGET_METADATA = 2 };

struct stack_entry {
	uint32_t offset, size; /* in ->stack_bytes */
	uint32_t handle; /* the runtime layer's, once it has been asked for */
};

struct nettrace_reader {
	struct reader reader;
	struct profile *profile;
	struct nettrace_framer framer;
	struct nettrace_metadata metadata;
	struct dotnet_trace *trace;
	struct universal_trace *universal; /* in version 6 */
	bool wants_sample_stacks;
	struct requests *calls; /* with the handles of their stacks; or NULL */
	size_t merged_counts; /* how many event counts were left by the last merge */

	/* The stacks declared since the last sequence point. */
	struct idmap stack_ids;
	VEC(struct stack_entry) stacks;
	struct buffer stack_bytes;

	/* Version 6 declares its threads. Before it, a thread has only a last sequence number. */
	struct nettrace_threads threads;
	struct idmap capture_tids;
	VEC(uint32_t) sequences;

	const char *problem;
	const char *problem_place;
	uint64_t problem_offset;
};

static void fail(struct nettrace_reader *r, const struct nettrace_block *block, size_t pos,
		 const char *problem)
{
	if (!problem || r->problem)
		return;
	r->problem = problem;
	r->problem_place = nettrace_block_names[block->kind];
	r->problem_offset = block->offset + pos;
}

static inline uint64_t to_ns(const struct nettrace_header *header, uint64_t ticks)
{
	uint64_t elapsed = ticks > header->start_ticks ? ticks - header->start_ticks : 0;

	if (LIKELY(header->ticks_per_second == NS_PER_S))
		return MIN(elapsed, MAX_TIME_NS);
	unsigned __int128 time = (unsigned __int128)elapsed * NS_PER_S / header->ticks_per_second;

	return time < MAX_TIME_NS ? (uint64_t)time : MAX_TIME_NS;
}

/* A thread has numbered its events up to @reached; those after *@last did not arrive. */
static uint32_t count_lost(struct nettrace_reader *r, uint32_t *last, uint32_t reached)
{
	uint32_t gap = reached - *last;

	/* A number that went back is a new thread with an old id, or only a lower bound. */
	if (gap > INT32_MAX)
		return 0;
	r->profile->info.lost_events += gap;
	*last = reached;
	return gap;
}

/* Not inlined, to leave the registers to the loop over rows. */
__attribute__((noinline)) static void intern_stack(struct nettrace_reader *r,
						   struct stack_entry *entry)
{
	entry->handle =
		dotnet_trace_stack(r->trace, r->stack_bytes.data + entry->offset, entry->size);
}

static uint32_t stack_handle(struct nettrace_reader *r, uint32_t id)
{
	/* A runtime numbers its stacks from 1 after each sequence point. */
	bool is_in_order = id - 1 < r->stacks.count && r->stack_ids.keys.items[id - 1] == id;
	struct stack_entry *entry = LIKELY(is_in_order) ?
					    &r->stacks.items[id - 1] :
					    IDMAP_LOOKUP(&r->stack_ids, &r->stacks, id);

	if (!entry || !entry->size)
		return STACK_EMPTY;
	if (UNLIKELY(!entry->handle))
		intern_stack(r, entry);
	return entry->handle;
}

static ALWAYS_INLINE uint32_t sample_stack(struct nettrace_reader *r, uint32_t id)
{
	return r->wants_sample_stacks ? stack_handle(r, id) : STACK_EMPTY;
}

static void take_sample(struct nettrace_reader *r, const struct event *event, uint32_t stack_id,
			bool after_loss)
{
	struct dotnet_sample sample = {
		event->time_ns,
		event->tid,
		sample_stack(r, stack_id),
		event->payload_size ? event->payload[0] : 0,
		after_loss,
	};

	dotnet_trace_samples(r->trace, &sample, 1);
}

/*
 * Take the samples that repeat the current row, and return how many. A large trace is little else,
 * so this is where conversion spends its time. Anything unusual is left to the general loop.
 */
__attribute__((flatten, noinline)) static size_t take_repeats(struct nettrace_reader *r,
							      struct nettrace_rows *rows,
							      uint64_t max_ticks)
{
	const struct nettrace_header header = r->framer.header;
	const size_t payload_size = rows->row.payload_size,
		     most = NETTRACE_REPEAT_SIZE + payload_size;
	struct nettrace_repeat last = { rows->row.tid, rows->row.stack_id, rows->row.ticks };
	struct dotnet_sample batch[SAMPLE_BATCH];
	size_t count = 0;

	if (!rows->is_compressed || !payload_size || cursor_left(&rows->c) < most)
		return 0;
	const uint8_t *at = rows->c.data + rows->c.pos, *end = rows->c.data + rows->c.size - most;

	for (; at <= end && count < SAMPLE_BATCH; count++) {
		struct nettrace_repeat row = last;
		const uint8_t *payload = nettrace_row_repeat(at, &row);

		if (UNLIKELY(!payload || row.ticks > max_ticks || row.ticks < last.ticks))
			break;
		batch[count] = (struct dotnet_sample){ to_ns(&header, row.ticks), row.tid,
						       sample_stack(r, (uint32_t)row.stack_id),
						       *payload, false };
		last = row;
		at = payload + payload_size;
	}
	dotnet_trace_samples(r->trace, batch, count);
	rows->c.pos = (size_t)(at - rows->c.data);
	rows->row.tid = last.tid;
	rows->row.stack_id = (uint32_t)last.stack_id;
	rows->row.ticks = last.ticks;
	rows->row.sequence += (uint32_t)count;
	return count;
}

static uint32_t event_stack(struct nettrace_reader *r, const struct event *event, uint32_t id)
{
	if (!r->universal)
		return stack_handle(r, id);
	const struct stack_entry *entry = IDMAP_LOOKUP(&r->stack_ids, &r->stacks, id);

	return entry && entry->size ?
		       universal_trace_stack(r->universal, event,
					     r->stack_bytes.data + entry->offset, entry->size) :
		       STACK_EMPTY;
}

static void take_call(struct nettrace_reader *r, const struct event *event, uint32_t stack_id)
{
	if (r->profile->requests && event->schema->role == DOTNET_OWN &&
	    event->schema->id == OWN_CALL)
		call_event_read(cursor_over(event->payload, event->payload_size), r->profile,
				event_stack(r, event, stack_id), &r->calls);
}

static uint32_t name_call_stack(void *context, uint32_t handle)
{
	const struct nettrace_reader *r = context;
	uint64_t time_ns = r->profile->info.duration_ns;

	return r->universal ? universal_trace_name_stack(r->universal, handle, time_ns) :
			      dotnet_trace_name_stack(r->trace, handle, time_ns);
}

__attribute__((noinline)) static void take_event(struct nettrace_reader *r,
						 const struct event *event, uint32_t stack_id)
{
	if (dotnet_trace_wants_occurrence(r->trace, event->schema->role))
		dotnet_trace_occurrence(r->trace, event, stack_handle(r, stack_id));
	take_call(r, event, stack_id);
	dotnet_trace_event(r->trace, event);
}

static void take_v6_event(struct nettrace_reader *r, struct event *event,
			  const struct nettrace_thread *thread, uint32_t stack_id, bool after_loss)
{
	uint32_t role = event->schema->role;

	event->tid = thread->tid;
	if (universal_trace_wants_sample(r->universal, role)) {
		const struct stack_entry *entry = IDMAP_LOOKUP(&r->stack_ids, &r->stacks, stack_id);
		size_t size = entry ? entry->size : 0;

		universal_trace_sample(r->universal, event, thread->pid,
				       size ? r->stack_bytes.data + entry->offset : "", size);
		if (!universal_role_is_sample(role))
			dotnet_trace_event(r->trace, event);
	} else if (!universal_trace_event(r->universal, event, thread->pid)) {
		return;
	} else if (role == DOTNET_SAMPLE) {
		take_sample(r, event, stack_id, after_loss);
	} else {
		event->pid = thread->pid;
		take_call(r, event, stack_id);
		dotnet_trace_event(r->trace, event);
		return;
	}
	if (thread->name) {
		uint32_t sampled = profile_thread(r->profile, thread->tid);

		r->profile->threads.items[sampled].name = thread->name;
	}
}

/* Where the last sequence number of a capturing thread is kept; NULL if there is no such thread. */
static ALWAYS_INLINE uint32_t *last_sequence(struct nettrace_reader *r, uint64_t id, bool is_v6)
{
	if (!is_v6)
		return IDMAP_ITEM(&r->capture_tids, &r->sequences, id);
	struct nettrace_thread *thread = nettrace_threads_find(&r->threads, id);

	return thread ? &thread->sequence : NULL;
}

static void widen_times(struct nettrace_rows *rows, uint64_t ticks_per_second)
{
	uint64_t slack = MIN(ticks_per_second, UINT64_MAX / V6_SLACK_SECONDS) * V6_SLACK_SECONDS;

	rows->min_ticks -= MIN(slack, rows->min_ticks);
	if (rows->max_ticks)
		rows->max_ticks += MIN(slack, UINT64_MAX - rows->max_ticks);
}

static void hand_over(struct nettrace_reader *r, struct event event, const struct nettrace_row *row,
		      const struct nettrace_thread *thread)
{
	struct event_sink *sink = r->profile->events;
	uint8_t activities[NETTRACE_CONTEXT_SIZE];

	event.pid = thread ? thread->pid : r->framer.header.pid;
	event.stack = sink->wants_stacks ? event_stack(r, &event, row->stack_id) : STACK_EMPTY;
	event.context = activities;
	event.context_size = nettrace_row_context(row, activities);
	sink->take(sink, &event);
}

/* Returns the time before which no event is still to come. */
static ALWAYS_INLINE uint64_t read_rows(struct nettrace_reader *r,
					const struct nettrace_block *block, bool is_v6,
					bool has_sink)
{
	struct nettrace_rows rows = nettrace_rows_begin(block);
	const struct nettrace_row *row = &rows.row;
	const struct nettrace_header header = r->framer.header;
	struct event_schema *schema = NULL;
	uint32_t metadata_id = 0, *sequence = NULL;
	uint64_t capture_tid = 0, settled_ns = 0, last_ticks = 0;

	if (is_v6)
		widen_times(&rows, header.ticks_per_second);
	/* A writer may leave the block's times zero. */
	const uint64_t tick_span = rows.max_ticks ? rows.max_ticks - rows.min_ticks : UINT64_MAX;

	while (nettrace_rows_step(&rows, is_v6)) {
		/* Believed, one wrong time could outweigh all the other samples. */
		if (UNLIKELY(row->ticks - rows.min_ticks > tick_span)) {
			fail(r, block, rows.start, "an event's time is outside its block's");
			break;
		}
		if (UNLIKELY(!schema || row->metadata_id != metadata_id)) {
			metadata_id = row->metadata_id;
			schema = nettrace_metadata_find(&r->metadata, metadata_id);
			if (!schema) {
				fail(r, block, rows.start, "an event's type was never declared");
				break;
			}
		}
		if (UNLIKELY(!sequence || row->capture_tid != capture_tid)) {
			capture_tid = row->capture_tid;
			sequence = last_sequence(r, capture_tid, is_v6);
		}
		const struct nettrace_thread *thread =
			is_v6 ? nettrace_threads_find(&r->threads, row->tid) : NULL;
		if (is_v6 && (!thread || !sequence)) {
			fail(r, block, rows.start, "an event's thread was never declared");
			break;
		}
		/* Number 1 is a new thread's first event, whoever had its id before. */
		bool after_loss = UNLIKELY(row->sequence != *sequence + 1) && row->sequence != 1 &&
				  count_lost(r, sequence, row->sequence - 1);
		*sequence = row->sequence;
		schema->count++;

		struct event event = { schema, to_ns(&header, row->ticks), row->tid, row->payload,
				       row->payload_size };
		if (row->is_sorted)
			settled_ns = event.time_ns;
		if (is_v6) {
			take_v6_event(r, &event, thread, row->stack_id, after_loss);
		} else if (schema->role == DOTNET_SAMPLE) {
			if (!has_sink || !r->profile->events->is_alone)
				take_sample(r, &event, row->stack_id, after_loss);
			/* Under id 0, a row does not advance the sequence number. */
			schema->count +=
				metadata_id && !has_sink ?
					take_repeats(r, &rows, rows.max_ticks ?: UINT64_MAX) :
					0;
			*sequence = row->sequence;
		} else if (schema->role) {
			take_event(r, &event, row->stack_id);
		}
		if (has_sink)
			hand_over(r, event, row, thread);
		last_ticks = MAX(last_ticks, row->ticks);
	}
	if (!block->is_partial)
		fail(r, block, rows.start, rows.c.problem);
	r->profile->info.duration_ns =
		MAX(r->profile->info.duration_ns, to_ns(&header, last_ticks));
	return settled_ns;
}

static void settle(struct nettrace_reader *r, uint64_t time_ns)
{
	dotnet_trace_settle(r->trace, time_ns);
	if (r->profile->events)
		r->profile->events->settle(r->profile->events, time_ns);
}

static void read_events(struct nettrace_reader *r, const struct nettrace_block *block)
{
	settle(r, r->profile->events ? read_rows(r, block, block->is_v6, true) :
		  block->is_v6	     ? read_rows(r, block, true, false) :
				       read_rows(r, block, false, false));
}

static void read_stacks(struct nettrace_reader *r, const struct nettrace_block *block)
{
	struct cursor c = cursor_over(block->data, block->size);
	uint32_t id = cursor_u32(&c), pointer_size = r->framer.header.pointer_size;

	for (size_t count = cursor_count(&c, 4); count-- && !c.problem; id++) {
		uint32_t size = cursor_u32(&c);

		if (size % pointer_size)
			cursor_fail(&c, "a stack is not a whole number of addresses");
		if (size / pointer_size > STACK_MAX_DEPTH)
			cursor_fail(&c, "a stack is deeper than the limit of 8,192 frames");
		if (r->stack_bytes.size > MAX_STACK_BYTES)
			cursor_fail(&c, "the stacks between two sequence points exceed 512 MiB");
		const uint8_t *addresses = cursor_bytes(&c, size);
		if (c.problem || !dotnet_trace_wants_stacks(r->trace))
			continue;
		*IDMAP_ITEM(&r->stack_ids, &r->stacks, id) =
			(struct stack_entry){ (uint32_t)r->stack_bytes.size, size, 0 };
		buffer_add(&r->stack_bytes, addresses, size);
	}
	fail(r, block, c.problem_pos, c.problem);
}

/* Move the counts of the declared event types to the profile, and forget the types. */
static void retire_metadata(struct nettrace_reader *r)
{
	struct trace_info *info = &r->profile->info;

	VEC_EACH (schema, &r->metadata.schemas) {
		info->events += (*schema)->count;
		trace_info_count(info, (*schema)->provider, (*schema)->name, (*schema)->id,
				 (*schema)->count);
	}
	nettrace_metadata_deinit(&r->metadata);
	if (info->event_counts.count > 2 * r->merged_counts) {
		trace_info_sort_counts(info);
		r->merged_counts = info->event_counts.count;
	}
}

/* Read a thread and the number that its events have reached. Returns the thread. */
static uint64_t read_progress(struct nettrace_reader *r, struct cursor *c, bool is_v6)
{
	uint64_t thread = is_v6 ? cursor_varint(c) : cursor_u64(c);
	uint32_t reached = is_v6 ? (uint32_t)cursor_varint(c) : cursor_u32(c);
	uint32_t *last = last_sequence(r, thread, is_v6);

	if (!last)
		cursor_fail(c, "a thread was never declared");
	else if (!c->problem)
		count_lost(r, last, reached);
	return thread;
}

static void read_removed_threads(struct nettrace_reader *r, const struct nettrace_block *block)
{
	struct cursor c = cursor_over(block->data, block->size);

	while (cursor_left(&c))
		nettrace_threads_remove(&r->threads, read_progress(r, &c, true));
	fail(r, block, c.problem_pos, c.problem);
}

static void read_sequence_point(struct nettrace_reader *r, const struct nettrace_block *block)
{
	struct cursor c = cursor_over(block->data, block->size);
	uint64_t time_ns = to_ns(&r->framer.header, cursor_u64(&c));
	uint32_t flags = block->is_v6 ? cursor_u32(&c) : 0;

	for (size_t count = cursor_count(&c, block->is_v6 ? 2 : 12); count--;)
		read_progress(r, &c, block->is_v6);
	fail(r, block, c.problem_pos, c.problem);
	if (flags & FORGET_THREADS)
		nettrace_threads_deinit(&r->threads);
	if (flags & FORGET_METADATA)
		retire_metadata(r);
	if (r->merged_counts > NETTRACE_MAX_SCHEMAS)
		fail(r, block, 0, NETTRACE_TOO_MANY_SCHEMAS);
	settle(r, time_ns);
	idmap_deinit(&r->stack_ids);
	r->stacks.count = r->stack_bytes.size = 0;
}

static void read_header(struct nettrace_reader *r, const struct nettrace_block *block)
{
	const struct nettrace_header *header = &r->framer.header;
	struct trace_info *info = &r->profile->info;

	info->format = "nettrace";
	info->format_version = block->version;
	info->pid = header->pid;
	info->pointer_size = header->pointer_size;
	info->processors = header->processors;
	info->start_unix_ns = header->start_unix_ns;
	r->trace = dotnet_trace_create(r->profile, header->sample_interval_ns);
	r->wants_sample_stacks = !r->profile->wants_totals;
	/* Its series are made now, before the recording says whether it has requests. */
	if (block->is_v6)
		contexts_expect(r->profile, filter_has_routes(r->profile));
	if (block->is_v6)
		r->universal = universal_trace_create(r->profile, header->sample_interval_ns,
						      header->ticks_per_second);
	if (!r->profile->events)
		return;
	r->profile->events->name_stack = block->is_v6 ? universal_trace_name_stack :
							dotnet_trace_name_stack;
	r->profile->events->name_context = block->is_v6 ? (void *)r->universal : r->trace;
}

static void read_block(struct nettrace_reader *r, const struct nettrace_block *block)
{
	if (block->kind == NETTRACE_HEADER) {
		read_header(r, block);
	} else if (block->kind == NETTRACE_EVENTS) {
		read_events(r, block);
	} else if (block->kind == NETTRACE_STACKS) {
		read_stacks(r, block);
	} else if (block->kind == NETTRACE_SEQUENCE_POINT) {
		read_sequence_point(r, block);
	} else if (block->kind == NETTRACE_THREADS) {
		struct cursor c = cursor_over(block->data, block->size);

		nettrace_threads_read(&r->threads, &c, r->profile);
		fail(r, block, c.problem_pos, c.problem);
	} else if (block->kind == NETTRACE_REMOVED_THREADS) {
		read_removed_threads(r, block);
	} else if (block->kind == NETTRACE_LABELS) {
		struct cursor c = cursor_over(block->data, block->size);

		nettrace_labels_check(&c);
		fail(r, block, c.problem_pos, c.problem);
	} else if (block->kind == NETTRACE_METADATA) {
		size_t pos;
		const char *problem = nettrace_metadata_read(&r->metadata, block,
							     r->framer.header.pointer_size, &pos);
		fail(r, block, pos, problem);
	}
}

static struct error *advance(struct reader *reader)
{
	struct nettrace_reader *r = (struct nettrace_reader *)reader;
	struct nettrace_block block;

	while (!r->problem && nettrace_framer_next(&r->framer, &block)) {
		read_block(r, &block);
		TRY(dotnet_trace_check_limits(r->trace));
		if (r->universal)
			TRY(universal_trace_check_limits(r->universal));
	}
	reader->done = r->problem || r->framer.problem || r->framer.ended;
	return NULL;
}

static char *describe_damage(const struct nettrace_reader *r, const char *cause)
{
	const struct nettrace_framer *framer = &r->framer;

	if (r->problem)
		return mem_printf("offset %" PRIu64 ": in the %s, %s", r->problem_offset,
				  r->problem_place, r->problem);
	if (framer->problem)
		return mem_printf("offset %" PRIu64 ": %s", framer->problem_offset,
				  cause ?: framer->problem);
	/* Two traces were joined, or damage turned the start of a block into the end mark. */
	if (!cause && framer->input.size > framer->pos + 1)
		cause = "more data follows the trace's end mark";
	return cause ? mem_printf("offset %" PRIu64 ": %s", framer->offset + framer->pos, cause) :
		       NULL;
}

static struct error *finish(struct reader *reader, const char *cause)
{
	struct nettrace_reader *r = (struct nettrace_reader *)reader;
	struct trace_info *info = &r->profile->info;
	struct nettrace_block block;

	if (!r->problem && nettrace_framer_finish(&r->framer, &block) &&
	    block.kind == NETTRACE_EVENTS)
		read_events(r, &block);
	info->damage = describe_damage(r, cause);
	if (!r->trace)
		return error_create(ERROR_BAD_INPUT, "%s", info->damage);

	retire_metadata(r);
	trace_info_sort_counts(info);
	TRY(dotnet_trace_use_symbols(r->trace));
	dotnet_trace_finish(r->trace);
	call_events_name(&r->calls, r->profile, name_call_stack, r);
	return r->universal ? universal_trace_finish(r->universal) : NULL;
}

static void publish(struct reader *reader)
{
	struct nettrace_reader *r = (struct nettrace_reader *)reader;

	requests_destroy(MOVE(r->calls)); /* their handles do not last */
	if (r->trace)
		dotnet_trace_publish(r->trace);
	if (r->universal)
		universal_trace_publish(r->universal);
}

static void destroy(struct reader *reader)
{
	struct nettrace_reader *r = (struct nettrace_reader *)reader;

	nettrace_framer_deinit(&r->framer);
	nettrace_metadata_deinit(&r->metadata);
	dotnet_trace_destroy(r->trace);
	requests_destroy(r->calls);
	universal_trace_destroy(r->universal);
	nettrace_threads_deinit(&r->threads);
	idmap_deinit(&r->stack_ids);
	free(r->stacks.items);
	buffer_deinit(&r->stack_bytes);
	idmap_deinit(&r->capture_tids);
	free(r->sequences.items);
	free(r);
}

static struct reader *create(struct profile *profile)
{
	struct nettrace_reader *r = NEW(struct nettrace_reader);

	r->reader = (struct reader){ &r->framer.input, advance, finish, destroy, false, publish };
	r->profile = profile;
	r->framer.accepts_v6 = true;
	return &r->reader;
}

static bool recognize(struct bytes head)
{
	return BYTES_START_WITH(head, NETTRACE_MAGIC);
}

const struct read_format nettrace_format = { recognize, create, "nettrace" };
