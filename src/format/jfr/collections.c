#include "format/jfr/collections.h"

#include "base/text.h"

#define MAX_PIECES 200000

/* The collectors that are not here look at the whole heap, and stop the application to do so. */
static const struct collector {
	const char *name;
	enum generation generation;
	bool is_concurrent;
	bool runs_between; /* the young ones, whose sizes are then the ones that tell of allocation
			    */
} collectors[] = {
	{ "G1New", GENERATION_YOUNG },
	{ "ParallelScavenge", GENERATION_YOUNG },
	{ "DefNew", GENERATION_YOUNG },
	{ "ParNew", GENERATION_YOUNG },
	{ "ZGC Minor", GENERATION_YOUNG, true },
	{ "ZGC Major", GENERATION_OLD, true },
	{ "Z", GENERATION_OLD, true },
	{ "Shenandoah", GENERATION_OLD, true },
	{ "G1Old", GENERATION_OLD, true, true },
	{ "ConcurrentMarkSweep", GENERATION_OLD, true, true },
	{ NULL, GENERATION_OLD },
};

/* By how they start: gcCause.cpp in openjdk/jdk. */
static const struct {
	const char *start;
	enum gc_cause cause;
} causes[] = {
	{ "Allocation Stall", CAUSE_LOW_MEMORY },
	{ "Allocation ", CAUSE_ALLOCATION },
	{ "G1 Evacuation Pause", CAUSE_ALLOCATION },
	{ "G1 Preventive", CAUSE_ALLOCATION },
	{ "GCLocker", CAUSE_ALLOCATION },
	{ "Concurrent GC", CAUSE_ALLOCATION },
	{ "High Usage", CAUSE_ALLOCATION },
	{ "Ergonomics", CAUSE_ALLOCATION },
	{ "G1 Humongous", CAUSE_LARGE_OBJECT },
	{ "G1 Compaction Pause", CAUSE_LOW_MEMORY },
	{ "Last ditch", CAUSE_LOW_MEMORY },
	{ "System.gc()", CAUSE_INDUCED },
	{ "Diagnostic Command", CAUSE_INDUCED },
	{ "JvmtiEnv", CAUSE_INDUCED },
	{ "Heap ", CAUSE_INDUCED },
};

void jfr_collections_add(struct jfr_collections *all, const struct jfr_gc_piece *piece)
{
	VEC_PUSH(&all->pieces, *piece);
	if (all->pieces.count > MAX_PIECES)
		jfr_collections_join(all, true);
}

static const struct collector *describe(const struct profile *profile,
					const struct jfr_gc_piece *whole, struct record *gc)
{
	const char *name = strtab_get(&profile->strings, whole->collector);
	const struct collector *collector = collectors;

	while (collector->name && strcmp(collector->name, name) != 0)
		collector++;
	*gc = (struct record){
		RECORD_GC,
		whole->time_ns,
		whole->tid,
		.duration_ns = whole->duration_ns,
		.name = whole->cause,
		.detail = whole->collector,
		.generation = collector->generation,
		.flags = collector->is_concurrent ? RECORD_CONCURRENT : 0,
	};
	for (size_t i = ARRAY_SIZE(causes); i--;)
		if (text_starts_with(strtab_get(&profile->strings, whole->cause), causes[i].start))
			gc->cause = causes[i].cause;
	return collector;
}

static void add_pause(struct records *records, struct record gc, uint64_t time_ns,
		      uint64_t duration_ns)
{
	gc.kind = RECORD_PAUSE;
	gc.time_ns = time_ns;
	gc.duration_ns = duration_ns;
	gc.amount = gc.heap_before = gc.heap_after = 0;
	records_add(records, &gc);
}

/* The pieces from @first to @end have one id, and are in order of kind. */
static void add_collection(struct jfr_collections *all, const struct jfr_gc_piece *first,
			   const struct jfr_gc_piece *end)
{
	struct records *records = all->profile->records;
	struct record gc = { .tid = first->tid };
	const struct collector *collector =
		first->kind == JFR_GC_WHOLE ? describe(all->profile, first, &gc) : NULL;

	for (const struct jfr_gc_piece *piece = first; piece < end; piece++) {
		if (piece->kind == JFR_GC_BEFORE)
			gc.heap_before = gc.heap_before ?: piece->amount;
		else if (piece->kind == JFR_GC_AFTER)
			gc.heap_after = piece->amount;
		else if (piece->kind == JFR_GC_PAUSE)
			add_pause(records, gc, piece->time_ns, piece->duration_ns);
	}
	if (!collector)
		return;
	if (!collector->runs_between) {
		gc.amount = all->heap ? gc.heap_before - MIN(gc.heap_before, all->heap) : 0;
		all->heap = gc.heap_after;
		gc.flags |= collector->is_concurrent ? RECORD_PARTIAL : 0;
	}
	/* Recordings that overlap may each have the same one, and the JDK's tools count both. */
	for (const struct jfr_gc_piece *whole = first; whole < end && whole->kind == JFR_GC_WHOLE;
	     whole++, gc.amount = 0) {
		uint64_t longest_ns = MIN(whole->longest_pause_ns, whole->amount);

		gc.time_ns = whole->time_ns;
		records_add(records, &gc);
		if (end[-1].kind == JFR_GC_PAUSE)
			continue;
		/* Without the events of its pauses, it has only their sum and the longest. */
		if (longest_ns)
			add_pause(records, gc, gc.time_ns, longest_ns);
		if (whole->amount > longest_ns)
			add_pause(records, gc, gc.time_ns + longest_ns, whole->amount - longest_ns);
	}
}

static int by_collection(const void *left, const void *right)
{
	const struct jfr_gc_piece *a = left, *b = right;

	return COMPARE(a->id, b->id)		 ?:
		       COMPARE(a->kind, b->kind) ?:
						   COMPARE(a->time_ns, b->time_ns);
}

void jfr_collections_join(struct jfr_collections *all, bool is_last)
{
	struct jfr_gc_piece *pieces = all->pieces.items;
	size_t kept = 0;

	VEC_SORT(&all->pieces, by_collection);
	for (size_t first = 0, end = 0; first < all->pieces.count; first = end) {
		bool has_waited = true;

		for (; end < all->pieces.count && pieces[end].id == pieces[first].id; end++)
			has_waited &= pieces[end].has_waited;
		if (is_last || has_waited ||
		    (pieces[first].kind == JFR_GC_WHOLE && pieces[end - 1].kind == JFR_GC_PAUSE)) {
			add_collection(all, pieces + first, pieces + end);
			continue;
		}
		for (size_t i = first; i < end; i++) {
			pieces[kept] = pieces[i];
			pieces[kept++].has_waited = true;
		}
	}
	all->pieces.count = kept;
}
