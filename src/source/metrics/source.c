#include "source/metrics/source.h"

#include "base/fd.h"
#include "base/text.h"
#include "base/wait.h"
#include "target/descriptors.h"
#include "target/threads.h"

#include <time.h>

#define STAT_MAJOR_FAULTS 12
#define FRUGAL_SHARE 1000

/*
 * Each part below fills in totals: a level as it is, and a rate as the count that it is the growth
 * of. For a rate in percent, that is nanoseconds; but for METRIC_THROTTLED it is periods.
 */
struct metric_source {
	const struct target *target;
	struct cgroup cgroup;
	struct cgroup_state state;
	uint64_t first_oom_kills;
	bool is_frugal;
	DIR *descriptors; /* NULL if we may not list them */
	uint64_t descriptors_due_ns;

	uint64_t last_ns;
	double last_totals[METRICS];
	struct buffer text;
};

struct metric_source *metric_source_open(const struct target *target, bool is_frugal)
{
	struct metric_source *source = NEW(struct metric_source);

	source->target = target;
	source->is_frugal = is_frugal;
	source->descriptors = descriptors_open(target);
	cgroup_init(&source->cgroup, target);
	metric_values_clear(source->last_totals);
	return source;
}

void metric_source_close(struct metric_source *source)
{
	if (!source)
		return;
	cgroup_deinit(&source->cgroup);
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

	fd_read_file(folder, "status", &s->text);
	totals[METRIC_RSS] = number_after(s->text.data, "VmRSS:") * KIB;
	totals[METRIC_RSS_ANON] = number_after(s->text.data, "RssAnon:") * KIB;
	totals[METRIC_SWAP] = number_after(s->text.data, "VmSwap:") * KIB;
	totals[METRIC_THREADS] = number_after(s->text.data, "Threads:");
	if (fd_read_file(folder, "stat", &s->text) && s->text.size)
		totals[METRIC_MAJOR_FAULTS] =
			strtod(stat_field(s->text.data, STAT_MAJOR_FAULTS), NULL);
	fd_read_file(folder, "limits", &s->text);
	double limit = number_after(s->text.data, "Max open files");

	totals[METRIC_DESCRIPTOR_LIMIT] = limit > 0 ? limit : NAN;
}

static void read_descriptors(struct metric_source *s, uint64_t now_ns, double *totals)
{
	if (!s->descriptors || now_ns < s->descriptors_due_ns)
		return;
	uint64_t cpu_ns = wait_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct descriptor_counts counts = descriptors_count(s->descriptors);

	if (s->is_frugal)
		s->descriptors_due_ns =
			now_ns + (wait_clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns) * FRUGAL_SHARE;
	totals[METRIC_DESCRIPTORS] = (double)counts.all;
	totals[METRIC_SOCKETS] = counts.knows_sockets ? (double)counts.sockets : NAN;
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
	double amount = totals[metric] - s->last_totals[metric];

	return amount >= 0 ? amount : NAN;
}

static double rate_of(const struct metric_source *s, const double *totals, enum metric metric,
		      uint64_t window_ns)
{
	double amount = growth(s, totals, metric);

	if (!window_ns || isnan(amount))
		return NAN;
	if (metric == METRIC_THROTTLED) {
		double periods = growth(s, totals, METRIC_CPU_PERIODS);

		return periods > 0 ? 100 * fmin(amount / periods, 1) : periods;
	}
	return amount / (double)window_ns *
	       (metric_table[metric].unit == METRIC_IN_PERCENT ? 100 : (double)NS_PER_S);
}

void metric_source_read(struct metric_source *source, struct metric_reading *reading_out)
{
	uint64_t now_ns = wait_now_ns(), cpu_ns = threads_total_cpu_ns(source->target);
	double totals[METRICS];

	metric_values_clear(totals);
	if (cpu_ns) {
		totals[METRIC_CPU] = (double)cpu_ns;
		read_process(source, totals);
		read_descriptors(source, now_ns, totals);
	}
	/* A process that is ending has closed its descriptors, and has no memory left. */
	if (isnan(totals[METRIC_RSS]))
		totals[METRIC_DESCRIPTORS] = totals[METRIC_SOCKETS] = totals[METRIC_THREADS] = NAN;
	read_cgroup(source, totals);

	reading_out->time_ns = now_ns;
	reading_out->window_ns = source->last_ns ? now_ns - source->last_ns : 0;
	for (enum metric metric = 0; metric < METRICS; metric++)
		reading_out->values[metric] =
			metric_table[metric].is_rate ?
				rate_of(source, totals, metric, reading_out->window_ns) :
				totals[metric];
	source->last_ns = now_ns;
	memcpy(source->last_totals, totals, sizeof(totals));
}

const struct cgroup_state *metric_source_cgroup(const struct metric_source *source)
{
	return &source->state;
}
