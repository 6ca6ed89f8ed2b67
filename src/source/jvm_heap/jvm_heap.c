/* jvm_heap.c: the heap of a live JVM, from its own dump, if it can afford that. */
#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wait.h"
#include "format/hprof/hprof.h"
#include "protocol/jvm/attach.h"
#include "protocol/jvm/attach_check.h"
#include "protocol/jvm/sizes.h"
#include "source/heap_source.h"
#include "source/jvm_heap/dump_stream.h"
#include "target/cost.h"

#include <inttypes.h>

/*
 * What a dump was measured to take. For 2.8 million small objects this gives 0.8 s, and the JVM
 * took from 0.2 s (JDK 21) to 0.8 s (JDK 8) of CPU time on x86-64.
 */
#define FIXED_NS (100 * NS_PER_MS)
#define NS_PER_BYTE 1
#define NS_PER_OBJECT 200
#define JVM_MEMORY (16 * MIB)
#define NAMES_SIZE (16 * MIB)

#define SMALL_OBJECT 16

/* Of all objects, dead ones included. */
struct heap_size {
	uint64_t bytes, objects;
	struct heap_range extent; /* of all generations; 0 to 0 if the JVM does not tell */
};

/* GC.heap_info gives ranges as "[0x6ff00000, 0x70000000, 0x80000000)". They adjoin. */
static struct heap_range find_extent(const char *info)
{
	const char *end = strstr(info, "Metaspace") ?: strchr(info, '\0');
	struct heap_range extent = { 0 };

	for (const char *at = info; (at = strstr(at, "0x")) && at < end; at++) {
		uint64_t address = strtoull(at, NULL, 16);

		extent.start = extent.start ? MIN(extent.start, address) : address;
		extent.end = MAX(extent.end, address);
	}
	return extent;
}

/* It takes no pause. The count of objects is the highest that is possible. */
static struct error *guess_size(const struct heap_request *request, struct heap_size *size)
{
	const struct target *target = request->process->target;
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	struct error *err = jvm_command(target, request->timeout_ns, &text, "GC.heap_info");

	if (err && err->kind != ERROR_REFUSED)
		return err;
	size->bytes = error_ignore(err) ? 0 : jvm_heap_used(text.data);
	size->extent = find_extent(text.data);
	if (!size->bytes && fd_read_file(target->proc_fd, "status", &text))
		size->bytes = text_find_number(text.data, "VmRSS:", 10, 0) * KIB;
	size->objects = size->bytes / SMALL_OBJECT;
	return NULL;
}

/* It pauses the JVM for about a tenth of the time that a dump does. */
static struct error *count_objects(const struct heap_request *request, struct heap_size *size)
{
	SCOPED(buffer_deinit) struct buffer reply = { 0 };

	TRY(jvm_command(request->process->target, request->timeout_ns, &reply,
			"GC.class_histogram -all"));
	const char *total = strstr(reply.data, "\nTotal ");
	char *bytes;

	if (!total)
		return jvm_refusal("GC.class_histogram", &reply);
	size->objects = strtoull(total + strlen("\nTotal "), &bytes, 10);
	size->bytes = strtoull(bytes, NULL, 10);
	return NULL;
}

/* One thread does the work, so only a limit of under one CPU slows it. */
static double slowdown(const struct target *target)
{
	SCOPED(cgroup_deinit) struct cgroup cgroup;

	cgroup_init(&cgroup, target);
	uint64_t quota_milli = cgroup_read(&cgroup).limits.cpu_quota_milli;

	return quota_milli ? MAX(1000.0 / (double)quota_milli, 1) : 1;
}

static uint64_t estimate_ns(struct heap_size size, double factor)
{
	return (uint64_t)(factor * (double)(FIXED_NS + size.bytes * NS_PER_BYTE +
					    size.objects * NS_PER_OBJECT));
}

static struct error *check_pause(const struct heap_request *request, struct heap_size *size,
				 struct diagnosis *diagnosis)
{
	double factor = slowdown(request->process->target);

	TRY(guess_size(request, size));
	/* If its bytes alone take too long, the objects are not worth a pause to count. */
	bool is_counted = estimate_ns((struct heap_size){ size->bytes }, factor) <=
			  request->max_pause_ns;

	if (is_counted && estimate_ns(*size, factor) > request->max_pause_ns)
		TRY(count_objects(request, size));
	uint64_t pause_ns = estimate_ns(*size, factor);

	if (pause_ns <= request->max_pause_ns)
		return NULL;
	if (is_counted)
		diagnosis_blame(diagnosis, "long-pause",
				"dumping its %s objects (%s) would pause the JVM for about %s",
				units_count(size->objects).text, units_size(size->bytes).text,
				units_time(pause_ns).text);
	else
		diagnosis_blame(
			diagnosis, "long-pause",
			"dumping its %s of objects would pause the JVM for %s to %s",
			units_size(size->bytes).text,
			units_time(estimate_ns((struct heap_size){ size->bytes }, factor)).text,
			units_time(pause_ns).text);
	diagnosis_advise(diagnosis,
			 mem_printf("if it can stand that, give --max-pause %" PRIu64 "s",
				    (pause_ns + pause_ns / 4) / NS_PER_S + 1),
			 NULL, NULL);
	return error_create(ERROR_REFUSED, "the pause would be longer than the %s of --max-pause",
			    units_time(request->max_pause_ns).text);
}

/* A reference takes twice its room in a dump, and so does the header of an object. */
static struct error *check_room(const struct dump_order *order, struct heap_size size,
				struct diagnosis *diagnosis)
{
	struct cost cost = { .memory = JVM_MEMORY, .descriptors = OUTLET_PARTS + 1 };

	if (order->kind == OUTLET_FILE) {
		cost.disk = 2 * size.bytes + size.objects + NAMES_SIZE;
		cost.folder = JVM_TMPDIR;
	}
	if (diagnose_cost(diagnosis, order->target, "a heap dump", &cost))
		return error_create(ERROR_REFUSED, "it cannot afford a heap dump");
	return NULL;
}

/* Options reached old versions in updates, so the JVM is asked which it has. */
static struct error *choose_outlet(struct dump_order *order)
{
	SCOPED(buffer_deinit) struct buffer help = { 0 };

	TRY(jvm_command(order->target, order->timeout_ns, &help, "help GC.heap_dump"));
	order->has_side_file = strstr(help.data, "-parallel ");
	/* A JVM that can compress its dump never goes back in it. */
	order->kind = !strstr(help.data, "-overwrite ") || !strstr(help.data, "-gz ") ?
			      OUTLET_FILE :
		      outlet_may_link(order->target) ? OUTLET_LINKS :
						       OUTLET_FIFOS;
	return NULL;
}

static struct error *dump(const struct dump_order *order, struct heap_graph *graph)
{
	struct dump_outcome outcome = { 0 };
	SCOPED(stream_drop) struct stream *stream = NULL;

	TRY(dump_stream_open(order, &outcome, &stream));
	struct error *err = error_wrap(hprof_format.read(stream, graph), "the JVM's dump");

	graph->pause_ns = outcome.pause_ns;
	return error_first(outcome.err, err);
}

static struct error *snapshot(const struct heap_request *request, struct heap_graph *graph,
			      struct diagnosis *diagnosis)
{
	const struct target *target = request->process->target;
	struct dump_order order = { target, .timeout_ns = request->timeout_ns,
				    .max_delay_ns = request->max_pause_ns };
	struct heap_size size = { 0 };

	if (diagnose_halted(diagnosis, target) || jvm_diagnose_attach(diagnosis, target))
		return error_create(ERROR_REFUSED, "cannot attach to it");
	TRY(jvm_attach(target, request->timeout_ns, diagnosis));
	TRY(choose_outlet(&order));
	TRY(check_pause(request, &size, diagnosis));
	TRY(check_room(&order, size, diagnosis));
	order.timeout_ns += 10 * request->max_pause_ns;
	struct error *err = dump(&order, graph);

	/* A security module may keep it out of our /proc folder. It has not been paused then. */
	if (err && err->kind == ERROR_REFUSED && order.kind == OUTLET_LINKS) {
		error_destroy(err);
		heap_reset(graph);
		order.kind = OUTLET_FIFOS;
		err = dump(&order, graph);
	}
	/* An empty generation has no objects to show where it lies. */
	if (size.extent.end)
		VEC_PUSH(&graph->extents, size.extent);
	if (!err && graph->pause_ns > request->max_pause_ns)
		heap_add_caveat(graph, "the JVM took longer over its dump than was estimated, and "
				       "than --max-pause allows");
	return err;
}

static bool fits(const struct process *process)
{
	return process->runtime.has_jvm_attach;
}

const struct heap_source jvm_heap_source = { "the JVM's heap dump", fits, snapshot };
