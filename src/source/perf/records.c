/* The layouts are those of perf_event_open(2), for the sample type that source.c asks for. */
#include "source/perf/records.h"

#include "base/text.h"

#define DELETED " (deleted)"
#define TRAILER_SIZE 24

struct record_head {
	struct perf_event_header header;
	pid_t pid, tid;
	uint64_t time_ns;
};

void perf_reader_deinit(struct perf_reader *reader)
{
	idmap_deinit(&reader->places);
	free(reader->event_ids.items);
	perf_anchors_deinit(&reader->anchors);
	buffer_deinit(&reader->scratch);
}

static bool is_ours(const struct perf_reader *r, const struct record_head *head)
{
	const struct thread_table *thread_table = &r->sampler->thread_table;

	if (r->only_pid || head->pid <= 0)
		return head->pid == r->only_pid && head->pid > 0;
	/* A birth has the parent's process where the others have the thread. */
	return !r->hears_strangers || thread_table_process(thread_table, head->pid) ||
	       (head->header.type == PERF_RECORD_FORK &&
		thread_table_process(thread_table, head->tid));
}

static bool is_repeat(struct perf_reader *r, const struct perf_ring *ring,
		      const struct record_head *head, uint64_t id)
{
	if (r->forget_ns && head->time_ns > r->forget_ns) {
		idmap_deinit(&r->places);
		r->event_ids.count = r->forget_ns = 0;
	}
	uint64_t *heard = IDMAP_ITEM(&r->places, &r->event_ids,
				     idmap_pair((uint32_t)head->tid, (uint32_t)ring->fd));

	*heard = *heard ?: id;
	return *heard != id;
}

/* Markers part the kernel's addresses from the process's. */
static void read_chain(struct cursor *c, struct capture *capture)
{
	size_t count = (size_t)cursor_u64(c), *depth = NULL;
	const uint64_t *chain = (const uint64_t *)cursor_bytes(c, count * sizeof(*chain));

	for (size_t i = 0; chain && i < count; i++) {
		if (chain[i] == (uint64_t)PERF_CONTEXT_KERNEL) {
			capture->kernel_chain = chain + i + 1;
			depth = &capture->kernel_depth;
		} else if (chain[i] == (uint64_t)PERF_CONTEXT_USER) {
			capture->user_chain = chain + i + 1;
			depth = &capture->user_depth;
		} else if (chain[i] >= (uint64_t)PERF_CONTEXT_MAX) {
			depth = NULL;
		} else if (depth) {
			++*depth;
		}
	}
}

static void read_user_state(struct cursor *c, struct capture *capture)
{
	uint64_t abi = cursor_u64(c);

	for (size_t i = 0; abi && i < REGISTER_COUNT; i++)
		capture->registers.value[cpu_perf_order[i]] = cursor_u64(c);
	size_t room = (size_t)cursor_u64(c);

	capture->stack = cursor_bytes(c, room);
	size_t copied = room ? (size_t)cursor_u64(c) : 0;

	capture->stack_size = MIN(copied, room);
	capture->is_partial = room && copied == room;
	/* A thread that is ending has no memory left, and the kernel then gives no chain. */
	if (abi && (copied || capture->user_depth > 1 || !capture->kernel_depth))
		capture->registers.known = ALL_REGISTERS;
}

static void take_sample(struct perf_reader *r, const struct perf_source *source,
			const struct perf_ring *ring, const struct record_head *head,
			struct cursor *c)
{
	struct thread_table *thread_table = &r->sampler->thread_table;
	struct capture capture = { .time_ns = head->time_ns };

	cursor_u64(c); /* time */
	uint64_t id = cursor_u64(c), weight = source->event ? cursor_u64(c) : 1;

	if (source->may_repeat && is_repeat(r, ring, head, id))
		return;
	read_chain(c, &capture);
	read_user_state(c, &capture);
	if (c->problem)
		return;
	bool has_ended = !capture.registers.known && !thread_table_find(thread_table, head->tid);

	if (has_ended && !thread_table_process(thread_table, head->pid))
		return;
	r->samples += !source->is_switches;
	struct sampled_thread *thread = thread_table_thread(thread_table, head->pid, head->tid);

	if (source->is_switches)
		sampler_will_wait(r->sampler, thread, &capture);
	else
		sampler_ran_for(r->sampler, thread, &capture, weight, 0);
	if (has_ended)
		thread_table_exited(thread_table, head->tid, head->time_ns);
}

/* The string that fills a record up to its trailer. The caller frees it. */
static char *read_name(struct cursor *c)
{
	size_t size = cursor_left(c) - MIN(cursor_left(c), TRAILER_SIZE);
	const char *text = (const char *)c->data + c->pos;

	return mem_strndup(text, strnlen(text, size));
}

static void take_mapping(struct perf_reader *r, const struct record_head *head, struct cursor *c)
{
	struct mapping mapping = { .start = cursor_u64(c), .is_executable = true };

	mapping.end = mapping.start + cursor_u64(c);
	mapping.offset = cursor_u64(c);
	cursor_u64(c); /* device */
	mapping.inode = cursor_u64(c);
	cursor_bytes(c, 16); /* generation, protection, flags */
	SCOPED(mem_drop) char *path = read_name(c);

	mapping.is_deleted = text_ends_with(path, DELETED);
	if (mapping.is_deleted)
		path[strlen(path) - strlen(DELETED)] = '\0';
	mapping.path = path;
	sampled_process_map(
		thread_table_thread(&r->sampler->thread_table, head->pid, head->tid)->process,
		&mapping);
}

static void take_name(struct perf_reader *r, const struct record_head *head, struct cursor *c)
{
	SCOPED(mem_drop) char *name = read_name(c);

	if (head->header.misc & PERF_RECORD_MISC_COMM_EXEC)
		thread_table_executed(&r->sampler->thread_table, head->pid, head->time_ns);
	thread_table_named(&r->sampler->thread_table, head->pid, head->tid, name);
}

/* These have the parent's process where the others have the thread. */
static void take_birth_or_death(struct perf_reader *r, const struct record_head *head,
				struct cursor *c)
{
	pid_t tid = (pid_t)cursor_u32(c), parent_tid = (pid_t)cursor_u32(c);
	struct thread_table *thread_table = &r->sampler->thread_table;
	const struct sampled_thread *parent = thread_table_find(thread_table, parent_tid);

	if (head->header.type == PERF_RECORD_EXIT) {
		r->endings++;
		perf_anchors_remove(&r->anchors, tid);
		thread_table_exited(thread_table, tid, head->time_ns);
		return;
	}
	if (r->sources[SOURCE_CPU].is_inherited && parent && parent->process->target)
		perf_anchors_add(&r->anchors, parent->process->target, parent_tid);
	thread_table_forked(thread_table, head->pid, tid, parent_tid, head->time_ns);
}

static void take_switch(struct perf_reader *r, const struct record_head *head)
{
	struct sampled_thread *thread = thread_table_find(&r->sampler->thread_table, head->tid);
	bool is_out = head->header.misc & PERF_RECORD_MISC_SWITCH_OUT;

	r->switches += is_out;
	if (thread)
		sampler_switched(r->sampler, thread, head->time_ns, is_out);
}

static void take_loss(struct perf_reader *r, struct perf_source *source, uint64_t count)
{
	source->lost += count;
	r->sampler->file.writer.lost += (uint32_t)count;
}

static void take_record(struct perf_reader *r, struct perf_source *source,
			const struct perf_ring *ring, uint64_t time_ns)
{
	struct cursor c = perf_ring_record(ring, &r->scratch);
	struct record_head head = { .time_ns = time_ns };

	head.header.type = cursor_u32(&c);
	head.header.misc = cursor_u16(&c);
	cursor_u16(&c);
	head.pid = (pid_t)cursor_u32(&c);
	head.tid = (pid_t)cursor_u32(&c);
	if (head.header.type == PERF_RECORD_LOST)
		take_loss(r, source, cursor_u64(&c));
	else if (head.header.type == PERF_RECORD_THROTTLE)
		r->throttlings++;
	else if (!is_ours(r, &head))
		return;
	else if (head.header.type == PERF_RECORD_SAMPLE)
		take_sample(r, source, ring, &head, &c);
	else if (head.header.type == PERF_RECORD_SWITCH)
		take_switch(r, &head);
	else if (head.header.type == PERF_RECORD_MMAP2)
		take_mapping(r, &head, &c);
	else if (head.header.type == PERF_RECORD_COMM)
		take_name(r, &head, &c);
	else if (head.header.type == PERF_RECORD_FORK || head.header.type == PERF_RECORD_EXIT)
		take_birth_or_death(r, &head, &c);
}

void perf_reader_drain(struct perf_reader *reader, uint64_t until_ns)
{
	struct perf_source *sources = reader->sources;

	for (size_t i = 0; i < PERF_SOURCES; i++)
		VEC_EACH (ring, &sources[i].rings)
			perf_ring_refresh(ring);
	for (;;) {
		struct perf_source *source = NULL;
		struct perf_ring *earliest = NULL;
		uint64_t earliest_ns = until_ns, time_ns;

		for (size_t i = 0; i < PERF_SOURCES; i++) {
			VEC_EACH (ring, &sources[i].rings) {
				if (!perf_ring_peek(ring, &time_ns) || time_ns > earliest_ns)
					continue;
				source = &sources[i];
				earliest = ring;
				earliest_ns = time_ns;
			}
		}
		if (!earliest)
			return;
		take_record(reader, source, earliest, earliest_ns);
		perf_ring_skip(earliest);
	}
}

static void take_only_loss(struct perf_reader *r, struct perf_source *source,
			   struct perf_ring *ring)
{
	perf_ring_refresh(ring);
	for (uint64_t time_ns; perf_ring_peek(ring, &time_ns); perf_ring_skip(ring)) {
		struct cursor c = perf_ring_record(ring, &r->scratch);

		if (cursor_u32(&c) == PERF_RECORD_LOST)
			take_record(r, source, ring, time_ns);
	}
}

void perf_reader_count_loss(struct perf_reader *reader)
{
	for (size_t i = 0; i < PERF_SOURCES; i++) {
		VEC_EACH (ring, &reader->sources[i].rings) {
			take_only_loss(reader, &reader->sources[i], ring);
			perf_ring_ask_for_loss(ring);
			take_only_loss(reader, &reader->sources[i], ring);
		}
	}
}
