#include "model/contexts.h"

#include "model/requests.h"

struct join {
	struct profile *profile;
	const struct series *series;
	struct records *sorted; /* the requests' records, and one without a name for each sample */
	uint32_t thread;
	struct idmap tids;
	VEC(struct record) latest; /* of a request, for each thread */
	void (*visit)(void *context, const struct context_sample *sample);
	void *context;
};

void contexts_expect(struct profile *profile, bool for_all_kinds)
{
	for (enum sample_kind kind = 0; profile->records && kind < SAMPLE_KINDS; kind++)
		if (profile->series[kind].wanted && (sample_kind_is_timed(kind) || for_all_kinds))
			profile_want(profile, kind, DETAIL_TIMELINE);
}

static void sort_record(void *records, const struct record *record)
{
	if (record->name)
		records_add(records, record);
}

/* A sample of time was taken at its end. */
static uint64_t ns_before_taken(const struct series *series, uint64_t weight)
{
	return series_kind(series)->unit == UNIT_NANOSECONDS ? MIN(weight, RECORD_MAX_VALUE) : 0;
}

static void sort_sample(void *context, const struct span *span)
{
	const struct join *join = context;

	records_add(join->sorted,
		    &(struct record){
			    .kind = RECORD_REQUEST,
			    .time_ns = span->start_ns +
				       ns_before_taken(join->series, span->duration_ns),
			    .tid = join->thread,
			    .amount = span->duration_ns,
			    .detail = span->stack,
		    });
}

static void sweep(void *context, const struct record *record)
{
	struct join *join = context;

	if (record->name) {
		*IDMAP_ITEM(&join->tids, &join->latest, record->tid) = *record;
		return;
	}
	const struct record *request = IDMAP_LOOKUP(&join->tids, &join->latest,
						    join->profile->threads.items[record->tid].tid);
	struct context_sample sample = {
		(uint32_t)record->tid,
		{ record->time_ns - ns_before_taken(join->series, record->amount), record->amount,
		  record->detail },
	};

	if (request && record->time_ns - request->time_ns <= request->duration_ns) {
		sample.route = request->name;
		sample.request = request->amount;
	}
	join->visit(join->context, &sample);
}

void contexts_replay(struct profile *profile, const struct series *series,
		     void (*visit)(void *context, const struct context_sample *sample),
		     void *context)
{
	if (!series->timeline || !series->weight)
		return;
	struct join join = { profile, series, records_create(), .visit = visit,
			     .context = context };

	records_replay(profile->records, RECORD_REQUEST, sort_record, join.sorted);
	for (; join.thread < profile->threads.count; join.thread++)
		timeline_replay_unmoved(series->timeline, join.thread, sort_sample, &join);
	records_replay(join.sorted, RECORD_REQUEST, sweep, &join);
	if (profile->records && !profile->records->spool.os_errno)
		profile->records->spool.os_errno = join.sorted->spool.os_errno;
	records_destroy(join.sorted);
	idmap_deinit(&join.tids);
	free(join.latest.items);
}

struct selection {
	const struct profile *profile;
	bool (*keeps)(const struct profile *profile, uint32_t route);
	struct series kept; /* its counts are of spans */
};

static void select_sample(void *context, const struct context_sample *sample)
{
	struct selection *s = context;

	if (s->keeps(s->profile, sample->route))
		series_add(&s->kept,
			   &(struct sample){ sample->thread, sample->span.stack, 1,
					     sample->span.duration_ns },
			   sample->span.start_ns);
}

void contexts_filter(struct profile *profile, struct series *series,
		     bool (*keeps)(const struct profile *profile, uint32_t route))
{
	struct selection s = { profile,
			       keeps,
			       { .by_thread = series->by_thread, .timeline = timeline_create() } };

	contexts_replay(profile, series, select_sample, &s);
	/* One span may stand for a run of a timer's samples. */
	VEC_EACH (part, &s.kept.samples) {
		const struct sample *whole = IDMAP_LOOKUP(&series->index, &series->samples,
							  idmap_pair(part->thread, part->stack));

		if (sample_kind_is_timed(series->kind) && whole && whole->weight)
			part->count = MAX(part->count, (uint64_t)((unsigned __int128)whole->count *
								  part->weight / whole->weight));
	}
	series_clear(series);
	VEC_EACH (part, &s.kept.samples)
		series_add_up(series, part);
	timeline_destroy(series->timeline);
	series->timeline = MOVE(s.kept.timeline);
	series_deinit(&s.kept);
}

/* An amount of time, for each route and for each of the slowest requests. */
struct shares {
	const struct requests *requests;
	uint64_t *routes, slowest[REQUESTS_MAX_SLOWEST];
};

static void add_share(struct shares *shares, uint32_t route, uint64_t request, uint64_t ns)
{
	const struct requests *requests = shares->requests;
	uint32_t index = idmap_find(&requests->route_index, route);

	if (index == IDMAP_NONE || !route)
		return;
	shares->routes[index] += ns;
	for (size_t i = 0; i < requests->slowest.count; i++)
		shares->slowest[i] += requests->slowest.items[i].id == request ? ns : 0;
}

static void add_sampled(void *shares, const struct context_sample *sample)
{
	add_share(shares, sample->route, sample->request, sample->span.duration_ns);
}

static void add_worked(void *shares, const struct record *record)
{
	add_share(shares, record->name, record->amount, record->duration_ns);
}

/* A sample may stand for more time than threads worked for a short request. */
static void charge(struct profile *profile, struct requests *requests)
{
	size_t count = requests->routes.count;
	SCOPED(mem_drop) uint64_t *routes = mem_alloc(2 * count, sizeof(*routes));
	struct shares sampled = { requests, routes }, worked = { requests, routes + count };

	contexts_replay(profile, &profile->series[SAMPLE_CPU], add_sampled, &sampled);
	records_replay(profile->records, RECORD_REQUEST, add_worked, &worked);
	for (size_t i = 0; i < count; i++)
		requests->routes.items[i].times.cpu_ns = MIN(sampled.routes[i], worked.routes[i]);
	for (size_t i = 0; i < requests->slowest.count; i++)
		requests->slowest.items[i].times.cpu_ns =
			MIN(sampled.slowest[i], worked.slowest[i]);
}

void contexts_charge_cpu(struct profile *profile)
{
	struct requests *requests = profile->requests;
	const struct series *cpu = &profile->series[SAMPLE_CPU];

	if (!requests || requests->is_charged)
		return;
	requests->is_charged = true;
	requests->has_cpu = cpu->timeline && profile->info.samples &&
			    profile->records->lists[RECORD_REQUEST].count;
	if (requests->has_cpu)
		charge(profile, requests);
}
