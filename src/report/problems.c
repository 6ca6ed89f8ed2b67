#include "report/problems.h"

#include "report/rules.h"
#include "report/sheet.h"

/* In a shorter time, one burst would pass for a rate. */
#define MIN_DURATION_NS (100 * NS_PER_MS)

#define VERB_MARK "{verb}"

/*
 * Whatever holds up requests also piles up threads, sockets and memory, so stalls come before
 * growth. A full heap makes the GC busy, and a busy GC the processors.
 */
const struct check problem_checks[] = {
	{ "oom_kill", "Killed for memory", "kills for memory", sees_end, find_oom_kill, "alloc",
	  "heap", .is_instant = true },
	{ "process_ended", "Process ended", "exits", sees_end, find_end, .is_instant = true },
	{ "process_stopped", "Process stopped", "freezes", sees_end, find_stop, "wall", "stacks" },
	{ "deadlock", "Deadlock", "deadlocks", sees_deadlocks, find_deadlock, "wall", "stacks",
	  .is_instant = true },
	{ "blocked_finalizer", "Blocked finalizer", "finalizers", sees_waits, find_finalizer,
	  "wall", "stacks" },
	{ "stuck_threads", "Stuck threads", "stuck threads", sees_stuck, find_stuck, "wall",
	  "stacks", .repeats = "blocked_finalizer" },
	{ "stuck_awaits", "Awaits that never end", "stuck awaits", sees_awaits, find_awaits, NULL,
	  "stacks" },
	{ "cpu_throttled", "CPU throttled", "throttling", sees_throttling, find_throttling, "cpu",
	  "profile", .after = "gc_pauses" },
	{ "pool_exhausted", "Exhausted pool", "connection pools", sees_pools, find_exhausted_pool,
	  "wall", "report", "requests", .after = "slow_dependency", .repeats = "stuck_awaits" },
	{ "slow_dependency", "Slow dependency", "slow calls", sees_calls, find_slow_dependency,
	  "wall", "report", "requests" },
	{ "blocked_workers", "Blocked workers", "blocked workers", sees_waits, find_blocked_workers,
	  "wall", "profile", "-e wall", .repeats = "slow_dependency" },
	{ "thread_pool_starvation", "Thread-pool starvation", "pool starvation", sees_starvation,
	  find_starvation, "wall", "report", "threads" },
	{ "hot_lock", "Hot lock", "hot locks", sees_locks, find_hot_lock, "lock", "report", "locks",
	  .repeats = "pool_exhausted" },
	{ "thread_leak", "Leaking threads", "thread leaks", sees_threads, find_thread_leak, "wall",
	  "stacks",
	  .repeats = "stuck_threads pool_exhausted blocked_workers thread_pool_starvation" },
	{ "socket_leak", "Leaking sockets", "socket leaks", sees_sockets, find_socket_leak, NULL,
	  "heap", "--type '*Socket*'" },
	{ "descriptor_leak", "Leaking descriptors", "descriptor leaks", sees_descriptors,
	  find_descriptor_leak, NULL, "heap", "--type '*File*'" },
	{ "heap_growing", "Growing heap", "heap growth", sees_heap_growth, find_heap_growth,
	  "alloc", "heap" },
	{ "native_memory_growing", "Growing native memory", "native growth", sees_native_growth,
	  find_native_growth, NULL, "profile", "-e nativemem --leak" },
	{ "memory_near_limit", "Memory near the limit", "memory limit", sees_memory,
	  find_memory_limit, NULL, "heap", .is_instant = true },
	{ "heap_near_limit", "Heap nearly full", "heap limit", sees_heap_limit, find_heap_limit,
	  NULL, "heap" },
	{ "exception_loop", "Exception loop", "exception loops", sees_exceptions,
	  find_exception_loop, "exception", "report", "exceptions" },
	{ "allocation_storm", "Allocation storm", "allocation storms", sees_allocations, find_storm,
	  "alloc", "report", "alloc" },
	{ "gc_pauses", "GC pauses", "GC pauses", sees_pauses, find_pauses, "alloc", "report",
	  "gc" },
	{ "compiling", "Compiling", "compiling", sees_compiling, find_warm_up, "cpu", "report",
	  "jit" },
	{ "cpu_saturated", "Saturated CPU", "CPU use", sees_cpu, find_saturation, "cpu",
	  "profile" },
	{ 0 },
};

static bool has_time_for(const struct check *check, const struct figures *f)
{
	return check->is_instant || f->duration_ns >= MIN_DURATION_NS;
}

/* Rows have even ranks, which leaves a place below each for its symptoms. */
static size_t rank_of(const struct check *check, bool is_symptom)
{
	const struct check *row = check;

	while (is_symptom && strcmp(row->kind, check->after) != 0)
		row++;
	return 2 * (size_t)(row - problem_checks) + is_symptom;
}

static bool is_said(const problem_list *problems, const struct check *check, uint32_t method)
{
	VEC_EACH (problem, problems)
		if (check->repeats && strstr(check->repeats, problem->kind) &&
		    problem->method == method)
			return true;
	return false;
}

static int by_rank(const void *left, const void *right)
{
	return COMPARE(((const struct problem *)left)->rank, ((const struct problem *)right)->rank);
}

void problems_sort(problem_list *problems)
{
	VEC_SORT(problems, by_rank);
}

problem_list problems_find(struct figures *f)
{
	struct evidence evidence = { f, .stretch = rules_stretch(f) };
	problem_list problems = { 0 };

	waiting_init(&evidence.waiting, f);
	for (const struct check *check = problem_checks; check->kind; check++) {
		struct finding finding = { { check->kind, check->title, .event = check->event,
					     .verb = check->verb, .arguments = check->arguments } };

		if (has_time_for(check, f) && check->find(&finding, &evidence) &&
		    !is_said(&problems, check, finding.problem.method)) {
			finding.problem.text = buffer_take(&finding.text);
			finding.problem.rank = rank_of(check, finding.is_symptom);
			VEC_PUSH(&problems, finding.problem);
		}
		buffer_deinit(&finding.text);
	}
	waiting_deinit(&evidence.waiting);
	problems_sort(&problems);
	return problems;
}

bool problems_checked(const problem_list *problems, const struct check *check,
		      const struct figures *f)
{
	VEC_EACH (problem, problems)
		if (problem->kind == check->kind)
			return true;
	return has_time_for(check, f) && check->is_possible(f);
}

void problems_deinit(problem_list *problems)
{
	VEC_EACH (problem, problems)
		free(problem->text);
	free(problems->items);
}

text_list problems_notes(struct figures *f)
{
	char *texts[] = { note_busy_machine(f), note_uncollected_heap(f) };
	text_list notes = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		if (texts[i])
			VEC_PUSH(&notes, texts[i]);
	return notes;
}

char *problem_command(const struct problem *problem, const struct command_words *words)
{
	const char *mark = words->pattern ? strstr(words->pattern, VERB_MARK) : NULL;
	struct buffer text = { 0 };

	if (!problem->verb)
		return NULL;
	if (mark)
		buffer_printf(&text, "%.*s%s%s", (int)(mark - words->pattern), words->pattern,
			      problem->verb, mark + strlen(VERB_MARK));
	else if (words->input && !strcmp(problem->verb, "report"))
		buffer_printf(&text, "sideflame report %s", words->input);
	else
		buffer_printf(&text, "sideflame %s %s", problem->verb, words->process ?: "PID");
	if (problem->arguments)
		buffer_printf(&text, " %s", problem->arguments);
	return buffer_take(&text);
}
