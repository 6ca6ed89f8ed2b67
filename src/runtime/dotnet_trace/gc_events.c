/*
 * A blocking collection is SuspendEEBegin, GCStart, a history for each heap, GCEnd, HeapStats and
 * RestartEEEnd. A background one starts the same way, often with a young collection in the same
 * pause; has a second pause of its own; and ends outside any, after other young collections.
 */
#include "runtime/dotnet_trace/gc_events.h"

#include "base/cursor.h"
#include "runtime/dotnet/events.h"

#define MAX_WAITING 65536
#define TYPE_BACKGROUND 1

enum { SUSPEND_FOR_GC = 1, SUSPEND_FOR_GC_PREPARATION = 6 };

/* Where new objects go: generation 0, or the heaps of large and of pinned objects. */
enum allocation_space { SMALL_OBJECTS, LARGE_OBJECTS, ALLOCATION_SPACES };

struct gc_piece {
	uint64_t time_ns, order, pid, tid;
	uint32_t id; /* the event's */
	uint32_t number, depth, reason, type;
	uint64_t size;
	uint64_t objects_before[ALLOCATION_SPACES], objects_after[ALLOCATION_SPACES];
};

struct collection {
	bool is_open, has_ended, has_pause, has_history;
	uint32_t number;
	struct record record;
	uint64_t objects_before[ALLOCATION_SPACES], objects_after[ALLOCATION_SPACES];
};

struct gc_process {
	struct collection foreground, background;
	bool is_paused;
	struct record pause;
	bool knows_objects[ALLOCATION_SPACES];
	uint64_t objects[ALLOCATION_SPACES]; /* that the last collection left */
};

/* By number, as TraceEvent and PerfView spell them. */
static const struct {
	const char *name;
	enum gc_cause cause;
} reasons[] = {
	{ "AllocSmall", CAUSE_ALLOCATION },
	{ "Induced", CAUSE_INDUCED },
	{ "LowMemory", CAUSE_LOW_MEMORY },
	{ "Empty", CAUSE_OTHER },
	{ "AllocLarge", CAUSE_LARGE_OBJECT },
	{ "OutOfSpaceSOH", CAUSE_ALLOCATION },
	{ "OutOfSpaceLOH", CAUSE_LARGE_OBJECT },
	{ "InducedNotForced", CAUSE_INDUCED },
	{ "Internal", CAUSE_OTHER },
	{ "InducedLowMemory", CAUSE_LOW_MEMORY },
	{ "InducedCompacting", CAUSE_INDUCED },
	{ "LowMemoryHost", CAUSE_LOW_MEMORY },
	{ "PMFullGC", CAUSE_LOW_MEMORY },
	{ "LowMemoryHostBlocking", CAUSE_LOW_MEMORY },
	{ "BGCTuningSOH", CAUSE_OTHER },
	{ "BGCTuningLOH", CAUSE_OTHER },
	{ "BGCStepping", CAUSE_OTHER },
	{ "InducedAggressive", CAUSE_INDUCED },
};

void gc_events_deinit(struct gc_events *all)
{
	free(all->pieces.items);
	idmap_deinit(&all->pids);
	idmap_deinit(&all->tids);
	free(all->processes.items);
	free(all->threads.items);
}

static uint64_t less(uint64_t a, uint64_t b)
{
	return a - MIN(a, b);
}

/* The size before, and that of the objects alone, which leaves out two kinds of free space. */
static uint64_t read_space(struct cursor *c, size_t width, uint64_t *objects_out)
{
	uint64_t size = cursor_le(c, width), free_list = cursor_le(c, width);

	*objects_out = less(less(size, free_list), cursor_le(c, width));
	return size;
}

static bool read_history(struct gc_piece *piece, struct cursor c, size_t width)
{
	cursor_bytes(&c, 2 + 7 * width + 6 * sizeof(uint32_t));
	size_t generations = cursor_count(&c, 10 * width);

	for (size_t generation = 0; generation < generations; generation++) {
		enum allocation_space allocation_space = generation ? LARGE_OBJECTS : SMALL_OBJECTS;
		uint64_t before, after;

		piece->size += read_space(&c, width, &before);
		read_space(&c, width, &after);
		cursor_bytes(&c, 4 * width);
		if (generation == 1 || generation == 2)
			continue;
		piece->objects_before[allocation_space] += before;
		/* A collection of generation 0 may leave the sizes of the large heaps unset. */
		piece->objects_after[allocation_space] += after || !generation ? after : before;
	}
	return generations;
}

static void read_heap_stats(struct gc_piece *piece, struct cursor c)
{
	for (int generation = 0; generation < 4; generation++) {
		piece->size += cursor_u64(&c);
		cursor_u64(&c); /* what was promoted */
	}
	cursor_bytes(&c, 30);
	piece->size += cursor_u64(&c); /* pinned objects, from .NET 5 on */
}

/* The sampler stops all threads with the same events, a thousand times a second. */
static bool is_pause_for_gc(struct gc_events *all, const struct event *event, struct cursor c)
{
	struct gc_thread *thread = IDMAP_ITEM(&all->tids, &all->threads, event->tid);
	bool is_for_gc = thread->stops_for_gc;

	if (event->schema->id == RUNTIME_SUSPEND_BEGIN) {
		uint16_t reason = cursor_u16(&c);

		is_for_gc = reason == SUSPEND_FOR_GC || reason == SUSPEND_FOR_GC_PREPARATION;
		*thread = (struct gc_thread){ .stops_for_gc = is_for_gc };
		return is_for_gc;
	}
	if (event->schema->id == RUNTIME_SUSPEND_END) {
		thread->stopped_ns = is_for_gc ? 0 : event->time_ns;
		return false;
	}
	if (thread->stopped_ns)
		all->profile->records->sampler_pause_ns += less(event->time_ns, thread->stopped_ns);
	*thread = (struct gc_thread){ 0 };
	return is_for_gc;
}

bool gc_events_take(struct gc_events *all, const struct event *event)
{
	struct cursor c = cursor_over(event->payload, event->payload_size);
	struct gc_piece piece = { event->time_ns, all->piece_count++, event->pid, event->tid,
				  event->schema->id };

	switch (piece.id) {
	case RUNTIME_SUSPEND_BEGIN:
	case RUNTIME_SUSPEND_END:
	case RUNTIME_RESTART_END:
		if (!is_pause_for_gc(all, event, c))
			return true;
		break;
	case RUNTIME_GC_START:
		piece.number = cursor_u32(&c);
		piece.depth = event_schema_is_since(event->schema, 1) ? cursor_u32(&c) : UINT32_MAX;
		piece.reason = cursor_u32(&c);
		piece.type = cursor_u32(&c);
		break;
	case RUNTIME_GC_END:
		piece.number = cursor_u32(&c);
		break;
	case RUNTIME_HEAP_STATS:
		read_heap_stats(&piece, c);
		break;
	case RUNTIME_HEAP_HISTORY:
		if (!event_schema_is_since(event->schema, 3) ||
		    !read_history(&piece, c, all->profile->info.pointer_size == 4 ? 4 : 8))
			return true;
		break;
	default:
		return false;
	}
	VEC_PUSH(&all->pieces, piece);
	return true;
}

/* A background collection leaves generation 0 to the next young one. */
static void weigh_allocations(struct gc_process *process, struct collection *gc)
{
	bool is_background = gc == &process->background;

	for (enum allocation_space n = is_background ? LARGE_OBJECTS : SMALL_OBJECTS;
	     n < ALLOCATION_SPACES; n++) {
		if (process->knows_objects[n] && gc->has_history)
			gc->record.amount += less(gc->objects_before[n], process->objects[n]);
		process->knows_objects[n] = gc->has_history;
		process->objects[n] = gc->objects_after[n];
	}
}

static void label_pause(struct record *pause, struct collection *gc)
{
	pause->name = gc->record.name;
	pause->detail = gc->record.detail;
	pause->generation = gc->record.generation;
	pause->cause = gc->record.cause;
	pause->flags = gc->record.flags;
	gc->has_pause = true;
}

static void close_collection(struct records *records, struct gc_process *process,
			     struct collection *gc)
{
	if (!gc->is_open)
		return;
	weigh_allocations(process, gc);
	records_add(records, &gc->record);
	/* Without suspend and restart events, the GC's own duration stands for its pause. */
	if (!gc->has_pause && gc->has_ended && gc == &process->foreground) {
		struct record pause = { RECORD_PAUSE, gc->record.time_ns, gc->record.tid,
					.duration_ns = gc->record.duration_ns };

		label_pause(&pause, gc);
		records_add(records, &pause);
	}
	gc->is_open = false;
}

static void start_collection(struct profile *profile, struct gc_process *process,
			     const struct gc_piece *piece)
{
	static const char *const names[] = { "gen0", "gen1", "gen2" };
	bool is_background = piece->type == TYPE_BACKGROUND;
	struct collection *gc = is_background ? &process->background : &process->foreground;
	struct record record = { RECORD_GC, piece->time_ns, piece->tid,
				 .flags = is_background ? RECORD_CONCURRENT : 0 };

	close_collection(profile->records, process, &process->foreground);
	close_collection(profile->records, process, gc);
	if (piece->depth < ARRAY_SIZE(names)) {
		record.generation = (uint8_t)(GENERATION_YOUNG + piece->depth);
		record.detail = profile_string(profile, names[piece->depth]);
	}
	if (piece->reason < ARRAY_SIZE(reasons)) {
		record.name = profile_string(profile, reasons[piece->reason].name);
		record.cause = reasons[piece->reason].cause;
	}
	*gc = (struct collection){ .is_open = true, .number = piece->number, .record = record };
	if (process->is_paused)
		label_pause(&process->pause, gc);
}

static void begin_pause(struct records *records, struct gc_process *process,
			const struct gc_piece *piece)
{
	close_collection(records, process, &process->foreground);
	if (process->background.has_ended)
		close_collection(records, process, &process->background);
	process->is_paused = true;
	process->pause = (struct record){ RECORD_PAUSE, piece->time_ns, piece->tid };
	if (process->background.is_open)
		label_pause(&process->pause, &process->background);
}

static void end_pause(struct records *records, struct gc_process *process, uint64_t time_ns)
{
	if (!process->is_paused)
		return;
	process->is_paused = false;
	process->pause.duration_ns = less(time_ns, process->pause.time_ns);
	records_add(records, &process->pause);
	close_collection(records, process, &process->foreground);
}

static void apply(struct gc_events *all, const struct gc_piece *piece)
{
	struct gc_process *process = IDMAP_ITEM(&all->pids, &all->processes, piece->pid);
	struct records *records = all->profile->records;
	struct collection *gc = process->foreground.is_open ? &process->foreground :
							      &process->background;

	if (piece->id == RUNTIME_SUSPEND_BEGIN) {
		begin_pause(records, process, piece);
	} else if (piece->id == RUNTIME_RESTART_END) {
		end_pause(records, process, piece->time_ns);
	} else if (piece->id == RUNTIME_GC_START) {
		all->has_run_out |= !piece->reason && process->foreground.number;
		start_collection(all->profile, process, piece);
	} else if (piece->id == RUNTIME_GC_END) {
		gc = gc->number == piece->number ? gc : &process->background;
		if (gc->number != piece->number)
			return;
		gc->has_ended = true;
		gc->record.duration_ns = less(piece->time_ns, gc->record.time_ns);
	} else if (piece->id == RUNTIME_HEAP_STATS) {
		gc->record.heap_after = gc->record.heap_after ?: piece->size;
	} else {
		gc->has_history = true;
		gc->record.heap_before += piece->size;
		for (enum allocation_space n = 0; n < ALLOCATION_SPACES; n++) {
			gc->objects_before[n] += piece->objects_before[n];
			gc->objects_after[n] += piece->objects_after[n];
		}
	}
}

static int by_time(const void *left, const void *right)
{
	const struct gc_piece *a = left, *b = right;

	return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->order, b->order);
}

void gc_events_settle(struct gc_events *all, uint64_t time_ns)
{
	size_t done = 0;

	if (all->pieces.count > MAX_WAITING)
		time_ns = UINT64_MAX;
	if (!time_ns)
		return;
	VEC_SORT(&all->pieces, by_time);
	for (; done < all->pieces.count && all->pieces.items[done].time_ns < time_ns; done++)
		apply(all, &all->pieces.items[done]);
	VEC_SHIFT(&all->pieces, done);
}

void gc_events_finish(struct gc_events *all)
{
	gc_events_settle(all, UINT64_MAX);
	VEC_EACH (process, &all->processes) {
		close_collection(all->profile->records, process, &process->foreground);
		close_collection(all->profile->records, process, &process->background);
	}
}
