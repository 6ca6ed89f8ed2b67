#include "format/jfr/periodic.h"

#include "model/profile.h"

/* A shorter window, such as between two collections or at a chunk's end, joins the next. */
#define MIN_WINDOW_NS (900 * NS_PER_MS)

struct jfr_load {
	uint64_t time_ns, window_ns;
	double share; /* of the whole machine */
};

struct periodic_event {
	struct jfr_periodic *periodic;
	const struct jfr_type *type;
	const struct jfr_row *row;
	uint64_t time_ns;
};

void jfr_periodic_deinit(struct jfr_periodic *periodic)
{
	free(periodic->loads.items);
	buffer_deinit(&periodic->text);
}

/* A span of time is in nanoseconds. NAN if there is no such number. */
static double number_of(const struct periodic_event *e, const char *name)
{
	uint8_t index = jfr_field_index(e->type, name);

	if (index == JFR_NAMED_FIELDS)
		return NAN;
	const struct jfr_field *field = &e->type->fields[index];
	uint64_t value = e->row->at[index];

	if (field->is_integer && field->meaning == JFR_TIMESPAN)
		return (double)(int64_t)value * (field->unit_ns ?: e->periodic->chunk->ns_per_tick);
	if (field->is_integer)
		return (double)(int64_t)value;
	struct cursor c = jfr_chunk_cursor(e->periodic->chunk, value);
	uint32_t bits = __builtin_bswap32(cursor_u32(&c));
	float real;

	memcpy(&real, &bits, sizeof(real));
	return field->type->kind == JFR_FLOAT && !field->is_array ? real : NAN;
}

static void add_level(const struct periodic_event *e, enum metric metric, double value)
{
	profile_add_substitute(e->periodic->profile, metric, e->time_ns, 0, value);
}

static void add_total(const struct periodic_event *e, enum metric metric, double total)
{
	struct jfr_total *last = &e->periodic->last[metric];
	uint64_t window_ns = e->time_ns - MIN(last->time_ns, e->time_ns);
	double scale = metric_table[metric].unit == METRIC_IN_PERCENT ? 100 : (double)NS_PER_S;

	if (last->is_known && window_ns < MIN_WINDOW_NS)
		return;
	if (last->is_known)
		profile_add_substitute(e->periodic->profile, metric, e->time_ns, window_ns,
				       (total - last->value) / (double)window_ns * scale);
	*last = (struct jfr_total){ e->time_ns, total, true };
}

/*
 * Each is for the time since the one before. The number of processors may come later in the chunk.
 */
static void take_load(struct periodic_event *e)
{
	struct jfr_total *last = &e->periodic->last[METRIC_CPU];

	if (last->is_known && e->time_ns > last->time_ns)
		VEC_PUSH(&e->periodic->loads,
			 (struct jfr_load){ e->time_ns, e->time_ns - last->time_ns,
					    number_of(e, "jvmUser") + number_of(e, "jvmSystem") });
	*last = (struct jfr_total){ e->time_ns, .is_known = true };
}

static void take_heap(struct periodic_event *e)
{
	struct jfr_periodic *p = e->periodic;

	add_level(e, METRIC_HEAP, number_of(e, "heapUsed"));
	if (slice_starts(jfr_row_text(p->chunk, e->type, e->row, "when", &p->text), "After"))
		add_level(e, METRIC_HEAP_AFTER_GC, number_of(e, "heapUsed"));
}

static void take_pause(struct periodic_event *e)
{
	double duration_ns = number_of(e, "duration");

	if (!(duration_ns >= 0 && duration_ns < JFR_MAX_WEIGHT))
		return;
	if (!e->periodic->last[METRIC_GC_PAUSE].is_known)
		e->periodic->last[METRIC_GC_PAUSE] =
			(struct jfr_total){ (uint64_t)MAX(e->periodic->chunk->start_ns, 0),
					    .is_known = true };
	e->time_ns += (uint64_t)duration_ns;
	e->periodic->pause_ns += duration_ns;
	add_total(e, METRIC_GC_PAUSE, e->periodic->pause_ns);
}

static void take_heap_limit(struct periodic_event *e)
{
	add_level(e, METRIC_HEAP_LIMIT, number_of(e, "maxSize"));
}

static void take_rss(struct periodic_event *e)
{
	add_level(e, METRIC_RSS, number_of(e, "size"));
}

static void take_classes(struct periodic_event *e)
{
	add_level(e, METRIC_CLASSES,
		  number_of(e, "loadedClassCount") - number_of(e, "unloadedClassCount"));
}

static void take_exceptions(struct periodic_event *e)
{
	add_total(e, METRIC_EXCEPTIONS, number_of(e, "throwables"));
}

static void take_compilations(struct periodic_event *e)
{
	add_total(e, METRIC_JIT_METHODS, number_of(e, "compileCount"));
	add_total(e, METRIC_JIT_TIME, number_of(e, "totalTimeSpent"));
}

static const struct {
	const char *name;
	void (*take)(struct periodic_event *e);
} takers[] = {
	{ "jdk.CPULoad", take_load },
	{ "jdk.GCHeapSummary", take_heap },
	{ "jdk.GCPhasePause", take_pause },
	{ "jdk.GCHeapConfiguration", take_heap_limit },
	{ "jdk.ResidentSetSize", take_rss },
	{ "jdk.ClassLoadingStatistics", take_classes },
	{ "jdk.ExceptionStatistics", take_exceptions },
	{ "jdk.CompilerStatistics", take_compilations },
};

void jfr_periodic_begin_chunk(struct jfr_periodic *periodic)
{
	periodic->is_wanted = true;
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		periodic->is_wanted &= !periodic->profile->series[kind].wanted;
	periodic->is_wanted |= !!periodic->profile->records;
	for (size_t i = 0; periodic->is_wanted && i < ARRAY_SIZE(takers); i++)
		jfr_type_by_name(&periodic->chunk->types, takers[i].name)->is_noted = true;
}

void jfr_periodic_take(struct jfr_periodic *periodic, const struct jfr_type *type,
		       const struct jfr_row *row)
{
	for (size_t i = 0; periodic->is_wanted && i < ARRAY_SIZE(takers); i++)
		if (!strcmp(type->name, takers[i].name))
			takers[i].take(&(struct periodic_event){
				periodic, type, row,
				jfr_chunk_time_ns(periodic->chunk,
						  row->at[jfr_field_index(type, "startTime")]) });
}

void jfr_periodic_end_chunk(struct jfr_periodic *periodic)
{
	uint32_t processors = periodic->profile->info.processors;

	VEC_EACH (load, &periodic->loads)
		profile_add_substitute(periodic->profile, METRIC_CPU, load->time_ns,
				       load->window_ns,
				       processors ? 100 * load->share * processors : NAN);
	periodic->loads.count = 0;
}
