#include "format/nettrace/universal/trace.h"

#include "base/cursor.h"
#include "format/nettrace/universal/leaks.h"
#include "format/nettrace/universal/naming.h"
#include "format/nettrace/universal/waits.h"
#include "protocol/own_events.h"
#include "runtime/dotnet/events.h"
#include "runtime/dotnet_trace/occurrences.h"

#define MAX_PROCESSES 500000

/* More is a fault of the file; capping it keeps sums from wrapping. */
#define MAX_TOTAL_WEIGHT ((uint64_t)1 << 60)

struct universal_trace {
	struct profile *profile;
	struct universal_system system;
	uint64_t interval_ns, ticks_per_second;
	bool has_interval;

	/* Apart from the profile's, which EventPipe's samples may be filling. */
	struct series series[SAMPLE_KINDS];
	struct idmap stacks; /* by process and version; the ids are those in the series */
	id_list stack_threads; /* see universal_name_stacks() */
	size_t stack_nodes;
	id_list event_stacks; /* the profile's, for the first of ->stacks */
	uint64_t cpu_samples, switches, others, total_weight;

	struct leaks leaks;
	struct universal_waits waits;
	struct occurrences occurrences;
	uint64_t dotnet_pid;
	bool has_dotnet_pid, has_other_dotnet_samples;
};

static const struct {
	const char *provider, *name;
	enum universal_role role;
} known[] = {
	{ UNIVERSAL_EVENTS_PROVIDER, "cpu", UNIVERSAL_CPU },
	{ UNIVERSAL_EVENTS_PROVIDER, "cswitch", UNIVERSAL_SWITCH },
	{ UNIVERSAL_SYSTEM_PROVIDER, "ExistingProcess", UNIVERSAL_PROCESS },
	{ UNIVERSAL_SYSTEM_PROVIDER, "ProcessCreate", UNIVERSAL_PROCESS },
	{ UNIVERSAL_SYSTEM_PROVIDER, "ProcessMapping", UNIVERSAL_MAPPING },
	{ UNIVERSAL_SYSTEM_PROVIDER, "ProcessSymbol", UNIVERSAL_SYMBOL },
	{ OWN_PROVIDER, "Frame", UNIVERSAL_OWN_FRAME },
	{ OWN_PROVIDER, "Sample", UNIVERSAL_OWN_SAMPLE },
	{ OWN_PROVIDER, "NativeAllocation", UNIVERSAL_OWN_SAMPLE },
	{ OWN_PROVIDER, "NativeFree", UNIVERSAL_OWN_FREE },
	{ OWN_PROVIDER, "WaitThread", UNIVERSAL_OWN_WAIT },
	{ OWN_PROVIDER, "LockOwner", UNIVERSAL_OWN_WAIT },
	{ OWN_PROVIDER, "Awaiting", UNIVERSAL_OWN_WAIT },
	{ OWN_PROVIDER, "WaitSnapshot", UNIVERSAL_OWN_WAIT },
};

/* one-collect declares each counted string as a single code unit. */
static void correct_strings(struct field *payload, struct arena *arena)
{
	static const struct field unit = { .name = "", .type = FIELD_CHAR, .size = 1 };
	struct field *fields = arena_alloc(arena, payload->child_count * sizeof(*fields));

	for (size_t i = 0; i < payload->child_count; i++) {
		fields[i] = payload->children[i];
		if (fields[i].type == unit.type && fields[i].size == unit.size)
			fields[i] = (struct field){ fields[i].name, FIELD_ARRAY, 0, 1, &unit };
	}
	payload->children = fields;
}

void universal_describe(struct event_schema *schema, struct arena *arena)
{
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (!strcmp(known[i].provider, schema->provider) &&
		    !strcmp(known[i].name, schema->name))
			schema->role = known[i].role;
	if (!strcmp(schema->provider, UNIVERSAL_SYSTEM_PROVIDER))
		correct_strings(&schema->payload, arena);
}

static struct series series_like(const struct series *model)
{
	return (struct series){ .kind = model->kind,
				.wanted = model->wanted,
				.is_fallback = model->is_fallback,
				.is_named = model->is_named,
				.by_thread = model->by_thread,
				.range = model->range,
				.has_whole_samples = model->has_whole_samples,
				.timeline = model->timeline ? timeline_create() : NULL };
}

struct universal_trace *universal_trace_create(struct profile *profile, uint64_t interval_ns,
					       uint64_t ticks_per_second)
{
	struct universal_trace *t = NEW(struct universal_trace);

	t->profile = t->occurrences.profile = profile;
	t->has_interval = interval_ns;
	t->interval_ns = interval_ns ?: NS_PER_MS;
	t->ticks_per_second = ticks_per_second;
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		t->series[kind] = series_like(&profile->series[kind]);
	return t;
}

void universal_trace_destroy(struct universal_trace *trace)
{
	if (!trace)
		return;
	universal_system_deinit(&trace->system);
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		series_deinit(&trace->series[kind]);
	leaks_deinit(&trace->leaks);
	universal_waits_deinit(&trace->waits);
	occurrences_deinit(&trace->occurrences);
	idmap_deinit(&trace->stacks);
	id_list_deinit(&trace->event_stacks);
	id_list_deinit(&trace->stack_threads);
	free(trace);
}

static size_t count_nodes(const struct address_stacks *set)
{
	return stacks_count(&set->tree) + set->versions.count;
}

static uint32_t intern_stack(struct universal_trace *t, struct universal_process *process,
			     const void *addresses, size_t size, uint64_t time_ns)
{
	struct address_stacks *set = &process->stacks;
	size_t nodes = count_nodes(set);
	uint32_t handle =
		address_stacks_intern(set, addresses, size, t->profile->info.pointer_size);
	uint32_t version = address_stacks_at(set, handle, time_ns);

	t->stack_nodes += count_nodes(set) - nodes;
	return idmap_intern(&t->stacks,
			    idmap_pair((uint32_t)(process - t->system.processes.items), version));
}

uint32_t universal_trace_stack(struct universal_trace *trace, const struct event *event,
			       const void *addresses, size_t size)
{
	return intern_stack(trace, universal_system_process(&trace->system, event->pid), addresses,
			    size, event->time_ns) +
	       1;
}

uint32_t universal_trace_name_stack(void *trace, uint32_t handle, uint64_t time_ns)
{
	struct universal_trace *t = trace;

	(void)time_ns;
	if (handle > t->event_stacks.count) {
		id_list_deinit(&t->event_stacks);
		t->event_stacks.items = universal_name_stacks(&t->system, &t->stacks,
							      &t->stack_threads, false, t->profile);
		t->event_stacks.count = t->stacks.keys.count;
	}
	return t->event_stacks.items[handle - 1];
}

/* The value of a CPU sample is a number of intervals, and that of a switch the ticks spent off. */
static uint64_t weigh(const struct universal_trace *t, uint32_t role, unsigned __int128 value)
{
	if (role != UNIVERSAL_OWN_SAMPLE && t->profile->raw)
		value = t->interval_ns;
	else if (role == UNIVERSAL_CPU)
		value *= t->interval_ns;
	else if (role == UNIVERSAL_SWITCH)
		value = value * NS_PER_S / t->ticks_per_second;
	return (uint64_t)MIN(value, MAX_TOTAL_WEIGHT - t->total_weight);
}

bool universal_trace_wants_sample(const struct universal_trace *trace, uint32_t role)
{
	return universal_role_is_sample(role) || role == UNIVERSAL_OWN_WAIT ||
	       occurrences_want(&trace->occurrences, role);
}

static void take_occurrence(struct universal_trace *t, const struct event *event,
			    struct universal_process *process, const void *addresses, size_t size)
{
	struct occurrence occurrence;

	if (!occurrences_read(&t->occurrences, event, &occurrence))
		return;
	occurrence.stack = intern_stack(t, process, addresses, size, event->time_ns);
	occurrences_add(&t->occurrences, &occurrence);
}

static void take_sample(struct universal_trace *trace, const struct event *event,
			struct universal_process *process, const void *addresses, size_t size)
{
	struct cursor c = cursor_over(event->payload, event->payload_size);
	uint32_t role = event->schema->role;
	bool is_cpu = role == UNIVERSAL_CPU, is_own = role == UNIVERSAL_OWN_SAMPLE;
	uint64_t kind = is_own ? cursor_varint(&c) : is_cpu ? SAMPLE_CPU : SAMPLE_WALL;
	struct series *wall = &trace->series[SAMPLE_WALL];
	struct sample sample = { profile_thread(trace->profile, event->tid), 0, 1,
				 weigh(trace, role, cursor_varint(&c)) };

	trace->occurrences.has_timed_samples |= !is_own;
	++*(is_own ? &trace->others : is_cpu ? &trace->cpu_samples : &trace->switches);
	bool is_wanted = kind < SAMPLE_OWN && trace->series[kind].wanted;

	if (!sample.weight || !(is_wanted || (is_cpu && wall->wanted)))
		return;
	trace->total_weight += sample.weight;
	sample.stack = intern_stack(trace, process, addresses, size, event->time_ns);
	while (trace->stack_threads.count <= sample.stack)
		VEC_PUSH(&trace->stack_threads, 0);
	trace->stack_threads.items[sample.stack] = sample.thread + 1;

	/*
	 * one-collect stamps a switch with the time at which the wait began, and we with its end.
	 */
	bool is_at_end = sample_kinds[kind].unit == UNIT_NANOSECONDS &&
			 (role != UNIVERSAL_SWITCH || trace->profile->info.recorder);
	uint64_t start_ns = event->time_ns - (is_at_end ? MIN(sample.weight, event->time_ns) : 0);

	if (is_own && cursor_left(&c)) {
		start_ns = cursor_varint(&c);
		start_ns = MIN(start_ns, MAX_TOTAL_WEIGHT);
	}
	if (kind == SAMPLE_NATIVEMEM && trace->profile->wants_leaks)
		leaks_allocate(&trace->leaks, cursor_varint(&c), &sample, start_ns);
	else if (is_wanted)
		series_add(&trace->series[kind], &sample, start_ns);
	if (is_cpu && wall->wanted)
		series_add(wall, &sample, start_ns);
}

void universal_trace_sample(struct universal_trace *trace, const struct event *event, uint64_t pid,
			    const void *addresses, size_t size)
{
	struct universal_process *process = universal_system_process(&trace->system, pid);

	process->has_samples = true;
	if (universal_role_is_sample(event->schema->role))
		take_sample(trace, event, process, addresses, size);
	else if (event->schema->role == UNIVERSAL_OWN_WAIT)
		universal_waits_take(
			&trace->waits, trace->profile, event,
			size ? intern_stack(trace, process, addresses, size, event->time_ns) + 1 :
			       0);
	else
		take_occurrence(trace, event, process, addresses, size);
}

bool universal_trace_event(struct universal_trace *trace, const struct event *event, uint64_t pid)
{
	uint32_t role = event->schema->role;

	if (role == UNIVERSAL_OWN_FREE) {
		struct cursor c = cursor_over(event->payload, event->payload_size);

		leaks_free(&trace->leaks, cursor_varint(&c));
		return false;
	}
	if (role >= UNIVERSAL_CPU || dotnet_role_names_code(role))
		universal_system_read(&trace->system, universal_system_process(&trace->system, pid),
				      event);
	occurrences_note_rundown(&trace->occurrences, event);
	occurrences_note_type(&trace->occurrences, event);
	if (role != DOTNET_SAMPLE && !dotnet_role_names_code(role))
		return role != DOTNET_IGNORED && role < UNIVERSAL_CPU;
	if (!trace->has_dotnet_pid)
		trace->dotnet_pid = pid;
	trace->has_dotnet_pid = true;
	trace->has_other_dotnet_samples |= role == DOTNET_SAMPLE && pid != trace->dotnet_pid;
	return pid == trace->dotnet_pid;
}

struct error *universal_trace_check_limits(const struct universal_trace *trace)
{
	TRY(profile_check_stack_nodes(trace->profile, trace->stack_nodes));
	if (trace->system.processes.count > MAX_PROCESSES)
		return error_create(ERROR_BAD_INPUT,
				    "it has more than the limit of 500,000 processes");
	return NULL;
}

/* Returns how many processes have samples. */
static size_t describe_processes(const struct universal_trace *t, struct trace_info *info)
{
	const struct universal_process *sampled = NULL;
	size_t count = 0;

	info->methods = t->system.symbols.count + t->system.own_frames.frames.count;
	VEC_EACH (process, &t->system.processes) {
		info->methods += process->methods.methods.count;
		count += process->has_samples;
		sampled = process->has_samples ? process : sampled;
	}
	if (info->recorder)
		return count;
	/* What a runtime said of itself may be of any process. */
	if (t->system.processes.count > 1)
		mem_replace(&info->command, NULL);
	info->pid = count == 1 ? sampled->pid : 0;
	if (count == 1 && !info->command)
		trace_info_set(&info->command, strtab_get(&t->system.strings, sampled->name));
	return count;
}

static void publish(struct universal_trace *t, struct series *series, const uint32_t *named)
{
	struct series replaced = t->profile->series[series->kind];

	series->why_empty = series->why_empty ?: replaced.why_empty;
	if (!sample_kind_is_timed(series->kind))
		series->estimate = replaced.estimate;
	series_renumber(series, named, t->stacks.keys.count);
	t->profile->series[series->kind] = *series;
	*series = replaced;
}

static bool wants_samples(const struct universal_trace *t)
{
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		if (t->series[kind].wanted)
			return true;
	return false;
}

/* `info` wants exceptions only to count them. */
static bool shows_stacks(const struct universal_trace *t)
{
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		if (t->profile->series[kind].is_named ||
		    (kind != SAMPLE_EXCEPTION && t->series[kind].wanted))
			return true;
	return false;
}

static struct error *finish_without_samples(const struct universal_trace *t)
{
	struct trace_info *info = &t->profile->info;

	if (info->recorder) {
		trace_info_set(
			&info->no_samples_reason,
			info->damage ?
				"none came before the damage" :
			!strcmp(info->engine ?: "", "metrics") ?
				"it holds only metrics, which `sideflame stats` shows" :
				"the process used next to no CPU time; -e wall shows where it waits");
		return NULL;
	}
	if (t->has_other_dotnet_samples && shows_stacks(t))
		return error_create(
			ERROR_BAD_INPUT,
			"it mixes EventPipe's samples and methods of several processes; "
			"record one process, or use collect-linux's cpu-sampling");
	if (info->samples)
		info->pid = t->dotnet_pid;
	if (info->samples || !t->system.mappings.count)
		return NULL;
	trace_info_set(&info->engine, "universal");
	if (!info->damage)
		trace_info_set(&info->no_samples_reason,
			       "it was recorded without collect-linux's cpu-sampling or "
			       "thread-time profile, or nothing ran");
	return NULL;
}

static void note_estimates(struct universal_trace *t)
{
	const struct trace_info *info = &t->profile->info;
	struct series *wall = &t->series[SAMPLE_WALL];

	t->series[SAMPLE_CPU].estimate = wall->estimate = NULL;
	if (t->cpu_samples && !t->has_interval)
		t->series[SAMPLE_CPU].estimate = wall->estimate = "that takes each sample for 1 ms";
	t->profile->info.has_only_cpu = info->recorder && !t->switches && !info->has_waits;
	if (!t->switches && !info->has_waits)
		wall->estimate = "without any waits, as the trace has no context switches";
	else if (t->profile->raw)
		wall->estimate = "that counts each wait as one sample, however long";
	else if (!t->cpu_samples && !info->recorder)
		wall->estimate = "of the waits alone, as the trace has no CPU samples";
}

static void name_samples(struct universal_trace *t, bool is_measured, bool with_labels)
{
	SCOPED(mem_drop)
	uint32_t *named = universal_name_stacks(&t->system, &t->stacks, &t->stack_threads,
						with_labels, t->profile);

	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		if (t->series[kind].wanted &&
		    (sample_kind_is_timed(kind) ?
			     is_measured :
			     t->series[kind].count || t->series[kind].why_empty))
			publish(t, &t->series[kind], named);
	occurrences_finish(&t->occurrences, named);
	universal_waits_publish(&t->waits, t->profile, named);
}

struct error *universal_trace_finish(struct universal_trace *trace)
{
	struct trace_info *info = &trace->profile->info;

	if (!trace->cpu_samples && (info->samples || !(trace->switches + trace->others))) {
		if (wants_samples(trace))
			name_samples(trace, false, trace->system.processes.count > 1);
		return finish_without_samples(trace);
	}
	size_t processes = describe_processes(trace, info);

	info->samples = trace->cpu_samples + trace->switches + trace->others;
	info->interval_ns = (trace->cpu_samples || info->recorder) && trace->has_interval ?
				    info->told_interval_ns ?: trace->interval_ns :
				    0;
	if (!info->recorder)
		trace_info_set(&info->engine, "universal");
	trace_info_set(&info->unnamed_reason,
		       info->damage || info->lost_events ?
			       "their symbols may be in what the trace has lost" :
			       "the recorder found no symbols for that code");
	if (!wants_samples(trace))
		return NULL;
	note_estimates(trace);
	if (trace->profile->wants_leaks)
		leaks_finish(&trace->leaks, &trace->series[SAMPLE_NATIVEMEM]);
	name_samples(trace, true, processes > 1);
	return NULL;
}

void universal_trace_publish(struct universal_trace *trace)
{
	error_ignore(universal_trace_finish(trace));
	universal_waits_deinit(&trace->waits);
	idmap_deinit(&trace->stacks);
	trace->stack_nodes = trace->stack_threads.count = 0;
	VEC_EACH (process, &trace->system.processes) {
		address_stacks_deinit(&process->stacks);
		process->stacks = (struct address_stacks){ 0 };
	}
}
