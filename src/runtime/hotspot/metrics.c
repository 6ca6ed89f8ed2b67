#include "runtime/hotspot/metrics.h"

#include "base/fd.h"
#include "base/wait.h"
#include "protocol/jvm/counters.h"
#include "runtime/hotspot/allocated.h"

#define COLLECTORS 3
#define HEAP_WORD 8

struct hotspot_metrics {
	struct metric_reader base;
	int fd; /* of hsperfdata; -1 if the JVM shares no file, and ->jvm has the counters */
	struct buffer counters;
	bool has_jvm, is_thorough;
	struct jvm jvm;
	struct java_allocated threads;

	/* As of the last reading. */
	double eden, collections, ended_threads, allocated;
	double pause_entry, pause_seen_ns; /* of a pause that was under way */
};

PRINTF_LIKE(2, 3) static double counter(const struct hotspot_metrics *m, const char *format, ...)
{
	SCOPED(mem_drop) char *name = MEM_PRINTF_ARGUMENTS(format);
	struct cursor value = jvm_counter(&m->counters, name);

	return cursor_left(&value) >= 8 ? (double)(int64_t)cursor_u64(&value) : NAN;
}

static double or_zero(double value)
{
	return isnan(value) ? 0 : value;
}

static double space(const struct hotspot_metrics *m, int generation, int index, const char *what)
{
	return counter(m, "sun.gc.generation.%d.space.%d.%s", generation, index, what);
}

/* Older G1 adds a word to each capacity, so that none is zero. */
static double unpadded(double capacity)
{
	return floor(capacity / KIB) * KIB;
}

static void read_heap(const struct hotspot_metrics *m, double *totals)
{
	totals[METRIC_HEAP_YOUNG] = space(m, 0, 0, "used");
	totals[METRIC_HEAP_MIDDLE] = space(m, 0, 1, "used") + space(m, 0, 2, "used");
	totals[METRIC_HEAP_OLD] = space(m, 1, 0, "used");
	totals[METRIC_HEAP] = or_zero(totals[METRIC_HEAP_YOUNG]) +
			      or_zero(totals[METRIC_HEAP_MIDDLE]) + totals[METRIC_HEAP_OLD];
	if (isnan(totals[METRIC_HEAP_YOUNG])) /* it has no generations */
		totals[METRIC_HEAP_OLD] = NAN;
	totals[METRIC_HEAP_COMMITTED] =
		unpadded(or_zero(counter(m, "sun.gc.generation.0.capacity")) +
			 counter(m, "sun.gc.generation.1.capacity"));
	/* With G1 and ZGC either generation may grow to the whole heap. They have no first
	 * survivor. */
	bool is_divided = unpadded(space(m, 0, 1, "maxCapacity")) > 0;

	totals[METRIC_HEAP_LIMIT] =
		unpadded(counter(m, "sun.gc.generation.1.maxCapacity") +
			 (is_divided ? counter(m, "sun.gc.generation.0.maxCapacity") : 0));
	totals[METRIC_METASPACE] = counter(m, "sun.gc.metaspace.used");
}

/*
 * A pause is added to the counters when it ends. Until then, the time for which we saw it counts.
 */
static double pause_under_way_ns(struct hotspot_metrics *m)
{
	double entry = 0, now_ns = (double)wait_now_ns();

	for (int i = 0; i < COLLECTORS; i++) {
		double began = counter(m, "sun.gc.collector.%d.lastEntryTime", i);

		if (began > counter(m, "sun.gc.collector.%d.lastExitTime", i))
			entry = fmax(entry, began);
	}
	if (!entry || entry != m->pause_entry)
		m->pause_seen_ns = now_ns;
	m->pause_entry = entry;
	return now_ns - m->pause_seen_ns;
}

static void read_collections(struct hotspot_metrics *m, double ns_per_tick, double *totals)
{
	struct cursor name = jvm_counter(&m->counters, "sun.gc.collector.1.name");
	double ticks = NAN;

	/* Shenandoah's times include its concurrent work. */
	if (cursor_eat(&name, "Shenandoah", strlen("Shenandoah")))
		return;
	for (int i = 0; i < COLLECTORS; i++) {
		double own = counter(m, "sun.gc.collector.%d.time", i);

		ticks = isnan(own) ? ticks : or_zero(ticks) + own;
	}
	totals[METRIC_GC_PAUSE] = ticks * ns_per_tick + pause_under_way_ns(m);
	/* ZGC, which has no survivor spaces, counts each of a collection's pauses. */
	if (isnan(totals[METRIC_HEAP_MIDDLE]))
		return;
	totals[METRIC_GC_YOUNG] = counter(m, "sun.gc.collector.0.invocations");
	totals[METRIC_GC_OLD] = counter(m, "sun.gc.collector.1.invocations");
}

/* An estimate: each collection is taken to have found as much in eden as the last one did. */
static double growth_of_eden(struct hotspot_metrics *m, const double *totals)
{
	double collections = totals[METRIC_GC_YOUNG] + totals[METRIC_GC_OLD];
	double count = collections - m->collections, before = m->eden;
	double emptied = counter(m, "sun.gc.tlab.alloc") * HEAP_WORD;

	m->collections = collections;
	m->eden = totals[METRIC_HEAP_YOUNG];
	if (isnan(count) || (count && !(emptied > 0)))
		return NAN;
	return fmax(m->eden - before + (count ? fmax(count * emptied, before) : 0), 0);
}

/*
 * The threads' own counts are exact, but take a read of each, and go with a thread that ends. The
 * estimate needs a count of collections.
 */
static void read_allocated(struct hotspot_metrics *m, double *totals)
{
	double ended = counter(m, "java.threads.started") - counter(m, "java.threads.live");
	double estimate = growth_of_eden(m, totals);
	bool asks_threads = m->has_jvm && (m->is_thorough || isnan(totals[METRIC_GC_YOUNG]));
	double growth = asks_threads ? java_allocated_growth(&m->threads, &m->jvm) : NAN;

	if (isnan(growth) || ended > m->ended_threads)
		growth = fmax(growth, estimate);
	m->ended_threads = ended;
	if (isnan(growth))
		return;
	m->allocated += growth;
	totals[METRIC_ALLOC] = m->allocated;
}

static void load_counters(struct hotspot_metrics *m)
{
	struct jvm_memory *memory = &m->jvm.memory;

	m->counters.size = 0;
	if (m->has_jvm)
		jvm_refresh(&m->jvm);
	if (m->fd >= 0) {
		lseek(m->fd, 0, SEEK_SET);
		fd_read_all(m->fd, JVM_COUNTERS_MAX_SIZE, &m->counters);
		return;
	}
	uint64_t start = jvm_word(memory, vmstructs_find(&m->jvm.tables, "PerfMemory::_start"));
	uint64_t end = jvm_word(memory, vmstructs_find(&m->jvm.tables, "PerfMemory::_top"));

	if (end - start <= JVM_COUNTERS_MAX_SIZE &&
	    process_read(memory->process, start, buffer_reserve(&m->counters, end - start),
			 end - start))
		m->counters.size = end - start;
	buffer_text(&m->counters);
}

static void read_metrics(struct metric_reader *reader, double *totals)
{
	struct hotspot_metrics *m = (struct hotspot_metrics *)reader;

	load_counters(m);
	double ns_per_tick = (double)NS_PER_S / counter(m, "sun.os.hrt.frequency");

	read_heap(m, totals);
	read_collections(m, ns_per_tick, totals);
	read_allocated(m, totals);
	totals[METRIC_CONTENTIONS] = counter(m, "sun.rt._sync_ContendedLockAttempts");
	totals[METRIC_JIT_METHODS] = counter(m, "sun.ci.totalCompiles");
	totals[METRIC_JIT_TIME] = counter(m, "java.ci.totalTime") * ns_per_tick;
	totals[METRIC_CLASSES] = counter(m, "java.cls.loadedClasses") +
				 counter(m, "java.cls.sharedLoadedClasses") -
				 counter(m, "java.cls.unloadedClasses") -
				 counter(m, "java.cls.sharedUnloadedClasses");
}

static void close_reader(struct metric_reader *reader)
{
	struct hotspot_metrics *m = (struct hotspot_metrics *)reader;

	fd_close(&m->fd);
	buffer_deinit(&m->counters);
	java_allocated_deinit(&m->threads);
	jvm_deinit(&m->jvm);
	free(m);
}

struct metric_reader *hotspot_metrics_open(const struct metric_input *input)
{
	struct hotspot_metrics *m = NEW(struct hotspot_metrics);
	enum jvm_state state = JVM_UNREADABLE;
	SCOPED(mem_drop) char *problem = NULL;

	m->base = (struct metric_reader){ read_metrics, NULL, close_reader };
	m->fd = jvm_counters_open(input->target, input->mappings);
	if (input->image && (input->is_thorough || m->fd < 0))
		state = jvm_open_image(&m->jvm, input->image, &problem);
	m->has_jvm = state == JVM_READY;
	m->is_thorough = input->is_thorough;
	if (state == JVM_STARTING || (!m->has_jvm && m->fd < 0)) {
		close_reader(&m->base);
		return NULL;
	}
	/* So that the first reading has a total to go on from. */
	double totals[METRICS];

	metric_values_clear(totals);
	read_metrics(&m->base, totals);
	return &m->base;
}
