#include "format/jfr/dump.h"

#include "base/text.h"
#include "runtime/hotspot/java_name.h"

#define LOCKS "java.util.concurrent.locks."
#define MAX_CPU_MS 1e12

void jfr_dump_deinit(struct jfr_dump *dump)
{
	VEC_EACH (waiter, &dump->waiters)
		id_list_deinit(&waiter->frames);
	free(dump->waiters.items);
	*dump = (struct jfr_dump){ 0 };
}

/* What precedes the first @mark in @s; or all of it. */
static struct slice before(struct slice s, const char *mark)
{
	const char *found = memmem(s.text, s.size, mark, strlen(mark));

	return slice_to(s, found ? (size_t)(found - s.text) : s.size);
}

/* The text ends in a zero byte, so no number runs past it. */
static uint64_t number_in(struct slice s)
{
	return s.size ? strtoull(s.text, NULL, 0) : 0;
}

/* "shop.Cart.add(shop@1.0/Cart.java:12)" */
static void add_frame(struct jfr_waiter *waiter, struct profile *profile, struct slice line)
{
	SCOPED(buffer_deinit) struct buffer storage = { 0 };
	struct slice method = before(line, "("), name = slice_after_last(method, '.');

	if (name.size == method.size ||
	    (!waiter->frames.count &&
	     (slice_starts(method, LOCKS) || slice_after(line, ".Unsafe.park(").size)))
		return;
	struct frame_text frame = java_frame(
		&storage, &(struct java_method_name){ slice_to(method, method.size - name.size - 1),
						      name, slice_of("") });

	frame.line = (uint32_t)number_in(slice_after(line, ":"));
	VEC_PUSH(&waiter->frames, profile_add_frame(profile, &frame));
}

/*
 * "<0x69dc06d68> (a java.lang.Object)". A thread that is parked on anything but a lock is idle, and
 * so is one that waits long for a semaphore.
 */
static struct slice find_lock(struct slice block)
{
	struct slice parked = before(slice_after(block, "\t- parking to wait for"), "\n");

	if (slice_after(parked, LOCKS "Reentrant").size ||
	    slice_after(parked, LOCKS "StampedLock").size)
		return parked;
	if (!slice_after(block, "State: BLOCKED").size)
		return slice_of("");
	return before(slice_after(block, "\t- waiting to "), "\n");
}

/* Its first line is: "name" #12 prio=5 cpu=0.14ms tid=0x7f53 nid=0x2819 waiting */
static void take_thread(struct jfr_dump *dump, struct profile *profile, struct slice block)
{
	struct slice header = before(block, "\n"), lock = find_lock(block);
	struct slice name = before(slice_from(header, 1), "\" #");
	struct slice details = slice_from(header, name.size), cpu = slice_after(details, " cpu=");
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	dump->tells_cpu |= cpu.size;
	/* Flight Recorder's own threads wait for the one that makes the dump. */
	if (!lock.size || slice_starts(name, "JFR "))
		return;
	double cpu_ms = cpu.size ? strtod(cpu.text, NULL) : -1;
	struct jfr_waiter waiter = {
		.tid = number_in(slice_after(details, " nid=")),
		.cpu_ns = cpu_ms >= 0 && cpu_ms < MAX_CPU_MS ? (uint64_t)(cpu_ms * NS_PER_MS) :
							       JFR_UNKNOWN_CPU,
		.lock = number_in(slice_after(lock, "<")),
		.has_timeout = slice_after(block, "State: TIMED_WAITING").size,
	};

	slice_print(&text, name);
	waiter.name = profile_string(profile, buffer_text(&text));
	text.size = 0;
	java_class_name(&text, before(before(slice_after(lock, "(a "), ")"), " "));
	waiter.lock_class = profile_frame(
		profile, text.size ? buffer_text(&text) : "[unknown class]", "", FRAME_LABEL);
	while ((block = slice_after(block, "\n\tat ")).size &&
	       waiter.frames.count < STACK_MAX_DEPTH - 1)
		add_frame(&waiter, profile, before(block, "\n"));
	VEC_PUSH(&dump->waiters, waiter);
}

/*
 * The JVM lists the locks of each cycle, and whoever waits for one of those never gets it. But it
 * also lists a cycle that a timeout will break.
 */
static void mark_deadlocked(struct jfr_dump *dump, struct slice text)
{
	static const char *const marks[] = { " (object ", "waiting for ownable synchronizer " };
	SCOPED(idmap_deinit) struct idmap locks = { 0 };
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
		for (struct slice rest = text; (rest = slice_after(rest, marks[i])).size;)
			idmap_intern(&locks, number_in(rest));
	VEC_EACH (waiter, &dump->waiters) {
		waiter->is_deadlocked = !waiter->has_timeout &&
					idmap_find(&locks, waiter->lock) != IDMAP_NONE;
		count += waiter->is_deadlocked;
	}
	VEC_EACH (waiter, &dump->waiters)
		waiter->is_deadlocked &= count > 1;
}

static int by_tid(const void *left, const void *right)
{
	return COMPARE(((const struct jfr_waiter *)left)->tid,
		       ((const struct jfr_waiter *)right)->tid);
}

void jfr_dump_parse(struct jfr_dump *dump, struct profile *profile, const char *text)
{
	struct slice all = slice_of(text), threads = before(all, "\nJNI global ref");

	for (struct slice rest = threads; rest.size; rest = slice_after(rest, "\n\n"))
		if (slice_starts(rest, "\""))
			take_thread(dump, profile, before(rest, "\n\n"));
	mark_deadlocked(dump, slice_from(all, threads.size));
	VEC_SORT(&dump->waiters, by_tid);
}

struct jfr_waiter *jfr_dump_find(const struct jfr_dump *dump, uint64_t tid)
{
	return dump->waiters.count ?
		       bsearch(&(struct jfr_waiter){ tid }, dump->waiters.items,
			       dump->waiters.count, sizeof(struct jfr_waiter), by_tid) :
		       NULL;
}
