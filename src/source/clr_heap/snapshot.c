#include "source/clr_heap/snapshot.h"

#include "base/units.h"
#include "base/wait.h"
#include "runtime/clr/walker.h"
#include "target/pause.h"

#include <errno.h>
#include <inttypes.h>
#include <time.h>

#define SAMPLES 32
#define SAMPLE_SIZE (128 * KIB)
#define ROOTS_NS (2 * NS_PER_MS)
#define RETRY_NS (5 * NS_PER_MS)
#define MAX_FAILURES 12

/* Without a pause, the GC is looked at this often, so that a lost attempt ends early. */
#define CHECK_NS (100 * NS_PER_MS)

/* How an attempt ends. */
enum outcome { WHOLE, GC_AT_WORK, GC_CAME, NO_SENSE };

/* What reading a part of the heap takes, and yields. */
struct effort {
	double ns, objects, references;
};

struct snapshot {
	const struct heap_request *request;
	struct heap_walker walker;
	struct pause pause;
	bool may_stop;
	struct effort estimates[GC_SPACES];
	uint64_t paused_ns, checked_ns;
	bool ran_meanwhile;
	const char *why_not_stopped;
};

static struct effort effort_so_far(const struct heap_graph *graph)
{
	return (struct effort){ (double)wait_clock_ns(CLOCK_THREAD_CPUTIME_ID), graph->count,
				graph->reference_count };
}

/* Read the start of regions that are spread evenly over the space. A GC can only spoil a sample. */
static void estimate_space(struct snapshot *s, enum gc_space space)
{
	struct effort before = { 0 }, after = { 0 }, *sum = &s->estimates[space];
	uint64_t total = 0, waiting = 0, sampled = 0;

	VEC_EACH (region, &s->walker.regions.list)
		total += region->space == space ? region->end - region->start : 0;
	VEC_EACH (region, &s->walker.regions.list) {
		uint64_t size = region->end - region->start;

		if (region->space != space)
			continue;
		waiting += size;
		if (!sampled || waiting >= total / SAMPLES) {
			before = effort_so_far(s->walker.graph);
			sampled = heap_walker_sample(&s->walker, region, SAMPLE_SIZE);
			sampled = MAX(sampled, SAMPLE_SIZE / 2);
			after = effort_so_far(s->walker.graph);
			waiting = 0;
		}
		double scale = (double)size / (double)sampled;

		sum->ns += scale * (after.ns - before.ns);
		sum->objects += scale * (after.objects - before.objects);
		sum->references += scale * (after.references - before.references);
	}
}

static void touch(struct spill *spill, double bytes)
{
	for (size_t at = 0; !spill->has_file && at < spill->size && (double)at < bytes;
	     at += 4 * KIB)
		((volatile char *)spill->data)[at] = 0;
}

/* Page faults would take half of the pause. */
static void make_room(const struct snapshot *s)
{
	struct heap_graph *graph = s->walker.graph;
	double objects = 0, references = 0;

	for (enum gc_space space = 0; space < GC_SPACES; space++) {
		objects += s->estimates[space].objects;
		references += s->estimates[space].references;
	}
	while (graph->capacity < objects && heap_grow_objects(graph))
		;
	while (graph->reference_capacity < references && heap_grow_references(graph))
		;
	touch(&graph->keys.spill, objects * sizeof(*graph->keys.items));
	touch(&graph->type_of.spill, objects * sizeof(*graph->type_of.items));
	touch(&graph->sizes.spill, objects * sizeof(*graph->sizes.items));
	touch(&graph->first.spill, objects * sizeof(*graph->first.items));
	touch(&graph->pending.spill, references * sizeof(*graph->pending.items));
}

/* Of the roots, and the spaces before @end. */
static uint64_t estimate_up_to(const struct snapshot *s, enum gc_space end)
{
	uint64_t ns = ROOTS_NS;

	for (enum gc_space space = 0; space < end; space++)
		ns += (uint64_t)s->estimates[space].ns;
	return ns;
}

static void resume(struct snapshot *s)
{
	s->paused_ns += pause_end(&s->pause);
}

static bool add_roots(struct snapshot *s)
{
	size_t count;
	const struct paused_thread *threads = pause_threads(&s->pause, &count);
	SCOPED(mem_drop)
	struct clr_registers *registers = mem_alloc(count + 1, sizeof(*registers));

	_Static_assert(sizeof(registers->values) == sizeof(threads->registers), "");
	for (size_t i = 0; i < count; i++) {
		registers[i].stack_pointer = threads[i].stack_pointer;
		registers[i].count = PAUSE_MAX_REGISTERS;
		memcpy(registers[i].values, threads[i].registers, sizeof(registers->values));
	}
	return heap_walker_add_roots(&s->walker, registers, count);
}

static bool has_gc_come(struct snapshot *s)
{
	s->checked_ns = wait_now_ns();
	return !pause_holds(&s->pause) && !heap_walker_is_current(&s->walker);
}

static enum outcome read_space(struct snapshot *s, enum gc_space space)
{
	VEC_EACH (region, &s->walker.regions.list) {
		if (region->space != space)
			continue;
		bool has_next =
			region + 1 < s->walker.regions.list.items + s->walker.regions.list.count &&
			region[1].space == space;

		if (!heap_walker_add_region(&s->walker, region, has_next ? region + 1 : NULL))
			return has_gc_come(s) ? GC_CAME : NO_SENSE;
		if (wait_interrupts() || error_ignore(heap_error(s->walker.graph)) ||
		    (wait_now_ns() - s->checked_ns > CHECK_NS && has_gc_come(s)))
			return GC_CAME;
	}
	return WHOLE;
}

/* The young generations come first: they are what changes, and what a stop may catch half done. */
static enum outcome read_heap(struct snapshot *s, enum gc_space resume_at)
{
	enum outcome outcome = WHOLE;

	s->checked_ns = wait_now_ns();
	if (!heap_walker_begin(&s->walker))
		return gc_is_busy(&s->walker.runtime->gc) ? GC_AT_WORK : NO_SENSE;
	if (!add_roots(s))
		return NO_SENSE;
	for (enum gc_space space = 0; space < GC_SPACES && outcome == WHOLE; space++) {
		if (space == resume_at)
			resume(s);
		outcome = read_space(s, space);
	}
	s->ran_meanwhile = !pause_holds(&s->pause);
	return outcome == WHOLE && has_gc_come(s) ? GC_CAME : outcome;
}

static struct error *attempt(struct snapshot *s, enum outcome *outcome_out)
{
	uint64_t left_ns = s->request->max_pause_ns - MIN(s->paused_ns, s->request->max_pause_ns);
	/* The rest is for letting the threads go. */
	uint64_t limit_ns = left_ns - left_ns / 10;
	enum gc_space resume_at = estimate_up_to(s, GC_SPACES) <= limit_ns ? GC_SPACES : GC_GEN2;

	heap_reset(s->walker.graph);
	if (s->may_stop && estimate_up_to(s, resume_at) <= limit_ns) {
		struct error *err = pause_prepare(&s->pause, s->request->process->target, limit_ns);

		if (!err && resume_at == GC_SPACES)
			make_room(s);
		err = err ?: pause_begin(&s->pause);
		if (err)
			resume(s);
		if (err && err->os_errno == EPERM) {
			s->may_stop = false;
			s->why_not_stopped = "ptrace is not allowed, or a debugger is attached";
		} else if (err && err->kind != ERROR_TIMEOUT) {
			return err;
		}
		error_destroy(err);
	}
	*outcome_out = read_heap(s, resume_at);
	resume(s);
	return heap_error(s->walker.graph);
}

static struct error *explain(const struct snapshot *s, enum outcome outcome)
{
	uint64_t estimate_ns = estimate_up_to(s, GC_SPACES);

	if (outcome == GC_AT_WORK)
		return error_create(ERROR_TIMEOUT,
				    "the process was in a GC whenever it was looked at");
	if (outcome == NO_SENSE)
		return error_create(ERROR_UNSUPPORTED,
				    "the heap makes no sense at 0x%" PRIx64
				    ": it is corrupt, or of an "
				    "unknown layout",
				    s->walker.problem_address);
	if (!s->may_stop)
		return error_create(
			ERROR_UNSUPPORTED,
			"the process cannot be stopped (%s), and has a GC too often for its heap "
			"to be read while it runs",
			s->why_not_stopped);
	return error_create(
		ERROR_REFUSED,
		"reading the heap takes a pause of about %s, more on a busy machine, and the "
		"process has a GC too often to be read while it runs; raise --max-pause from %s",
		units_time(estimate_ns).text, units_time(s->request->max_pause_ns).text);
}

static struct error *read_until_whole(struct snapshot *s)
{
	uint64_t deadline_ns = wait_now_ns() + s->request->timeout_ns;
	enum outcome outcome = GC_AT_WORK;
	bool is_estimated = false;

	for (unsigned failures = 0; failures < MAX_FAILURES && wait_now_ns() < deadline_ns;) {
		if (!target_is_alive(s->request->process->target))
			return error_os(ESRCH, "the process ended while its heap was read");
		heap_reset(s->walker.graph);
		if (!is_estimated && (is_estimated = heap_walker_begin(&s->walker)))
			for (enum gc_space space = 0; space < GC_SPACES; space++)
				estimate_space(s, space);
		if (!gc_is_busy(&s->walker.runtime->gc)) {
			outcome = NO_SENSE;
			if (is_estimated)
				TRY(attempt(s, &outcome));
			if (outcome == WHOLE)
				return NULL;
			failures += outcome != GC_AT_WORK;
		}
		if (wait_interrupts() ||
		    wait_for(-1, 0, wait_now_ns() + RETRY_NS) == WAIT_INTERRUPTED)
			return error_create(ERROR_INTERRUPTED, "interrupted");
	}
	return explain(s, outcome);
}

static void add_caveats(const struct snapshot *s, struct heap_graph *graph)
{
	const char *effect = "Objects that it made or handed on meanwhile may be missing.";

	if (s->ran_meanwhile && s->may_stop)
		heap_add_caveat(
			graph,
			"The process ran during some of the reading, which needs about %s, to "
			"keep within --max-pause. %s",
			units_time(estimate_up_to(s, GC_SPACES)).text, effect);
	else if (s->ran_meanwhile)
		heap_add_caveat(graph, "The process was not stopped: %s. %s", s->why_not_stopped,
				effect);
	if (s->walker.unread_stacks)
		heap_add_caveat(graph,
				"The stacks of running threads (%zu) were not searched for roots.",
				s->walker.unread_stacks);
}

struct error *clr_snapshot(const struct heap_request *request, struct clr_runtime *runtime,
			   bool may_stop, struct heap_graph *graph)
{
	struct snapshot s = { request,
			      { runtime, graph },
			      .may_stop = may_stop,
			      .why_not_stopped = "that takes CAP_SYS_PTRACE" };
	struct error *err = read_until_whole(&s);

	if (!err) {
		heap_walker_finish(&s.walker);
		add_caveats(&s, graph);
	}
	graph->pause_ns = s.paused_ns;
	heap_walker_deinit(&s.walker);
	return err;
}
