/*
 * thread_dump.c: what HotSpot's Thread.print says, as one wall-clock sample for each thread. A
 * label on top of a stack tells the thread's state, and what it waits for.
 */
#include "base/text.h"
#include "read/text/lines.h"
#include "runtime/hotspot/java_name.h"

#include <stdlib.h>

#define THREADS_END "JNI global ref"
#define ID_KEY " nid="

struct dumped_thread {
	uint32_t thread, stack;
	struct slice state;
	uint64_t lock; /* the address of the object that it waits for; or 0 */
	struct slice lock_class;
};

struct holder {
	struct slice name;
	bool is_deadlocked;
};

struct dump_reader {
	struct reader reader;
	struct buffer input;
	struct profile *profile;

	VEC(struct dumped_thread) threads;
	struct slice name; /* of the last of them */
	id_list frames; /* its own, leaf first */
	struct idmap locks;
	VEC(struct holder) holders;
	struct buffer text;
};

static struct slice after(struct slice s, const char *mark)
{
	const char *found = memmem(s.text, s.size, mark, strlen(mark));

	return slice_from(s, found ? (size_t)(found - s.text) + strlen(mark) : s.size);
}

static struct slice before_last(struct slice s, char mark)
{
	const char *found = memrchr(s.text, mark, s.size);

	return slice_to(s, found ? (size_t)(found - s.text) : s.size);
}

/* The input ends in a zero byte, so no number runs past it. */
static uint64_t number_after(struct slice s, const char *mark, int base)
{
	struct slice rest = after(s, mark);

	return rest.size ? strtoull(rest.text, NULL, base) : 0;
}

static void end_thread(struct dump_reader *r)
{
	struct dumped_thread *last = r->threads.items + r->threads.count - 1;

	while (r->frames.count)
		last->stack = stacks_push(&r->profile->stacks, last->stack,
					  r->frames.items[--r->frames.count]);
}

/* "name" #12 daemon prio=5 tid=0x7f53 nid=0x2819 waiting; from JDK 19 the last id is decimal. */
static void begin_thread(struct dump_reader *r, struct slice header)
{
	r->name = before_last(slice_from(header, 1), '"');
	uint64_t tid = number_after(slice_from(header, r->name.size + 1), ID_KEY, 0);
	uint32_t thread = profile_thread(r->profile, tid);
	SCOPED(buffer_deinit) struct buffer name = { 0 };

	text_from_modified_utf8(&name, r->name.text, r->name.size);
	r->profile->threads.items[thread].name = profile_string(r->profile, buffer_text(&name));
	VEC_PUSH(&r->threads, (struct dumped_thread){ thread });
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
	if (r->frames.count < STACK_MAX_DEPTH - 1)
		VEC_PUSH(&r->frames, profile_add_frame(r->profile, &frame));
}

/* "- locked <0x69dc06d68> (a java.lang.Object)". A thread in wait() has let go of what it locked.
 */
static void take_lock(struct dump_reader *r, struct dumped_thread *thread, struct slice line)
{
	uint64_t address = number_after(line, "<", 16);

	if (slice_starts(line, "locked") && address && address != thread->lock) {
		IDMAP_ITEM(&r->locks, &r->holders, address)->name = r->name;
	} else if (slice_starts(line, "waiting") || slice_starts(line, "parking")) {
		thread->lock = address;
		thread->lock_class = before_last(after(line, "(a "), ')');
	}
}

static void take_detail(struct dump_reader *r, struct slice line)
{
	struct dumped_thread *thread = r->threads.items + r->threads.count - 1;

	if (slice_eat(&line, "java.lang.Thread.State: "))
		thread->state = slice_split(&line, ' ');
	else if (slice_eat(&line, "at "))
		take_frame(r, line);
	else if (slice_eat(&line, "- "))
		take_lock(r, thread, line);
}

static void read_threads(struct dump_reader *r, struct slice *text)
{
	const char *header = NULL; /* a name may have several lines */

	while (text->size && (header || !slice_starts(*text, THREADS_END))) {
		struct slice line = text_take_line(text);

		header = header ?: slice_starts(line, "\"") ? line.text : NULL;
		if (header && after(line, ID_KEY).size) {
			if (r->threads.count)
				end_thread(r);
			begin_thread(r, (struct slice){ header,
							(size_t)(line.text + line.size - header) });
			header = NULL;
		} else if (!header && r->threads.count) {
			take_detail(r, text_strip(line));
		}
	}
	if (r->threads.count)
		end_thread(r);
}

static void read_deadlocks(struct dump_reader *r, struct slice text)
{
	for (uint64_t address = 0; text.size;) {
		struct slice line = text_strip(text_take_line(&text));

		if (slice_eat(&line, "which is held by \"") && address)
			*IDMAP_ITEM(&r->locks, &r->holders, address) =
				(struct holder){ before_last(line, '"'), true };
		address = number_after(line, "(object ", 16) ?:
				  number_after(line, "ownable synchronizer ", 16);
	}
}

static uint32_t label_of(struct dump_reader *r, const struct dumped_thread *thread)
{
	const struct holder *holder = IDMAP_LOOKUP(&r->locks, &r->holders, thread->lock);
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

static struct error *finish(struct reader *reader, const char *cause)
{
	struct dump_reader *r = (struct dump_reader *)reader;
	struct profile *profile = r->profile;
	struct slice text = slice_of(buffer_text(&r->input));

	read_threads(r, &text);
	if (!r->threads.count)
		return error_create(ERROR_BAD_INPUT, "the JVM's answer is no thread dump");
	if (cause || !text.size)
		trace_info_set(&profile->info.damage, cause ?: "the thread dump is cut short");
	read_deadlocks(r, text);
	VEC_EACH (thread, &r->threads) {
		uint32_t stack = thread->stack;

		if (stack && thread->state.size && !slice_is(thread->state, "RUNNABLE"))
			stack = stacks_push(&profile->stacks, stack, label_of(r, thread));
		if (stack)
			series_add(&profile->series[SAMPLE_WALL],
				   &(struct sample){ thread->thread, stack, 1,
						     TEXT_GUESSED_INTERVAL_NS },
				   0);
	}
	trace_info_set(&profile->info.engine, "jcmd");
	profile->info.samples = profile->info.events = r->threads.count;
	return NULL;
}

static struct error *advance(struct reader *reader)
{
	(void)reader;
	return NULL;
}

static void destroy(struct reader *reader)
{
	struct dump_reader *r = (struct dump_reader *)reader;

	buffer_deinit(&r->input);
	free(r->threads.items);
	id_list_deinit(&r->frames);
	idmap_deinit(&r->locks);
	free(r->holders.items);
	buffer_deinit(&r->text);
	free(r);
}

static struct reader *create(struct profile *profile)
{
	struct dump_reader *r = NEW(struct dump_reader);

	r->reader = (struct reader){ &r->input, advance, finish, destroy };
	r->profile = profile;
	return &r->reader;
}

const struct read_format thread_dump_format = { .create = create };
