#include "source/perf/source.h"

#include "base/fd.h"
#include "base/idmap.h"
#include "source/perf/processors.h"
#include "symbols/walk.h"
#include "target/access.h"
#include "target/threads.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define MAX_RING_SIZE (8 * MIB)
#define SMALL_RING_SIZE (256 * KIB) /* enough for the low rate of watch */
#define MIN_RING_SIZE (64 * KIB)
#define MAX_TOTAL_SIZE (16 * MIB)

/* A ring should hold the samples of this long, and must hold those of a tenth of it. */
#define SLACK_NS (250 * NS_PER_MS)
#define MIN_SAMPLES 8
#define USUAL_SWITCH_GAP_NS 200000 /* on all processors together */

/* A thread that is born while we attach may come from one that had no event yet. */
#define MAX_PASSES 3

static void close_rings(struct perf_source *source)
{
	VEC_EACH (ring, &source->rings)
		perf_ring_close(ring);
	source->rings.count = 0;
}

static bool open_rings(struct perf_source *source, const id_list *processors, size_t size)
{
	VEC_EACH (processor, processors) {
		struct perf_ring ring;

		if (!perf_ring_open(&ring, (int)*processor, size))
			return false;
		VEC_PUSH(&source->rings, ring);
	}
	return true;
}

static uint32_t copy_that_fits(size_t ring_size, uint64_t samples)
{
	return (uint32_t)MAX(MIN(ring_size / samples, PERF_MAX_COPY), PERF_MIN_COPY) & ~7U;
}

struct error *perf_source_open(struct perf_source *source)
{
	SCOPED(id_list_deinit) id_list list = perf_processors();
	size_t processors = list.count, size = SMALL_RING_SIZE;

	if (!processors)
		return error_os(errno, "cannot open perf events");
	uint64_t samples = SLACK_NS / (source->is_switches ? USUAL_SWITCH_GAP_NS * processors :
							     source->period);

	while (size < samples * PERF_MAX_COPY && size < MAX_RING_SIZE &&
	       2 * size * processors <= MAX_TOTAL_SIZE)
		size *= 2;
	for (; !open_rings(source, &list, size); size /= 2) {
		int os_errno = errno;

		close_rings(source);
		if (os_errno != EPERM && os_errno != ENOMEM)
			return error_os(os_errno, "cannot make a buffer for perf events");
		if (size == MIN_RING_SIZE)
			return error_create(
				ERROR_FAILED,
				"no memory may be locked for the buffers of perf events; end other "
				"profilers of this user, raise 'ulimit -l', or add CAP_IPC_LOCK");
	}
	uint64_t fewest = samples < MIN_SAMPLES ? MIN_SAMPLES / 2 : MIN_SAMPLES;

	source->copy_size = copy_that_fits(size, MAX(samples / 2, 2 * fewest));
	source->max_copy_size = copy_that_fits(size, MAX(samples / 10, fewest));
	return NULL;
}

static struct perf_event_attr attributes_of(const struct perf_source *source)
{
	struct perf_event_attr attributes = perf_attributes(
		source->is_switches ? PERF_COUNT_SW_CONTEXT_SWITCHES : PERF_COUNT_SW_CPU_CLOCK);

	attributes.sample_period = source->period;
	/* The kernel adapts the period to keep to this rate, however fast the events come. */
	if (source->event) {
		attributes.type = source->event->perf.type;
		attributes.config = source->event->perf.config;
		attributes.freq = true;
		attributes.sample_freq = NS_PER_S / source->period;
		attributes.sample_type |= PERF_SAMPLE_PERIOD;
	}
	attributes.sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
				  PERF_SAMPLE_STACK_USER;
	attributes.sample_regs_user = cpu_perf_mask;
	attributes.sample_stack_user = source->copy_size;
	attributes.exclude_kernel = attributes.exclude_callchain_kernel = !source->with_kernel;
	attributes.context_switch = source->is_switches;
	attributes.mmap = attributes.mmap2 = attributes.comm = attributes.comm_exec =
		attributes.task = !source->is_switches;
	return attributes;
}

struct request {
	struct perf_event_attr attributes;
	int pid, processor;
	unsigned flags;
};

static int open_request(const struct target *target, const void *argument)
{
	const struct request *request = argument;

	(void)target;
	return perf_open(&request->attributes, request->pid, request->processor, request->flags);
}

struct attaching {
	const struct perf_source *source;
	struct request request;
	struct fd_holder events;
	struct idmap tids;
	int os_errno; /* of the first failure */
};

/* Returns 0 or an errno. Only for a @target are its ids taken, if ours will not do. */
static int open_everywhere(struct attaching *a, const struct target *target)
{
	VEC_EACH (ring, &a->source->rings) {
		a->request.processor = ring->processor;
		SCOPED(fd_close)
		int fd = target ? target_acquire(target, open_request, &a->request) :
				  open_request(NULL, &a->request);

		if (fd < 0 && errno == ENODEV) /* the processor is offline */
			continue;
		if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd))
			return errno;
		fd_holder_add(&a->events, fd_take(&fd));
	}
	return 0;
}

static void open_thread(void *context, const struct target *target, pid_t tid)
{
	struct attaching *a = context;

	if (a->os_errno || idmap_find(&a->tids, (uint64_t)tid) != IDMAP_NONE)
		return;
	idmap_add(&a->tids, (uint64_t)tid);
	a->request.pid = tid;
	int os_errno = open_everywhere(a, target);

	/* Before Linux 5.13 events go to child processes too, and their samples are dropped. */
	if (os_errno == EINVAL && a->request.attributes.inherit_thread) {
		a->request.attributes.inherit_thread = false;
		os_errno = open_everywhere(a, target);
	}
	a->os_errno = os_errno == ESRCH ? 0 : os_errno;
}

/* Returns whether threads were found late, which may have inherited events as well. */
static bool open_threads(struct attaching *a, const struct perf_scope *scope)
{
	size_t first_count = 0, count = 0;

	a->request.attributes.inherit_thread = !scope->follows_children;
	for (int pass = 0; pass < MAX_PASSES && (!pass || a->tids.keys.count > count); pass++) {
		count = a->tids.keys.count;
		for (size_t i = 0; i < scope->target_count; i++)
			threads_each(scope->targets[i], open_thread, a);
		first_count = first_count ?: a->tids.keys.count;
	}
	return a->tids.keys.count > first_count;
}

struct error *perf_source_attach(struct perf_source *source, const struct perf_scope *scope)
{
	struct attaching a = { .source = source, .request = { attributes_of(source) } };
	struct perf_event_attr *attributes = &a.request.attributes;

	attributes->inherit = scope->cgroup_fd < 0 && !scope->is_machine;
	if (!attributes->inherit) {
		attributes->exclude_idle = true;
		a.request.pid = scope->cgroup_fd;
		a.request.flags = scope->is_machine ? 0 : PERF_FLAG_PID_CGROUP;
		a.os_errno = open_everywhere(&a, NULL);
	} else if (scope->target_count) {
		source->may_repeat |= open_threads(&a, scope);
	} else {
		/* They lie idle on ourselves, and wake in the child that inherits them. */
		attributes->disabled = attributes->enable_on_exec = true;
		a.os_errno = open_everywhere(&a, NULL);
	}
	idmap_deinit(&a.tids);
	if (a.os_errno) {
		fd_holder_deinit(&a.events);
		return error_os(a.os_errno, "cannot open perf events");
	}
	fd_holder_seal(&a.events);
	source->may_repeat |= source->events.fds.count || source->events.children.count;
	fd_holder_deinit(&source->events);
	source->events = a.events;
	source->is_inherited = attributes->inherit;
	return NULL;
}

uint64_t perf_source_fill_ns(const struct perf_source *source)
{
	if (source->is_switches || source->event || !source->rings.count)
		return 0;
	uint64_t samples = perf_ring_watermark(source->rings.items[0].size) / source->copy_size;

	return samples / (source->may_repeat ? 2 : 1) * MIN(source->period, NS_PER_S);
}

void perf_source_detach(struct perf_source *source)
{
	fd_holder_deinit(&source->events);
}

void perf_source_deinit(struct perf_source *source)
{
	perf_source_detach(source);
	close_rings(source);
	free(source->rings.items);
}

struct probe {
	struct request request;
	int os_errno;
};

/* The first thread may have ended before the others. */
static void probe_thread(void *context, const struct target *target, pid_t tid)
{
	struct probe *probe = context;

	if (probe->os_errno != ESRCH)
		return;
	probe->request.pid = tid;
	SCOPED(fd_close)
	int fd = target ? target_acquire(target, open_request, &probe->request) :
			  open_request(NULL, &probe->request);

	probe->os_errno = fd < 0 ? errno : 0;
}

static int try_opening(const struct target *target, bool with_kernel,
		       const struct sample_kind_info *event)
{
	struct perf_source source = { false, with_kernel, NS_PER_S, event, PERF_MIN_COPY };
	struct probe probe = { { attributes_of(&source), .processor = -1 }, ESRCH };

	probe.request.attributes.disabled = true;
	if (target)
		threads_each(target, probe_thread, &probe);
	else
		probe_thread(&probe, NULL, 0);
	return probe.os_errno;
}

int perf_probe(const struct target *target, bool with_kernel)
{
	return try_opening(target, with_kernel, NULL);
}

int perf_probe_event(const struct sample_kind_info *kind)
{
	return try_opening(NULL, false, kind);
}
