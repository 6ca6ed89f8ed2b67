#include "model/kind.h"

#include "base/mem.h"

#include <fnmatch.h>
#include <linux/perf_event.h>

#define SOFTWARE(event) .perf.type = PERF_TYPE_SOFTWARE, .perf.config = PERF_COUNT_SW_##event
#define HARDWARE(event) .perf.type = PERF_TYPE_HARDWARE, .perf.config = PERF_COUNT_HW_##event

const char *const weight_unit_names[WEIGHT_UNITS] = { "nanoseconds", "bytes", "count" };

/* The aliases are those of Go, Pyroscope, Datadog, async-profiler and perf. */
const struct sample_kind_info sample_kinds[SAMPLE_KINDS] = {
	[SAMPLE_CPU] = { "cpu", "CPU time", UNIT_NANOSECONDS, ORIGIN_TIMER, "*cpu* *clock*",
			 .cpu_ns = 1 },
	[SAMPLE_WALL] = { "wall", "wall-clock time", UNIT_NANOSECONDS, ORIGIN_TIMER,
			  "*wall* *off_cpu*" },
	[SAMPLE_ALLOC] = { "alloc", "allocated bytes", UNIT_BYTES, ORIGIN_RUNTIME, "*alloc*" },
	[SAMPLE_LOCK] = { "lock", "time waiting for locks", UNIT_NANOSECONDS, ORIGIN_RUNTIME,
			  "*delay* *mutex* lock* *[!c]lock*" },
	[SAMPLE_EXCEPTION] = { "exception", "exceptions", UNIT_COUNT, ORIGIN_RUNTIME,
			       "*exception*" },
	[SAMPLE_RETAINED] = { "retained", "retained memory", UNIT_BYTES, .counted = "objects" },
	[SAMPLE_PAGE_FAULTS] = { "page-faults", "page faults", UNIT_COUNT, ORIGIN_PERF,
				 "page?faults faults", SOFTWARE(PAGE_FAULTS) },
	[SAMPLE_MAJOR_FAULTS] = { "major-faults", "major page faults", UNIT_COUNT, ORIGIN_PERF,
				  SOFTWARE(PAGE_FAULTS_MAJ) },
	[SAMPLE_CONTEXT_SWITCHES] = { "context-switches", "context switches", UNIT_COUNT,
				      ORIGIN_PERF, "context?switches cs",
				      SOFTWARE(CONTEXT_SWITCHES), .perf.needs_kernel = true },
	[SAMPLE_CYCLES] = { "cycles", "cycles", UNIT_COUNT, ORIGIN_PERF, "cpu?cycles cycles_event",
			    HARDWARE(CPU_CYCLES), .cpu_ns = 1 },
	[SAMPLE_INSTRUCTIONS] = { "instructions", "instructions", UNIT_COUNT, ORIGIN_PERF,
				  HARDWARE(INSTRUCTIONS) },
	[SAMPLE_CACHE_MISSES] = { "cache-misses", "cache misses", UNIT_COUNT, ORIGIN_PERF,
				  HARDWARE(CACHE_MISSES) },
	[SAMPLE_BRANCH_MISSES] = { "branch-misses", "branch misses", UNIT_COUNT, ORIGIN_PERF,
				   HARDWARE(BRANCH_MISSES) },
	[SAMPLE_NATIVEMEM] = { "nativemem", "native memory allocated", UNIT_BYTES, ORIGIN_HOOKS,
			       "malloc*" },
	[SAMPLE_AWAIT] = { "await", "time awaiting", UNIT_NANOSECONDS, ORIGIN_PENDING },
	[SAMPLE_OWN] = { "samples", "samples", UNIT_COUNT, .cpu_ns = NS_PER_MS },
};

static bool has_alias(enum sample_kind kind, const char *name)
{
	SCOPED(mem_drop) char *aliases = mem_strdup(sample_kinds[kind].aliases ?: "");

	for (char *rest = aliases, *alias; (alias = strsep(&rest, " "));)
		if (*alias && !fnmatch(alias, name, FNM_CASEFOLD))
			return true;
	return false;
}

enum sample_kind sample_kind_find(const char *name)
{
	for (enum sample_kind kind = 0; kind < SAMPLE_OWN; kind++)
		if (sample_kinds[kind].origin != ORIGIN_FILE &&
		    (!strcasecmp(name, sample_kinds[kind].name) ||
		     (sample_kind_is_perf_event(kind) && has_alias(kind, name))))
			return kind;
	return SAMPLE_OWN;
}

/* Later rows have the narrower aliases: "wall_clock" is not CPU time. */
enum sample_kind sample_kind_guess(const char *name, enum weight_unit unit)
{
	for (enum sample_kind kind = SAMPLE_OWN; kind--;)
		if (sample_kinds[kind].unit == unit &&
		    (!strcasecmp(name, sample_kinds[kind].name) || has_alias(kind, name)))
			return kind;
	return SAMPLE_OWN;
}
