#include "source/jfr/budget.h"

#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wait.h"
#include "protocol/jvm/attach.h"
#include "protocol/jvm/attach_check.h"
#include "protocol/jvm/counters.h"
#include "protocol/jvm/flags.h"
#include "protocol/jvm/sizes.h"
#include "target/access.h"
#include "target/cost.h"
#include "target/threads.h"

#include <errno.h>

#define NAME "Flight Recorder"
#define DISK_MIB 16
#define MEMORY_PER_THREAD (32 * KIB) /* two buffers, and room for a stack trace */
#define HEAP_LOOKS 5
#define HEAP_LOOK_NS (100 * NS_PER_MS)
#define SMALL_QUOTA_MILLI 500 /* a first start takes about a second of CPU time */
#define QUOTA_LOOK_NS (500 * NS_PER_MS)

struct needs {
	struct cost cost;
	uint64_t heap, metaspace;
};

/*
 * The first start loads, instruments and compiles classes. On JDK 8 to 25 with an idle application,
 * its peaks were 29 to 48 MiB of memory, 2 MiB of heap, 3 to 6 MiB of metaspace, 3 to 9 descriptors
 * and 3 or 4 threads. A later start took up to 2 MiB, 10 MiB of buffers and 3 descriptors.
 */
static const struct needs first_start = { { .memory = 60 * MIB, .descriptors = 12, .threads = 6 },
					  .heap = 8 * MIB,
					  .metaspace = 10 * MIB };
static const struct needs later_start = { { .memory = 20 * MIB, .descriptors = 4, .threads = 2 },
					  .heap = 2 * MIB,
					  .metaspace = MIB };

struct inquiry {
	const struct target *target;
	uint64_t timeout_ns;
	struct buffer reply;
	bool listens, has_run;
};

static void inquiry_deinit(struct inquiry *q)
{
	buffer_deinit(&q->reply);
}

static void note_thread(void *context, const struct target *target, pid_t tid)
{
	struct inquiry *q = context;

	q->has_run = q->has_run || (thread_read_file(target, tid, "comm", &q->reply) &&
				    text_starts_with(q->reply.data, "JFR Recorder Th"));
}

/* The answer, or "". A JVM that has failed to answer in time is not asked again. */
static const char *ask(struct inquiry *q, const char *command)
{
	if (!q->listens)
		return "";
	struct error *err = jvm_command(q->target, q->timeout_ns, &q->reply, "%s", command);

	q->listens = !err || err->kind == ERROR_REFUSED;
	return error_ignore(err) ? "" : q->reply.data;
}

/* The empty survivor space is of no use either. */
static uint64_t heap_taken(const char *info)
{
	return jvm_heap_used(info) + jvm_size_after(info, " to   space ");
}

struct area {
	const char *cause, *name, *option;
};

static const struct area heap_area = { "low-heap", "heap", "-Xmx" };
static const struct area metaspace_area = { "low-metaspace", "metaspace", "-XX:MaxMetaspaceSize" };

/* A @limit of 0 is none. */
static bool diagnose_area(struct diagnosis *d, const struct area *area, uint64_t needed,
			  uint64_t taken, uint64_t limit)
{
	uint64_t room = limit - MIN(taken, limit);

	if (!limit || room >= needed)
		return false;
	diagnosis_blame(d, area->cause, NAME " needs %s of the JVM's %s, which has %s left of %s",
			units_size(needed).text, area->name, units_size(room).text,
			units_size(limit).text);
	return diagnosis_suggest(d, "restart the application with a larger %s", area->option);
}

/* What looks full may be garbage that is about to be collected. */
static bool diagnose_heap(struct diagnosis *d, struct inquiry *q, uint64_t needed, uint64_t limit)
{
	uint64_t taken = 0;

	for (int i = 0; i < HEAP_LOOKS; i++) {
		taken = heap_taken(ask(q, "GC.heap_info"));
		if (taken + needed <= limit)
			return false;
		wait_for(-1, 0, wait_now_ns() + HEAP_LOOK_NS);
	}
	return diagnose_area(d, &heap_area, needed, taken, limit);
}

static bool diagnose_metaspace(struct diagnosis *d, struct inquiry *q, uint64_t needed,
			       uint64_t limit)
{
	/* JDK 8 has only the first command, and JDK 25 tells of it only in the second. */
	const char *line = strstr(ask(q, "GC.heap_info"), "Metaspace") ?:
									 ask(q, "VM.metaspace basic");

	return diagnose_area(d, &metaspace_area, needed, jvm_size_after(line, "committed "), limit);
}

static uint64_t read_counter(const struct buffer *counters, const char *name)
{
	struct cursor value = jvm_counter(counters, name);

	return cursor_u64(&value);
}

/* For a JVM that cannot be asked yet. Its counters are as of its last collection. */
static bool diagnose_by_counters(struct diagnosis *d, const struct target *target,
				 const struct needs *needs)
{
	SCOPED(mappings_deinit) struct mappings mappings;
	SCOPED(buffer_deinit) struct buffer counters = { 0 };
	SCOPED(mem_drop) char *metaspace = jvm_option_value(target, "-XX:MaxMetaspaceSize=");

	if (mappings_read(&mappings, target))
		jvm_counters_read(target, &mappings, &counters);
	uint64_t young = read_counter(&counters, "sun.gc.generation.0.maxCapacity");
	uint64_t old = read_counter(&counters, "sun.gc.generation.1.maxCapacity");
	uint64_t used = read_counter(&counters, "sun.gc.generation.0.space.0.used") +
			read_counter(&counters, "sun.gc.generation.1.space.0.used");
	uint64_t survivor = read_counter(&counters, "sun.gc.generation.0.space.2.maxCapacity");
	/* With G1 and ZGC, any part may grow to the whole heap. */
	uint64_t heap = survivor && survivor < young / 2 ? young - survivor + old : old;

	return diagnose_area(d, &heap_area, needs->heap, used, heap) ||
	       diagnose_area(d, &metaspace_area, needs->metaspace,
			     read_counter(&counters, "sun.gc.metaspace.capacity"),
			     jvm_size_after(metaspace ?: "", ""));
}

/* These commands run no Java code. */
static bool diagnose_java_memory(struct diagnosis *d, struct inquiry *q, const struct needs *needs)
{
	if (!q->listens)
		return diagnose_by_counters(d, q->target, needs);
	const char *flags = ask(q, "VM.flags");
	uint64_t heap = jvm_size_after(flags, "-XX:MaxHeapSize=");
	uint64_t metaspace = jvm_size_after(flags, "-XX:MaxMetaspaceSize=");

	return (heap && diagnose_heap(d, q, needs->heap, heap)) ||
	       (metaspace && diagnose_metaspace(d, q, needs->metaspace, metaspace));
}

/* The rest of the line @text, without the escapes of java.util.Properties. */
static char *unescape(const char *text)
{
	SCOPED(buffer_deinit) struct buffer units = { 0 };
	struct buffer out = { 0 };

	while (*text && *text != '\n') {
		bool is_escaped = text[0] == '\\' && text[1];
		bool is_code = is_escaped && text[1] == 'u' && strnlen(text, 6) == 6;
		SCOPED(mem_drop) char *digits = is_code ? mem_strndup(text + 2, 4) : NULL;

		buffer_add_le(&units,
			      digits ? strtoul(digits, NULL, 16) : (uint8_t)text[is_escaped], 2);
		text += is_code ? 6 : 1 + is_escaped;
	}
	text_from_utf16(&out, (struct utf16){ (const uint8_t *)units.data, units.size / 2 });
	return buffer_take(&out);
}

static char *repository_path(struct inquiry *q)
{
	const char *path = text_find_key(ask(q, "JFR.configure"), "Repository path:");

	if (path && *path == '/')
		return mem_strndup(path, strcspn(path, "\n"));
	path = text_find_key(ask(q, "VM.system_properties"), "java.io.tmpdir=");
	if (path)
		return unescape(path);
	char *configured = jvm_option_value(q->target, "repository=");

	if (configured)
		configured[strcspn(configured, ",")] = '\0';
	return configured						?:
		       jvm_option_value(q->target, "-Djava.io.tmpdir=") ?:
									  mem_strdup(JVM_TMPDIR);
}

/* Cut @path down to what exists of it, since the JVM makes the rest. */
static char *existing_part(const struct target *target, char *path)
{
	for (;;) {
		SCOPED(fd_close) int fd = target_open_path(target, path);
		char *slash = strrchr(path, '/');

		if (fd >= 0 || errno != ENOENT || !strcmp(path, "/") || !strcmp(path, "."))
			return path;
		if (slash)
			slash[slash == path] = '\0';
		else
			mem_replace(&path, mem_strdup("."));
	}
}

static bool diagnose_folder(struct diagnosis *d, const struct target *target, struct cost cost,
			    const char *folder)
{
	cost.disk = DISK_MIB * MIB;
	cost.folder = folder;
	if (!diagnose_cost(d, target, NAME, &cost))
		return diagnose_tmpdir(d, target, folder);
	if (!strcmp(d->cause, "low-disk"))
		mem_replace(&d->fix, mem_printf("make room there: it needs %d MiB, and shuts the "
						"JVM down if it cannot write",
						DISK_MIB));
	return true;
}

bool jfr_diagnose_cost(struct diagnosis *d, const struct target *target, uint64_t timeout_ns,
		       char **folder_out)
{
	SCOPED(fd_close) int fd = jvm_connect(target);
	SCOPED(inquiry_deinit)
	struct inquiry q = { target, timeout_ns, .listens = fd >= 0 || errno == EAGAIN };

	fd_close(&fd);
	threads_each(target, note_thread, &q);
	const struct needs *needs = q.has_run ? &later_start : &first_start;
	struct cost cost = needs->cost;

	cost.memory += jvm_thread_count(target) * MEMORY_PER_THREAD;
	/*
	 * Asking for the folder already loads classes, and one that fails to load never will. If
	 * that is too much, its options tell the folder, which is a part of the figures.
	 */
	SCOPED(diagnosis_deinit) struct diagnosis shortage = { 0 };

	q.listens &= !diagnose_cost(&shortage, target, NAME, &cost);
	if (!shortage.cause && diagnose_java_memory(d, &q, needs))
		return true;
	uint64_t room = cost_memory_room(target);
	SCOPED(mem_drop) char *folder = existing_part(target, repository_path(&q));

	/* What asking has taken is a part of the cost. */
	cost.memory -= MIN(room - MIN(cost_memory_room(target), room), cost.memory / 4);
	if (diagnose_folder(d, target, cost, folder) ||
	    diagnose_folder(d, target, (struct cost){ 0 }, JVM_TMPDIR))
		return true;
	/* It has room again, but has not been asked. */
	if (shortage.cause) {
		diagnosis_deinit(d);
		*d = shortage;
		shortage = (struct diagnosis){ 0 };
		return true;
	}
	if (folder_out)
		*folder_out = MOVE(folder);
	return false;
}

bool jfr_start_would_starve(const struct target *target)
{
	SCOPED(inquiry_deinit) struct inquiry q = { target };
	struct resource_limits before = cgroup_state_of(target).limits;

	if (!before.cpu_quota_milli || before.cpu_quota_milli >= SMALL_QUOTA_MILLI)
		return false;
	threads_each(target, note_thread, &q);
	if (q.has_run)
		return false;
	wait_for(-1, 0, wait_now_ns() + QUOTA_LOOK_NS);
	struct resource_limits after = cgroup_state_of(target).limits;

	return 2 * (after.throttled_periods - before.throttled_periods) >
	       after.periods - before.periods;
}
