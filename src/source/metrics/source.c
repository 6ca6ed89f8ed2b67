#include "source/metrics/source.h"

#include "base/fd.h"
#include "base/text.h"
#include "base/wait.h"
#include "source/metrics/queue_time.h"
#include "source/metrics/runtime_totals.h"
#include "target/descriptors.h"
#include "target/threads.h"

#include <sched.h>
#include <time.h>

#define STAT_MAJOR_FAULTS 12
#define MAX_PROCESSORS 8192
#define MAX_OPEN_THREADS 128 /* each takes a descriptor, and a page of the kernel's */

/* While the number of descriptors hardly changes, sockets are counted seldom, once they have a
 * trend. */
#define FIRST_COUNTS 4
#define RECOUNT_CHANGE 5
#define RECOUNT_NS (30 * NS_PER_S)

/* A part may spend its share this far ahead, so that one slow reading does not cost the next. */
#define CREDIT_NS (5 * NS_PER_S)

enum slow_part { PART_DESCRIPTORS, PART_WAITS, PART_RUNTIME, SLOW_PARTS };

/*
 * Each part fills in totals, as runtime/metric_reader.h describes them. That of METRIC_THROTTLED is
 * of periods.
 */
struct metric_source {
	const struct target *target;
	enum metric_effort effort;
	uint64_t spent_until_ns[SLOW_PARTS];

	struct cgroup cgroup;
	struct cgroup_state state;
	uint64_t first_oom_kills;
	DIR *descriptors; /* NULL if we may not list them */
	uint64_t descriptor_reads;
	double listed_descriptors; /* when sockets were last counted */
	struct kept_file status, stat, limits;
	struct queue_time waits;
	struct runtime_totals runtime;
	double collections, middle_size, heap_after_gc; /* as of the heap's last reading */

	uint64_t last_ns;
	struct {
		double total;
		uint64_t time_ns;
	} last[METRICS]; /* the last that was known */
	struct buffer text;
};

struct metric_source *metric_source_open(const struct target *target, enum metric_effort effort)
{
	struct metric_source *source = NEW(struct metric_source);

	source->target = target;
	source->effort = effort;
	source->waits.max_open = effort == METRICS_SPARING ? 0 : MAX_OPEN_THREADS;
	source->descriptors = descriptors_open(target);
	cgroup_init(&source->cgroup, target);
	runtime_totals_init(&source->runtime, target, effort == METRICS_THOROUGH);
	source->collections = source->middle_size = source->heap_after_gc = NAN;
	return source;
}

void metric_source_close(struct metric_source *source)
{
	if (!source)
		return;
	cgroup_deinit(&source->cgroup);
	kept_file_close(&source->status);
	kept_file_close(&source->stat);
	kept_file_close(&source->limits);
	queue_time_deinit(&source->waits);
	runtime_totals_deinit(&source->runtime);
	fd_close_folder(&source->descriptors);
	buffer_deinit(&source->text);
	free(source);
}

static double number_after(const char *text, const char *key)
{
	uint64_t number = text_find_number(text, key, 10, UINT64_MAX);

	return number == UINT64_MAX ? NAN : (double)number;
}

static void read_process(struct metric_source *s, double *totals)
{
	int folder = s->target->proc_fd;
	cpu_set_t processors[MAX_PROCESSORS / CPU_SETSIZE];

	if (!sched_getaffinity(s->target->pid, sizeof(processors), processors))
		totals[METRIC_PROCESSORS] = CPU_COUNT_S(sizeof(processors), processors);
	kept_file_read(&s->status, folder, "status", &s->text);
	totals[METRIC_RSS] = number_after(s->text.data, "VmRSS:") * KIB;
	totals[METRIC_RSS_ANON] = number_after(s->text.data, "RssAnon:") * KIB;
	totals[METRIC_SWAP] = number_after(s->text.data, "VmSwap:") * KIB;
	totals[METRIC_THREADS] = number_after(s->text.data, "Threads:");
	if (kept_file_read(&s->stat, folder, "stat", &s->text) && s->text.size)
		totals[METRIC_MAJOR_FAULTS] =
			strtod(stat_field(s->text.data, STAT_MAJOR_FAULTS), NULL);
	kept_file_read(&s->limits, folder, "limits", &s->text);
	double limit = number_after(s->text.data, "Max open files");

	totals[METRIC_DESCRIPTOR_LIMIT] = limit > 0 ? limit : NAN;
}

static void read_descriptors(struct metric_source *s, double *totals)
{
	if (!s->descriptors)
		return;
	double total = (double)descriptors_total(s->descriptors);

	if (s->effort != METRICS_THOROUGH && ++s->descriptor_reads > FIRST_COUNTS && total &&
	    fabs(total - s->listed_descriptors) < RECOUNT_CHANGE &&
	    wait_now_ns() - s->last[METRIC_SOCKETS].time_ns < RECOUNT_NS) {
		totals[METRIC_DESCRIPTORS] = total;
		return;
	}
	struct descriptor_counts counts = descriptors_count(s->descriptors);

	/* A process that is ending has closed them all. */
	if (!counts.all)
		return;
	totals[METRIC_DESCRIPTORS] = s->listed_descriptors = (double)counts.all;
	totals[METRIC_SOCKETS] = counts.knows_sockets ? (double)counts.sockets : NAN;
}

static void read_waits(struct metric_source *s, double *totals)
{
	uint64_t queued_ns =
		queue_time_read(&s->waits, s->target, (size_t)fmax(totals[METRIC_THREADS], 0));

	totals[METRIC_CPU_WAIT] = queued_ns ? (double)queued_ns : NAN;
}

static void walk_runtime(struct metric_source *s, double *totals)
{
	struct metric_reader *reader = s->runtime.reader;

	if (reader && reader->walk)
		reader->walk(reader, totals);
}

static void read_slow_parts(struct metric_source *s, uint64_t now_ns, double *totals)
{
	static void (*const parts[SLOW_PARTS])(
		struct metric_source *, double *) = { read_descriptors, read_waits, walk_runtime };
	static const uint64_t shares[] = { 20, 500, 10000 };

	for (enum slow_part part = 0; part < SLOW_PARTS; part++) {
		uint64_t *until_ns = &s->spent_until_ns[part];

		if (now_ns + CREDIT_NS < *until_ns)
			continue;
		uint64_t cpu_ns = wait_clock_ns(CLOCK_THREAD_CPUTIME_ID);

		parts[part](s, totals);
		cpu_ns = wait_clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
		/* The first time is slower than the rest, and a rate needs a second. */
		*until_ns = s->last_ns ? MAX(*until_ns, now_ns) + cpu_ns * shares[s->effort] : 0;
	}
}

/* Where collections are not counted, they show in the middle generation, which only they change. */
static void derive_heap_after_gc(struct metric_source *s, double *totals)
{
	double collections = totals[METRIC_GC_YOUNG] + totals[METRIC_GC_OLD];

	if (isnan(totals[METRIC_HEAP_YOUNG]))
		return;
	if (collections > s->collections ||
	    islessgreater(totals[METRIC_HEAP_MIDDLE], s->middle_size))
		s->heap_after_gc = totals[METRIC_HEAP] - totals[METRIC_HEAP_YOUNG];
	s->collections = collections;
	s->middle_size = totals[METRIC_HEAP_MIDDLE];
	totals[METRIC_HEAP_AFTER_GC] = s->heap_after_gc;
}

/* The files of a cgroup that has been removed read as empty, and so as no limit. */
static void read_cgroup(struct metric_source *s, double *totals)
{
	const struct resource_limits *limits = &s->state.limits;

	s->state = cgroup_read(&s->cgroup);
	if (!s->last_ns)
		s->first_oom_kills = s->state.oom_kills;
	if (limits->cpu_quota_milli) {
		totals[METRIC_CPU_LIMIT] = (double)limits->cpu_quota_milli / 10;
		totals[METRIC_CPU_PERIODS] = (double)limits->periods;
		totals[METRIC_THROTTLED] = (double)limits->throttled_periods;
		totals[METRIC_THROTTLED_TIME] = (double)limits->throttled_ns;
	}
	if (limits->memory_limit) {
		totals[METRIC_MEMORY] = (double)limits->memory_used;
		totals[METRIC_MEMORY_LIMIT] = (double)limits->memory_limit;
		totals[METRIC_MEMORY_PERCENT] =
			units_percent(limits->memory_used, limits->memory_limit);
		if (s->state.oom_kills >= s->first_oom_kills)
			totals[METRIC_OOM_KILLS] =
				(double)(s->state.oom_kills - s->first_oom_kills);
	}
	if (s->state.thread_room != UINT64_MAX)
		totals[METRIC_THREAD_LIMIT] = totals[METRIC_THREADS] + (double)s->state.thread_room;
}

/* NAN if either total is unknown, or the count has begun anew. */
static double growth(const struct metric_source *s, const double *totals, enum metric metric)
{
	double amount = totals[metric] - s->last[metric].total;

	return s->last[metric].time_ns && amount >= 0 ? amount : NAN;
}

static double rate_of(const struct metric_source *s, const double *totals, enum metric metric,
		      uint64_t now_ns)
{
	double amount = growth(s, totals, metric);

	if (isnan(amount) || now_ns == s->last[metric].time_ns)
		return NAN;
	if (metric == METRIC_THROTTLED) {
		double periods = growth(s, totals, METRIC_CPU_PERIODS);

		return periods > 0 ? 100 * fmin(amount / periods, 1) : periods;
	}
	amount /= (double)(now_ns - s->last[metric].time_ns);
	if (metric_table[metric].unit != METRIC_IN_PERCENT)
		return amount * (double)NS_PER_S;
	/* A pause that began in an earlier window is counted when it ends. */
	return 100 * (metric == METRIC_GC_PAUSE ? fmin(amount, 1) : amount);
}

void metric_source_read(struct metric_source *source, struct metric_reading *reading_out)
{
	struct metric_reader *reader = runtime_totals_reader(&source->runtime, wait_now_ns());
	uint64_t now_ns = wait_now_ns(), cpu_ns = threads_total_cpu_ns(source->target);
	double totals[METRICS];

	metric_values_clear(totals);
	if (cpu_ns)
		read_process(source, totals);
	/* A process that is ending has no memory left. */
	if (isnan(totals[METRIC_RSS]))
		metric_values_clear(totals);
	read_cgroup(source, totals);
	if (!isnan(totals[METRIC_RSS])) {
		totals[METRIC_CPU] = (double)cpu_ns;
		if (reader)
			reader->read(reader, totals);
		read_slow_parts(source, now_ns, totals);
		derive_heap_after_gc(source, totals);
	}
	reading_out->time_ns = now_ns;
	reading_out->window_ns = source->last_ns ? now_ns - source->last_ns : 0;
	for (enum metric metric = 0; metric < METRICS; metric++)
		reading_out->values[metric] = metric_table[metric].is_rate ?
						      rate_of(source, totals, metric, now_ns) :
						      totals[metric];
	source->last_ns = now_ns;
	for (enum metric metric = 0; metric < METRICS; metric++) {
		if (isnan(totals[metric]))
			continue;
		source->last[metric].total = totals[metric];
		source->last[metric].time_ns = now_ns;
	}
}

const struct cgroup_state *metric_source_cgroup(const struct metric_source *source)
{
	return &source->state;
}
