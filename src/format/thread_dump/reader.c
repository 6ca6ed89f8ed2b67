/*
 * reader.c: what HotSpot says to jstack, Thread.print or SIGQUIT, as one wall-clock sample for
 * each thread of each dump. A label on top of a stack tells the thread's state, and what it waits
 * for. Other text, such as the rest of a log, is stepped over.
 */
#include "format/thread_dump/reader.h"

#include "base/text.h"
#include "format/text/lines.h"
#include "format/thread_dump/locks.h"
#include "model/sites.h"
#include "runtime/hotspot/java_name.h"
#include "runtime/known_code.h"
#include "runtime/purposes.h"

#include <inttypes.h>
#include <stdlib.h>

#define DUMP_START "Full thread dump "
#define THREADS_END "JNI global ref"
#define HEADER_KEY " tid=0x"
#define MAX_DUMP_SIZE (256 * MIB)
#define MAX_NAME_SIZE 1024
#define MAX_SNAPSHOTS 64

/* After so much text with no thread in it, a dump has ended. */
#define MAX_GAP_SIZE (8 * MIB)

struct dump_reader {
	struct reader reader;
	struct buffer input;
	struct profile *profile;
	size_t searched, last_header; /* in ->input, which holds one dump */
	uint64_t dumps;

	struct dumped_locks dump;
	struct slice name; /* of its last thread */
	id_list frames; /* its own, leaf first */
	bool is_interrupted; /* by other text, whose frames may be an exception's */
	struct buffer text;
	struct sites sites;
	struct idmap deadlocked; /* threads, which every later dump shows again */
};

static struct slice before_last(struct slice s, char mark)
{
	const char *found = memrchr(s.text, mark, s.size);

	return slice_to(s, found ? (size_t)(found - s.text) : s.size);
}

/* The input ends in a zero byte, so no number runs past it. */
static uint64_t number_after(struct slice s, const char *mark, int base)
{
	struct slice rest = slice_after(s, mark);

	return rest.size ? strtoull(rest.text, NULL, base) : 0;
}

static void push_frames(struct dump_reader *r)
{
	struct dumped_thread *last = r->dump.threads.items + r->dump.threads.count - 1;

	while (r->frames.count)
		last->stack = stacks_push(&r->profile->stacks, last->stack,
					  r->frames.items[--r->frames.count]);
}

/* From here on the frames of the last thread lack their root end. */
static void add_cut(struct dump_reader *r)
{
	VEC_PUSH(&r->frames, profile_frame(r->profile, "[stack cut]", "", FRAME_CUT));
}

/*
 * "name" #12 [10265] daemon prio=5 tid=0x7f53 nid=0x2819 waiting. From JDK 19 the id is in brackets
 * too, and decimal; the carrier of a virtual thread has it only there.
 */
static void begin_thread(struct dump_reader *r, struct slice header)
{
	r->name = before_last(slice_from(header, 1), '"');
	struct slice rest = slice_from(header, r->name.size + 1);
	struct thread thread = { number_after(rest, " nid=", 0) ?: number_after(rest, " [", 10) };

	r->text.size = 0;
	text_from_modified_utf8(&r->text, r->name.text, r->name.size);
	thread.name = profile_string(r->profile, buffer_text(&r->text));
	r->is_interrupted = false;
	VEC_PUSH(&r->dump.threads, (struct dumped_thread){ profile_named_thread(r->profile, thread),
							   .name = r->name });
}

/* shop.Cart.add(shop@1.0/Cart.java:12) */
static void take_frame(struct dump_reader *r, struct slice line)
{
	struct slice method = before_last(line, '('), class = before_last(method, '.');
	struct slice place = before_last(slice_from(line, method.size + 1), ')');
	struct slice file = before_last(place, ':');
	struct frame_text frame = java_frame(
		&r->text,
		&(struct java_method_name){ class, slice_from(method, class.size + 1), { "", 0 } });
	SCOPED(mem_drop) char *path = mem_strndup(file.text, file.size);

	if (file.size < place.size) {
		frame.file = text_basename(path);
		frame.line = (uint32_t)number_after(slice_from(place, file.size), ":", 10);
	}
	if (r->frames.count < STACK_MAX_DEPTH - 2)
		VEC_PUSH(&r->frames, profile_add_frame(r->profile, &frame));
	else if (r->frames.count == STACK_MAX_DEPTH - 2)
		add_cut(r);
}

/*
 * "- locked <0x69dc06d68> (a java.lang.Object)". A thread in wait() has let go of what it locked.
 */
static void take_lock(struct dump_reader *r, struct dumped_thread *thread, struct slice line)
{
	uint64_t address = number_after(line, "<", 16);

	/* With -l, the locks of java.util.concurrent that it owns are listed, each with no verb. */
	if ((slice_starts(line, "locked") || slice_starts(line, "<")) && address &&
	    address != thread->lock) {
		IDMAP_ITEM(&r->dump.addresses, &r->dump.holders, address)->name = r->name;
	} else if (slice_starts(line, "waiting") || slice_starts(line, "parking")) {
		thread->lock = address;
		thread->lock_class = before_last(slice_after(line, "(a "), ')');
	}
}

static void take_detail(struct dump_reader *r, struct slice line)
{
	struct dumped_thread *thread = r->dump.threads.items + r->dump.threads.count - 1;

	if (slice_eat(&line, "java.lang.Thread.State: ")) {
		thread->state = slice_split(&line, ' ');
	} else if (slice_eat(&line, "at ")) {
		if (!r->is_interrupted && slice_last(line) == ')')
			take_frame(r, line);
	} else if (slice_eat(&line, "- ")) {
		take_lock(r, thread, line);
	} else if (slice_starts(line, "Mounted virtual thread") && !thread->stack) {
		push_frames(r); /* the frames that follow run on top of these */
	} else if (memmem(line.text, line.size, "Exception", strlen("Exception")) ||
		   memmem(line.text, line.size, "Error", strlen("Error"))) {
		r->is_interrupted = true;
	}
}

/* A dump that was cut ends within a stack, unless that has come to where threads start. */
static bool lacks_root(const struct dump_reader *r)
{
	if (!r->frames.count)
		return false;
	const char *root = profile_frame_name(r->profile, r->frames.items[r->frames.count - 1]);

	return !text_ends_with(root, ".main") && !text_ends_with(root, "Thread.run");
}

/* Returns whether the text ends between two threads, or later. */
static bool read_threads(struct dump_reader *r, struct slice *text)
{
	const char *header = NULL; /* a name may have several lines */
	bool is_whole = false;

	while (text->size && !slice_starts(*text, THREADS_END)) {
		struct slice line = text_strip(text_take_line(text));

		is_whole = !line.size;
		if (header && line.text - header > MAX_NAME_SIZE)
			header = NULL;
		if (slice_starts(line, "\"") &&
		    (!header || memchr(line.text + 1, '"', line.size - 1)))
			header = line.text;
		if (header && slice_after(line, HEADER_KEY).size) {
			if (r->dump.threads.count)
				push_frames(r);
			begin_thread(r, (struct slice){ header,
							(size_t)(line.text + line.size - header) });
			header = NULL;
		} else if (!header && r->dump.threads.count) {
			take_detail(r, line);
		}
	}
	is_whole |= text->size > 0;
	if (!is_whole && lacks_root(r))
		add_cut(r);
	if (r->dump.threads.count)
		push_frames(r);
	return is_whole;
}

static void read_deadlocks(struct dump_reader *r, struct slice text)
{
	for (uint64_t address = 0; text.size;) {
		struct slice line = text_strip(text_take_line(&text));

		if (slice_eat(&line, "which is held by \"") && address) {
			struct holder *holder =
				IDMAP_ITEM(&r->dump.addresses, &r->dump.holders, address);

			*holder = (struct holder){ holder->name.text ? holder->name :
								       before_last(line, '"'),
						   true };
		}
		address = number_after(line, "(object ", 16) ?:
				  number_after(line, "ownable synchronizer ", 16);
	}
}

static uint32_t label_of(struct dump_reader *r, const struct dumped_thread *thread)
{
	const struct holder *holder =
		IDMAP_LOOKUP(&r->dump.addresses, &r->dump.holders, thread->lock);
	struct buffer *text = &r->text;

	text->size = 0;
	buffer_add_byte(text, '[');
	slice_print(text, thread->state);
	if (thread->lock_class.size) {
		buffer_add_text(text, " on ");
		java_class_name(text, thread->lock_class);
	}
	if (holder) {
		buffer_add_text(text, ", held by ");
		text_from_modified_utf8(text, holder->name.text, holder->name.size);
	}
	buffer_add_text(text, holder && holder->is_deadlocked ? ": deadlock]" : "]");
	return profile_frame(r->profile, buffer_text(text), "", FRAME_LABEL);
}

static void note_deadlock(struct dump_reader *r, const struct dumped_thread *dumped)
{
	const struct holder *holder =
		IDMAP_LOOKUP(&r->dump.addresses, &r->dump.holders, dumped->lock);
	struct profile *profile = r->profile;
	const struct thread *thread = &profile->threads.items[dumped->thread];

	if (!profile->records || !holder || !holder->is_deadlocked ||
	    idmap_find(&r->deadlocked, dumped->thread) != IDMAP_NONE)
		return;
	idmap_add(&r->deadlocked, dumped->thread);
	uint32_t method = sites_find(&r->sites, dumped->stack).method;

	records_add(profile->records,
		    &(struct record){
			    RECORD_DEADLOCK, 0, thread->tid,
			    .name = method == SITE_NONE ? 0 : profile->frames.items[method].name,
			    .detail = thread->name });
}

static void add_samples(struct dump_reader *r)
{
	struct profile *profile = r->profile;
	struct series *series = &profile->series[SAMPLE_WALL];

	VEC_EACH (thread, &r->dump.threads) {
		struct sample sample = { thread->thread, thread->stack, 1,
					 TEXT_GUESSED_INTERVAL_NS };

		if (!sample.stack)
			continue;
		if (thread->state.size && !slice_is(thread->state, "RUNNABLE"))
			sample.stack =
				stacks_push(&profile->stacks, sample.stack, label_of(r, thread));
		note_deadlock(r, thread);
		profile->info.samples++;
		if (series->wanted)
			series_add(series, &sample, 0);
	}
	profile->info.events += r->dump.threads.count;
}

/* What the program called last, as in "Semaphore.acquire". ->frames has the stack. */
static uint32_t name_awaited(struct dump_reader *r)
{
	struct slice called = slice_of("a monitor");

	VEC_EACH (frame, &r->frames) {
		const char *name = profile_frame_name(r->profile, *frame);

		if (known_library(name) != OWNER_PLATFORM) {
			while (called.size && *called.text >= 'a' && slice_after(called, ".").size)
				called = slice_after(called, ".");
			r->text.size = 0;
			slice_print(&r->text, called);
			return profile_string(r->profile, buffer_text(&r->text));
		}
		called = slice_of(name);
	}
	return 0;
}

static void read_virtual_threads(struct dump_reader *r, struct slice text,
				 struct wait_snapshot *snapshot)
{
	struct slice gap = slice_after(text, "\n" THREAD_DUMP_VIRTUAL_GAP);
	struct slice rest = slice_after(text, "\n" THREAD_DUMP_VIRTUAL);

	r->text.size = 0;
	slice_print(&r->text, gap.size ? text_take_line(&gap) : gap);
	snapshot->gaps[WAITS_AWAITS] = profile_string(r->profile, buffer_text(&r->text));
	snapshot->has_virtual_threads = true;
	snapshot->parts = rest.size ? 1U << WAITS_AWAITS : 0;
	for (slice_eat(&rest, "\n"); rest.size;) {
		struct await_group group = { .count = (uint32_t)strtoull(text_take_line(&rest).text,
									 NULL, 10) };

		while (slice_eat(&rest, "\tat "))
			take_frame(r, text_take_line(&rest));
		group.awaited = name_awaited(r);
		while (r->frames.count)
			group.stack = stacks_push(&r->profile->stacks, group.stack,
						  r->frames.items[--r->frames.count]);
		if (group.count && group.stack)
			VEC_PUSH(&snapshot->awaiting, group);
	}
}

static void add_snapshot(struct dump_reader *r, struct slice rest)
{
	struct profile *profile = r->profile;
	struct wait_snapshot snapshot = { 0 };

	read_virtual_threads(r, rest, &snapshot);
	dumped_locks_snapshot(&r->dump, profile, &snapshot);
	lock_holdings_add_snapshot(&profile->holdings, &snapshot);
	if (profile->waits.count == MAX_SNAPSHOTS)
		wait_snapshot_deinit(&profile->waits.items[--profile->waits.count]);
	VEC_PUSH(&profile->waits, snapshot);
}

/* The first @size bytes of ->input hold one dump, or none. */
static struct error *take_dump(struct dump_reader *r, size_t size)
{
	struct profile *profile = r->profile;
	struct slice text = { buffer_text(&r->input), size };

	r->dump.threads.count = r->dump.holders.count = 0;
	idmap_deinit(&r->dump.addresses);
	bool is_whole = read_threads(r, &text);

	r->dumps += r->dump.threads.count > 0;
	if (r->dump.threads.count && !is_whole && !profile->info.damage)
		profile->info.damage = mem_printf("thread dump %" PRIu64 " is cut short", r->dumps);
	if (text.size && profile->records)
		profile->records->lists[RECORD_DEADLOCK].coverage = COVERAGE_RECORDED;
	read_deadlocks(r, text);
	add_samples(r);
	if (r->dump.threads.count && is_whole)
		add_snapshot(r, text);
	buffer_shift(&r->input, size);
	r->searched = r->last_header = 0;
	if (profile->threads.count > TEXT_MAX_THREADS)
		return error_create(ERROR_BAD_INPUT,
				    "it has more than the limit of a million threads");
	return profile_check_stack_nodes(profile, stacks_count(&profile->stacks));
}

static struct error *advance(struct reader *reader)
{
	struct dump_reader *r = (struct dump_reader *)reader;

	for (;;) {
		/* A mark may have come in two pieces. One at the very start is this dump's own. */
		size_t from = MAX(r->searched, strlen(DUMP_START)) - strlen(DUMP_START) + 1;
		struct slice fresh =
			slice_from((struct slice){ r->input.data, r->input.size }, from);
		const char *next = memmem(fresh.text, fresh.size, DUMP_START, strlen(DUMP_START));

		if (next) {
			TRY(take_dump(r, (size_t)(next - r->input.data)));
			continue;
		}
		if (slice_after(fresh, HEADER_KEY).size)
			r->last_header = r->input.size;
		break;
	}
	r->searched = r->input.size;
	if (r->input.size - r->last_header > MAX_GAP_SIZE)
		return take_dump(r, r->input.size - KIB);
	if (r->input.size > MAX_DUMP_SIZE)
		return error_create(ERROR_BAD_INPUT,
				    "a thread dump is larger than the limit of 256 MiB");
	return NULL;
}

static struct error *finish(struct reader *reader, const char *cause)
{
	struct dump_reader *r = (struct dump_reader *)reader;
	struct profile *profile = r->profile;

	if (profile->events)
		return error_create(ERROR_BAD_INPUT, "a thread dump holds no events");
	TRY(take_dump(r, r->input.size));
	if (!r->dumps)
		return error_create(ERROR_BAD_INPUT, "this is no thread dump: it lists no threads");
	if (cause)
		trace_info_set(&profile->info.damage, cause);
	profile->info.format = "thread-dump";
	profile->info.lacks_times = true;
	profile->info.is_read_past_damage = true;
	profile->series[SAMPLE_WALL].estimate = "that takes each thread of each dump for 1 ms";
	profile->series[SAMPLE_CPU].why_empty = "a thread dump does not tell which threads ran";
	trace_info_set(&profile->info.engine, "jcmd");
	trace_info_set(&profile->info.no_samples_reason, "no thread has a Java frame");
	return NULL;
}

static void destroy(struct reader *reader)
{
	struct dump_reader *r = (struct dump_reader *)reader;

	buffer_deinit(&r->input);
	free(r->dump.threads.items);
	id_list_deinit(&r->frames);
	idmap_deinit(&r->dump.addresses);
	free(r->dump.holders.items);
	buffer_deinit(&r->text);
	sites_deinit(&r->sites);
	idmap_deinit(&r->deadlocked);
	free(r);
}

static struct reader *create(struct profile *profile)
{
	struct dump_reader *r = NEW(struct dump_reader);

	r->reader = (struct reader){ &r->input, advance, finish, destroy };
	r->profile = profile;
	r->sites = (struct sites){ profile, runtime_purpose_of };
	return &r->reader;
}

static uint32_t copy_string(struct profile *to, const struct profile *from, uint32_t id)
{
	return profile_string(to, strtab_get(&from->strings, id));
}

static uint32_t copy_stack(struct profile *to, const struct profile *from, uint32_t stack)
{
	SCOPED(id_list_deinit) id_list frames = { 0 };

	stacks_unfold(&from->stacks, stack, &frames);
	for (stack = STACK_EMPTY; frames.count;) {
		uint32_t id = frames.items[--frames.count];
		const struct frame *frame = &from->frames.items[id];
		struct frame_text text = { frame->kind, profile_frame_name(from, id),
					   .file = strtab_get(&from->strings, frame->file),
					   .line = frame->line };

		stack = stacks_push(&to->stacks, stack, profile_add_frame(to, &text));
	}
	return stack;
}

/* The dump is read apart, so that @profile gains no threads, and only the frames that matter. */
void thread_dump_add_holdings(struct profile *profile, const char *text)
{
	SCOPED(profile_drop) struct profile *own = profile_create();
	struct dump_reader *r = (struct dump_reader *)create(own);

	buffer_add_text(&r->input, text);
	error_ignore(take_dump(r, r->input.size));
	destroy(&r->reader);
	VEC_EACH (holding, &own->holdings.list) {
		holding->waiter_stack = copy_stack(profile, own, holding->waiter_stack);
		holding->owner_stack = copy_stack(profile, own, holding->owner_stack);
		holding->lock_name = copy_string(profile, own, holding->lock_name);
		holding->owner_name = copy_string(profile, own, holding->owner_name);
		/* Flight Recorder's own threads wait for the one that makes the dump. */
		if (!text_starts_with(strtab_get(&profile->strings, holding->owner_name), "JFR ") &&
		    strcmp(strtab_get(&profile->strings, holding->owner_name), "Attach Listener") !=
			    0)
			lock_holdings_add(&profile->holdings, *holding);
	}
}

/* The first line of a dump; or of a thread, where one was cut out of it. */
static bool recognize(struct bytes head)
{
	for (struct slice rest = text_of(head); rest.size;) {
		struct slice line = text_strip(text_take_line(&rest));

		if (slice_starts(line, DUMP_START) ||
		    (slice_starts(line, "\"") &&
		     slice_after(slice_after(line, HEADER_KEY), " nid=").size))
			return true;
	}
	return false;
}

const struct read_format thread_dump_format = { recognize, create };
