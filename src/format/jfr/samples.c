#include "format/jfr/samples.h"

#include "base/units.h"
#include "format/jfr/tick.h"

#define JDK_PERIOD_NS (20 * NS_PER_MS)
#define ASYNC_PERIOD_NS (10 * NS_PER_MS)
#define MIN_GAPS 20
#define VIRTUAL_WAITS \
	"virtual threads' waits for locks are not recorded: the JVM tells only of those that " \
	"hold up a carrier thread"

/* Such reading brings all of the pools into memory, but names only the stacks that are needed. */
#define MAX_POOLS_READ_AT_RANDOM (12 * MIB)

/* A slot of tallies is a second at 100,000 events a second, and in proportion below that. */
#define SLOT_NS_PER_HZ 10000
#define MAX_DENSE_SLOT_NS 1e9

enum meaning {
	EXECUTION,
	CPU_TIME,
	WALL_CLOCK,
	IN_NEW_TLAB,
	OUTSIDE_TLAB,
	ALLOCATION_SAMPLE,
	MONITOR_ENTER,
	PARK,
	EXCEPTION,
	ERROR,
	MEANINGS,
};

_Static_assert(MEANINGS == JFR_ROLES, "each meaning has a role");

static const struct {
	const char *name;
	const char *amount, *subject; /* fields */
	enum sample_kind kind;
} meanings[MEANINGS] = {
	[EXECUTION] = { "jdk.ExecutionSample", "", "state", SAMPLE_CPU },
	[CPU_TIME] = { "jdk.CPUTimeSample", "samplingPeriod", "", SAMPLE_CPU },
	[WALL_CLOCK] = { "profiler.WallClockSample", "samples", "", SAMPLE_WALL },
	[IN_NEW_TLAB] = { "jdk.ObjectAllocationInNewTLAB", "tlabSize", "objectClass",
			  SAMPLE_ALLOC },
	[OUTSIDE_TLAB] = { "jdk.ObjectAllocationOutsideTLAB", "allocationSize", "objectClass",
			   SAMPLE_ALLOC },
	[ALLOCATION_SAMPLE] = { "jdk.ObjectAllocationSample", "weight", "objectClass",
				SAMPLE_ALLOC },
	[MONITOR_ENTER] = { "jdk.JavaMonitorEnter", "duration", "monitorClass", SAMPLE_LOCK },
	[PARK] = { "jdk.ThreadPark", "duration", "parkedClass", SAMPLE_LOCK },
	[EXCEPTION] = { "jdk.JavaExceptionThrow", "", "thrownClass", SAMPLE_EXCEPTION },
	[ERROR] = { "jdk.JavaErrorThrow", "", "thrownClass", SAMPLE_EXCEPTION },
};

/* What a thread's state says of the timer that took its sample. */
enum state { STATE_OF_CPU_TIMER = 1, STATE_RUNNABLE, STATE_SLEEPING };

void jfr_samples_deinit(struct jfr_samples *samples)
{
	free(samples->threads.items);
	free(samples->counters.list.items);
	jfr_throttled_deinit(&samples->throttled);
	jfr_tallies_deinit(&samples->tallies);
	jfr_about_deinit(&samples->about);
}

/* async-profiler 3 and later give a CPU timer's samples a state of their own. */
static void name_states(struct jfr_samples *samples)
{
	struct jfr_chunk *chunk = samples->names->chunk;
	const struct jfr_type *type = jfr_type_by_name(&chunk->types, "jdk.types.ThreadState");
	bool has_timer_state = false;
	struct jfr_row row;

	samples->state_type = type;
	VEC_EACH (state, &type->constants) {
		jfr_constant_row(chunk, type, state, &row);
		struct slice name = jfr_row_text(chunk, type, &row, "name", samples->about.texts);

		state->memo = slice_is(name, "STATE_DEFAULT")  ? STATE_OF_CPU_TIMER :
			      slice_is(name, "STATE_RUNNABLE") ? STATE_RUNNABLE :
								 STATE_SLEEPING;
		has_timer_state |= state->memo == STATE_OF_CPU_TIMER;
	}
	VEC_EACH (state, &type->constants)
		if (state->memo == STATE_RUNNABLE &&
		    !(has_timer_state && samples->about.settings.wall_period_ns))
			state->memo = STATE_OF_CPU_TIMER;
}

bool jfr_samples_want(const struct jfr_samples *samples, enum sample_kind kind)
{
	const struct series *series = &samples->names->profile->series[kind];

	return series->wanted && !(series->is_fallback && samples->has_cpu);
}

static bool wants_any(const struct jfr_samples *samples)
{
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		if (jfr_samples_want(samples, kind))
			return true;
	return false;
}

static bool hides_own_thread(const struct profile *profile)
{
	return profile->info.engine && !profile->raw;
}

/*
 * For a timeline, tallies are kept by slots of time. These are round, so that each lies in one
 * bucket of a heatmap; and longer where events are dense, which else would hardly add up. A
 * trace gets 20 or more, if it goes on as densely as this chunk.
 */
static void choose_slots(struct jfr_role *role, const struct jfr_chunk *chunk, uint64_t events,
			 struct series *series)
{
	double start_ns = (double)MAX(chunk->start_ns, 0);
	double length_ns = (double)MAX(chunk->header.duration_ns, NS_PER_MS);
	double dense_ns = (double)events / length_ns * NS_PER_S * SLOT_NS_PER_HZ;
	double later_ns = length_ns * (double)chunk->bytes_after / (double)chunk->size;
	double most_ns = MIN(dense_ns, (start_ns + length_ns + later_ns) / 20);
	double slot_ns = NS_PER_MS;

	most_ns = MIN(most_ns, MAX_DENSE_SLOT_NS);
	most_ns = MAX(most_ns, start_ns / 1000);
	for (int factor = 5; slot_ns * factor <= most_ns; factor = 7 - factor) /* 1, 5, 10, 50... */
		slot_ns *= factor;
	role->slot_ticks = (uint64_t)MIN(slot_ns / chunk->ns_per_tick, 1e18) ?: 1;
	role->first_slot =
		chunk->header.start_ticks - (uint64_t)MIN(start_ns / chunk->ns_per_tick, 1e18);
	series->blur_ns = MAX(series->blur_ns, (uint64_t)slot_ns / 2);
}

static void give_role(struct jfr_samples *samples, struct jfr_type *type, enum meaning meaning)
{
	enum sample_kind kind = meanings[meaning].kind;
	bool is_async = samples->about.settings.is_async_profiler;
	const struct event_sink *sink = samples->names->profile->events;

	/* async-profiler may give wall-clock samples as execution samples. */
	if (meaning == EXECUTION && !jfr_samples_want(samples, kind))
		kind = SAMPLE_WALL;
	struct series *series = &samples->names->profile->series[kind];
	bool is_tallied = meaning == IN_NEW_TLAB || meaning == OUTSIDE_TLAB ||
			  (is_async && !series->timeline && sample_kind_is_timed(kind) &&
			   meaning != CPU_TIME);

	is_tallied &= !series->range; /* a tally has no time */
	/* The totals of what is not wanted are shown only where nothing is. */
	if (!type->count || (!jfr_samples_want(samples, kind) && wants_any(samples)) ||
	    (sink && sink->is_alone))
		return;
	type->role = &samples->roles[meaning];
	*type->role = (struct jfr_role){
		.meaning = meaning,
		.is_tallied = is_tallied,
		.slot_ticks = UINT64_MAX,
		.time = jfr_field_index(type, "startTime"),
		.thread = is_tallied && series->wanted && !series->by_thread &&
					  !hides_own_thread(samples->names->profile) &&
					  !series->timeline ?
				  JFR_NAMED_FIELDS :
				  jfr_thread_field(type),
		.stack = wants_any(samples) || kind == SAMPLE_EXCEPTION ?
				 jfr_field_index(type, "stackTrace") :
				 JFR_NAMED_FIELDS,
		.amount = jfr_field_index(type, meanings[meaning].amount),
		.subject = jfr_field_index(type, meanings[meaning].subject),
	};
	type->role->is_plain = is_tallied && type->is_integers &&
			       type->field_count <= JFR_NAMED_FIELDS &&
			       !samples->names->profile->events;
}

static void skip_repeated_allocations(struct jfr_samples *samples, const struct jfr_type *type)
{
	struct jfr_chunk *chunk = samples->names->chunk;
	uint8_t thread = jfr_thread_field(type);
	struct jfr_row row;

	for (size_t pos = JFR_HEADER_SIZE; pos < MIN(chunk->first_pos, chunk->events_end);) {
		struct jfr_record record = jfr_chunk_record(chunk, pos);

		if (record.type_id == type->id) {
			jfr_read_row(&record.c, type, &row);
			jfr_throttled_skip(&samples->throttled,
					   jfr_thread(samples->names, row.at[thread]));
		}
		pos = record.end;
		jfr_chunk_reached(chunk, pos);
	}
}

static void add_occurrence(void *context, const struct jfr_occurrence *o);
static void add_allocation(void *context, const struct jfr_allocation *allocation);

void jfr_samples_begin_chunk(struct jfr_samples *samples)
{
	struct jfr_chunk *chunk = samples->names->chunk;
	struct profile *profile = samples->names->profile;
	struct jfr_settings *settings = &samples->about.settings;
	struct jfr_type *types[MEANINGS];

	samples->tallies.add = add_occurrence;
	samples->throttled.add = add_allocation;
	samples->tallies.context = samples->throttled.context = samples;
	jfr_about_survey(&samples->about);
	jfr_names_begin_chunk(samples->names);
	settings->is_async_profiler |= samples->names->has_c_frames;
	name_states(samples);
	for (enum meaning meaning = 0; meaning < MEANINGS; meaning++) {
		types[meaning] = jfr_type_by_name(&chunk->types, meanings[meaning].name);
		types[meaning]->role = NULL;
	}
	skip_repeated_allocations(samples, types[ALLOCATION_SAMPLE]);
	if (settings->has_tick_timer && settings->period_ns)
		samples->tick_ns = jfr_find_tick(chunk, types[EXECUTION], settings->period_ns) ?:
					   samples->tick_ns;
	samples->has_cpu |= types[CPU_TIME]->count ||
			    (types[EXECUTION]->count && !settings->samples_wall_only &&
			     !settings->wall_period_ns);
	if (jfr_samples_want(samples, SAMPLE_ALLOC) || jfr_samples_want(samples, SAMPLE_LOCK) ||
	    !wants_any(samples))
		jfr_names_count_carriers(samples->names);
	for (enum meaning meaning = 0; meaning < MEANINGS; meaning++)
		give_role(samples, types[meaning], meaning);
	for (enum meaning meaning = IN_NEW_TLAB; meaning <= OUTSIDE_TLAB; meaning++)
		if (types[meaning]->role && profile->series[SAMPLE_ALLOC].timeline)
			choose_slots(types[meaning]->role, chunk,
				     types[IN_NEW_TLAB]->count + types[OUTSIDE_TLAB]->count,
				     &profile->series[SAMPLE_ALLOC]);
	profile->info.samples +=
		types[EXECUTION]->count + types[CPU_TIME]->count + types[WALL_CLOCK]->count;
	profile->info.records.count[RECORD_GC] +=
		jfr_type_by_name(&chunk->types, "jdk.GarbageCollection")->count;

	/* Where two kinds of event tell of the same thing, the more exact one counts. */
	if (types[CPU_TIME]->count)
		types[EXECUTION]->role = NULL;
	if (types[IN_NEW_TLAB]->count)
		types[ALLOCATION_SAMPLE]->role = NULL;
	else if (types[ALLOCATION_SAMPLE]->count)
		types[OUTSIDE_TLAB]->role = NULL;
	if (types[EXCEPTION]->count)
		types[ERROR]->role = NULL;
	if (jfr_store_is_large(chunk->store) && chunk->pools_size > MAX_POOLS_READ_AT_RANDOM &&
	    (wants_any(samples) || profile->events))
		jfr_names_prepare_stacks(samples->names);
}

struct jfr_thread_state *jfr_samples_thread(struct jfr_samples *samples, uint32_t thread)
{
	while (UNLIKELY(thread >= samples->threads.count))
		VEC_PUSH(&samples->threads, (struct jfr_thread_state){ 0 });
	return &samples->threads.items[thread];
}

static uint64_t period_of(const struct jfr_samples *samples, enum sample_kind kind)
{
	const struct jfr_settings *settings = &samples->about.settings;

	if (kind == SAMPLE_WALL)
		return settings->wall_period_ns					       ?:
			       (settings->samples_wall_only ? settings->period_ns : 0) ?:
			       JFR_ASYNC_WALL_PERIOD_NS;
	if (settings->samples_no_timer)
		return ASYNC_PERIOD_NS;
	if (samples->tick_ns)
		return samples->tick_ns;
	return settings->period_ns ?: settings->is_async_profiler ? ASYNC_PERIOD_NS : JDK_PERIOD_NS;
}

/* A sample stands for the time before it. */
static void add_time(struct jfr_samples *samples, enum sample_kind kind,
		     const struct jfr_occurrence *o, uint64_t count, uint64_t period_ns)
{
	struct jfr_names *names = samples->names;
	uint32_t thread = jfr_thread(names, o->thread);
	uint64_t time_ns = jfr_chunk_time_ns(names->chunk, o->time);
	struct jfr_thread_state *state = jfr_samples_thread(samples, thread);
	uint64_t gap_ns = time_ns - state->last_sample_ns;

	if (o->role->meaning == EXECUTION && gap_ns > period_ns / 2 && gap_ns < 2 * period_ns) {
		samples->gaps++;
		samples->gaps_ns += gap_ns;
	}
	state->last_sample_ns = time_ns;
	if (jfr_samples_want(samples, kind))
		series_add(&names->profile->series[kind],
			   &(struct sample){ thread, jfr_stack(names, o->stack), count,
					     MIN(count, JFR_MAX_WEIGHT / period_ns) * period_ns },
			   time_ns - MIN(time_ns, period_ns));
}

static void take_execution(struct jfr_samples *samples, const struct jfr_occurrence *o)
{
	const struct jfr_settings *settings = &samples->about.settings;
	const struct jfr_constant *state =
		settings->is_async_profiler ? jfr_constant(samples->state_type, o->subject) : NULL;

	if (settings->samples_wall_only || (state && state->memo != STATE_OF_CPU_TIMER))
		add_time(samples, SAMPLE_WALL, o, o->count, period_of(samples, SAMPLE_WALL));
	else
		add_time(samples, SAMPLE_CPU, o, o->count, period_of(samples, SAMPLE_CPU));
}

/* The class that was allocated, locked or thrown is shown as a frame above the code that did it. */
static struct sample sample_of(struct jfr_samples *samples, const struct jfr_occurrence *o,
			       uint32_t stack, uint64_t weight)
{
	struct jfr_names *names = samples->names;
	const struct jfr_class *class = names->profile->raw ? NULL : jfr_class(names, o->subject);

	if (class)
		stack = stacks_push(&names->profile->stacks, stack, class->frame);
	return (struct sample){ jfr_thread(names, o->thread), stack, o->count, weight };
}

static void add_record(struct jfr_samples *samples, enum sample_kind kind, enum record_kind record,
		       const struct sample *sample, uint64_t time_ns)
{
	struct profile *profile = samples->names->profile;

	profile->info.records.count[record] += sample->count;
	profile->info.records.amount[record] += sample->weight;
	if (sample->stack != STACK_EMPTY)
		series_add(&profile->series[kind], sample, time_ns);
}

static struct sample weigh(struct jfr_samples *samples, enum sample_kind kind,
			   const struct jfr_occurrence *o, int64_t amount)
{
	uint64_t weight = MIN((uint64_t)MAX(amount, 0), JFR_MAX_WEIGHT);

	if (!jfr_samples_want(samples, kind))
		return (struct sample){ .count = o->count, .weight = weight };
	uint32_t stack;

	if (o->role->meaning == PARK)
		stack = jfr_trimmed_stack(samples->names, o->stack, o->subject, JFR_TRIM_PARK);
	else if (o->role->meaning == MONITOR_ENTER)
		stack = jfr_monitor_stack(samples->names, o->stack);
	else
		stack = jfr_stack(samples->names, o->stack);
	return sample_of(samples, o, stack, weight);
}

static void add_allocation(void *context, const struct jfr_allocation *allocation)
{
	add_record(context, SAMPLE_ALLOC, RECORD_ALLOCATION, &allocation->sample,
		   allocation->time_ns);
}

static void take_allocation(struct jfr_samples *samples, const struct jfr_occurrence *o)
{
	struct jfr_names *names = samples->names;
	struct jfr_allocation allocation = { weigh(samples, SAMPLE_ALLOC, o, (int64_t)o->amount),
					     jfr_chunk_time_ns(names->chunk, o->time) };

	if (o->role->meaning != ALLOCATION_SAMPLE || names->profile->raw) {
		add_allocation(samples, &allocation);
		return;
	}
	allocation.sample.thread = jfr_thread(names, o->thread);
	if (allocation.sample.thread + 1 == names->virtual_thread)
		jfr_throttled_take_virtual(&samples->throttled, allocation,
					   names->carriers ?:
							     MAX(names->profile->info.processors, 1));
	else
		jfr_throttled_take(&samples->throttled, allocation);
}

static void take_lock(struct jfr_samples *samples, const struct jfr_occurrence *o)
{
	const struct jfr_chunk *chunk = samples->names->chunk;

	if (o->role->meaning == PARK) {
		const struct jfr_class *class = jfr_class(samples->names, o->subject);

		if (!class || !class->is_lock)
			return;
	}
	struct sample sample = weigh(samples, SAMPLE_LOCK, o, jfr_chunk_span_ns(chunk, o->amount));
	uint64_t time_ns = jfr_chunk_time_ns(chunk, o->time);
	struct jfr_thread_state *state = jfr_samples_thread(samples, sample.thread);

	state->last_wait_end_ns = MAX(state->last_wait_end_ns, time_ns + sample.weight);
	add_record(samples, SAMPLE_LOCK, RECORD_LOCK, &sample, time_ns);
}

static void take_exception(struct jfr_samples *samples, const struct jfr_occurrence *o)
{
	struct jfr_names *names = samples->names;
	uint32_t stack =
		jfr_trimmed_stack(names, o->stack, o->subject,
				  o->role->meaning == ERROR ? JFR_TRIM_ERROR : JFR_TRIM_EXCEPTION);
	struct sample sample = { .count = 1, .weight = 1 };

	if (stack == STACK_DROPPED)
		return;
	if (jfr_samples_want(samples, SAMPLE_EXCEPTION))
		sample = sample_of(samples, o, stack, 1);
	add_record(samples, SAMPLE_EXCEPTION, RECORD_EXCEPTION, &sample,
		   jfr_chunk_time_ns(names->chunk, o->time));
}

bool jfr_samples_hides(struct jfr_samples *samples, uint64_t thread_key)
{
	const struct profile *profile = samples->names->profile;

	if (!hides_own_thread(profile))
		return false;
	uint32_t thread = jfr_thread(samples->names, thread_key);

	return !strcmp(strtab_get(&profile->strings, profile->threads.items[thread].name),
		       JFR_OWN_THREAD);
}

static void add_occurrence(void *context, const struct jfr_occurrence *o)
{
	struct jfr_samples *samples = context;
	int64_t period_ns;

	if (jfr_samples_hides(samples, o->thread))
		return;
	switch ((enum meaning)o->role->meaning) {
	case EXECUTION:
		take_execution(samples, o);
		break;
	case CPU_TIME:
		period_ns = jfr_chunk_span_ns(samples->names->chunk, o->amount);
		samples->has_cpu_timer = true;
		add_time(samples, SAMPLE_CPU, o, 1,
			 MIN((uint64_t)MAX(period_ns, 1), JFR_MAX_WEIGHT));
		break;
	case WALL_CLOCK:
		add_time(samples, SAMPLE_WALL, o, MAX(o->amount, o->count),
			 period_of(samples, SAMPLE_WALL));
		break;
	case IN_NEW_TLAB:
	case OUTSIDE_TLAB:
	case ALLOCATION_SAMPLE:
		take_allocation(samples, o);
		break;
	case MONITOR_ENTER:
	case PARK:
		take_lock(samples, o);
		break;
	case EXCEPTION:
	case ERROR:
		samples->has_only_errors |= o->role->meaning == ERROR &&
					    !samples->about.settings.records_exceptions;
		take_exception(samples, o);
		break;
	case MEANINGS:
		break;
	}
}

void jfr_samples_end_chunk(struct jfr_samples *samples)
{
	jfr_tallies_flush(&samples->tallies);
	jfr_counters_end_chunk(&samples->counters, samples->names->profile->records);
	/* Our chunks are as short as a second. Those of other recorders are long, and large. */
	if (samples->names->profile->info.engine && jfr_samples_want(samples, SAMPLE_LOCK))
		jfr_names_keep_stacks(samples->names);
}

static const char *cpu_estimate(const struct jfr_samples *samples)
{
	const struct jfr_settings *settings = &samples->about.settings;

	if (settings->samples_no_timer)
		return "that takes each sample for 10 ms, though no timer took them";
	if (samples->tick_ns)
		return "that takes each sample for a tick of the kernel, since the timer could not "
		       "fire as often as it was asked to";
	if (settings->has_tick_timer && settings->period_ns && settings->period_ns < NS_PER_MS)
		return "that is too low: the timer cannot fire as often as it was asked to";
	if (samples->has_cpu_timer || settings->is_async_profiler)
		return NULL;
	if (!settings->period_ns)
		return "that takes each sample for 20 ms, since the file does not give the period";
	return "from threads that were in Java code, of which Flight Recorder samples five at a time";
}

static void describe_series(struct jfr_samples *samples)
{
	const struct jfr_settings *settings = &samples->about.settings;
	struct profile *profile = samples->names->profile;
	struct series *series = profile->series;
	SCOPED(mem_drop)
	char *lock = mem_printf("that leaves out waits of less than %s",
				units_time(settings->lock_threshold_ns).text);

	series[SAMPLE_CPU].estimate = cpu_estimate(samples);
	/* Until JDK 9, C1's code took a new TLAB by itself, with no event (FastTLABRefill). */
	series[SAMPLE_ALLOC].estimate =
		strstr(profile->info.runtime ?: "", " 1.8.") ?
			"that may be far too low: JDK 8 records little of what code from its first "
			"compiler allocates" :
			"from a sample of the allocations";
	if (settings->lock_threshold_ns)
		series[SAMPLE_LOCK].estimate = profile_keep(profile, lock);
	else if (settings->is_async_profiler)
		series[SAMPLE_LOCK].estimate = "that leaves out short waits that were not sampled";
	if (samples->has_only_errors)
		series[SAMPLE_EXCEPTION].estimate =
			"of Errors alone: other exceptions were not recorded";
	else if (settings->throttles_exceptions)
		series[SAMPLE_EXCEPTION].estimate =
			"that may be low: their recording was throttled";

	series[SAMPLE_CPU].why_empty = "it has no CPU samples";
	series[SAMPLE_WALL].why_empty = "Flight Recorder does not sample waiting threads";
	if (settings->is_async_profiler)
		series[SAMPLE_WALL].why_empty = "async-profiler was run without --wall";
	series[SAMPLE_ALLOC].why_empty = "nothing was allocated, or allocations were not recorded";
	series[SAMPLE_LOCK].why_empty =
		"no wait for a lock was long enough, or locks were not recorded";
	if (jfr_samples_have_virtual(samples))
		series[SAMPLE_LOCK].why_empty = VIRTUAL_WAITS;
	series[SAMPLE_EXCEPTION].why_empty = "none was made, or exceptions were not recorded";
}

void jfr_samples_finish(struct jfr_samples *samples)
{
	const struct jfr_settings *settings = &samples->about.settings;
	struct profile *profile = samples->names->profile;
	struct trace_info *info = &profile->info;

	jfr_throttled_flush(&samples->throttled, samples->counters.carrier_bytes);
	if (jfr_samples_have_virtual(samples) && profile->series[SAMPLE_LOCK].is_named &&
	    !samples->has_told_of_virtual_waits) {
		VEC_PUSH(&info->caveats, mem_strdup(VIRTUAL_WAITS));
		samples->has_told_of_virtual_waits = true;
	}
	describe_series(samples);
	if (samples->gaps >= MIN_GAPS && !settings->is_async_profiler)
		info->interval_ns = samples->gaps_ns / samples->gaps;
	else if (info->samples && !samples->has_cpu_timer)
		info->interval_ns =
			period_of(samples, settings->samples_wall_only ? SAMPLE_WALL : SAMPLE_CPU);
}
