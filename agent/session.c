#include "session.h"

#include "allocations.h"
#include "capture.h"
#include "faults.h"
#include "seccomp.h"
#include "sleepers.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#define MIN_INTERVAL_NS 100000
#define SCAN_NS (50 * NS_PER_MS)
#define SETTLED_SCAN_NS (250 * NS_PER_MS) /* waking costs as much as several samples */
#define IDLE_SCAN_NS (500 * NS_PER_MS)

/* However many threads there are, scans take 0.5% of a processor at most, and visits 1%. */
#define SCAN_REST 200
#define VISIT_REST 100
#define NS_PER_SLEEPER_STACK NS_PER_MS

static struct agent_ring *ring; /* NULL between sessions */
static const struct held *memory;
static struct timers timers;
static enum agent_timer timer;
static uint64_t scan_allowed_ns, scan_due_ns, visit_due_ns;

static long map_ring(int fd, size_t size)
{
	struct stat status = { 0 };

	if (KERNEL(fstat, fd, &status) || (size_t)status.st_size != size)
		return -EINVAL;
	/* Or samples would fault, which is slow and makes the collector look for new code. */
	long address = KERNEL(mmap, NULL, sizeof(*ring), PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_POPULATE, fd, 0);

	if (address < 0)
		return address;
	KERNEL(madvise, address, sizeof(*ring), MADV_DONTFORK);
	ring = (void *)address; // NOLINT(performance-no-int-to-ptr)
	return 0;
}

static void scan(uint64_t now_ns)
{
	uint64_t cpu_ns = kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID);

	timers_scan(&timers, now_ns);
	ring->untimed = MAX(ring->untimed, timers.untimed);
	uint64_t rest_ns = SCAN_REST * (kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);

	scan_allowed_ns = now_ns + MIN(rest_ns, NS_PER_S);
	uint64_t gap_ns = timer == AGENT_CTIMER && timers_are_settled(&timers, now_ns) ?
				  SETTLED_SCAN_NS :
				  SCAN_NS;

	scan_due_ns =
		MAX(scan_allowed_ns, now_ns + (timer == AGENT_ITIMER ? IDLE_SCAN_NS : gap_ns));
}

static void visit(uint64_t now_ns)
{
	uint64_t cpu_ns = kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	uint64_t gap_ns = NS_PER_SLEEPER_STACK * sleepers_visit(&timers, false);
	uint64_t rest_ns = VISIT_REST * (kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);

	ring->visits++;
	gap_ns = MAX(MAX(gap_ns, rest_ns), timers.interval_ns);
	/* At random, so as not to fall into step with a thread that works periodically. */
	visit_due_ns = now_ns + gap_ns / 2 + timers_random(&timers, gap_ns);
}

static bool has_a_timer(void)
{
	for (size_t i = 0; i < timers.count; i++)
		if (timers.threads[i].timer >= 0 || timers.threads[i].is_spared)
			return true;
	return false;
}

static struct agent_reply start_hooks(const struct agent_request *request, int ring_fd)
{
	int forbidden = seccomp_check(true);

	if (forbidden)
		return (struct agent_reply){ AGENT_HOOKS_FORBIDDEN, (uint32_t)forbidden };
	long result = map_ring(ring_fd, AGENT_BLOCKS_OFFSET + sizeof(struct agent_blocks));

	if (result)
		return (struct agent_reply){ AGENT_NO_RING, (uint32_t)-result };
	capture_begin(ring, memory->fd, request->main_stack_top);
	struct agent_reply reply = allocations_begin(ring_fd, request->page_size);

	if (reply.problem)
		session_stop();
	return reply;
}

struct agent_reply session_start(const struct agent_request *request, int ring_fd,
				 const struct held *memory_file)
{
	session_stop();
	memory = memory_file;
	timer = request->timer;
	if (timer == AGENT_NATIVEMEM)
		return start_hooks(request, ring_fd);
	if (!capture_signal_is_free())
		return (struct agent_reply){ AGENT_SIGNAL_TAKEN };
	long result = timers_init(&timers, MAX(request->interval_ns, MIN_INTERVAL_NS));

	if (!result && (result = map_ring(ring_fd, sizeof(*ring))))
		timers_deinit(&timers);
	if (result)
		return (struct agent_reply){ AGENT_NO_RING, (uint32_t)-result };
	timers.memory_fd = memory->fd;
	timers.main_stack_top = request->main_stack_top;
	faults_begin();
	capture_begin(ring, memory->fd, request->main_stack_top);
	capture_take_signal();
	scan(kernel_clock_ns(CLOCK_MONOTONIC));
	visit_due_ns = timer == AGENT_WALL ? 0 : UINT64_MAX;
	if (has_a_timer() && !(timer == AGENT_ITIMER && timers_pace(&timers)))
		return (struct agent_reply){ AGENT_OK };
	session_stop();
	return (struct agent_reply){ AGENT_NO_TIMERS, (uint32_t) - (timers.refusal ?: -EAGAIN) };
}

uint64_t session_work(void)
{
	uint64_t now_ns = kernel_clock_ns(CLOCK_MONOTONIC);

	if (ring && ((timer != AGENT_NATIVEMEM && !capture_has_signal()) || held_fd(memory) < 0)) {
		ring->is_displaced = true;
		session_stop();
	}
	if (!ring)
		return UINT64_MAX;
	if (timer == AGENT_NATIVEMEM)
		return allocations_work(now_ns);
	if (now_ns >= (timer == AGENT_ITIMER ? scan_allowed_ns : scan_due_ns))
		scan(now_ns);
	if (now_ns >= visit_due_ns)
		visit(kernel_clock_ns(CLOCK_MONOTONIC));
	return MIN(scan_due_ns, visit_due_ns) - now_ns;
}

void session_stop(void)
{
	if (!ring)
		return;
	if (timer == AGENT_WALL)
		sleepers_visit(&timers, true);
	if (timer == AGENT_NATIVEMEM)
		allocations_end();
	else
		timers_deinit(&timers);
	capture_end();
	faults_end();
	KERNEL(munmap, ring, sizeof(*ring));
	ring = NULL;
}
