#include "base/wait.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>

static const int signals[] = { SIGINT, SIGTERM, SIGHUP };
static volatile sig_atomic_t interrupts;
static uint64_t max_slice_ns = 250 * NS_PER_MS;
static struct heartbeat unshared, *heartbeat = &unshared;

uint64_t wait_clock_ns(clockid_t clock)
{
	struct timespec time = { 0 };

	clock_gettime(clock, &time);
	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

uint64_t wait_now_ns(void)
{
	return wait_clock_ns(CLOCK_MONOTONIC);
}

uint64_t wait_unix_ns(void)
{
	return wait_clock_ns(CLOCK_REALTIME);
}

uint64_t wait_cpu_ns(void)
{
	return wait_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static void count_interrupt(int number)
{
	(void)number;
	interrupts++;
}

void wait_catch_interrupts(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		struct sigaction old,
			action = { .sa_handler = count_interrupt, .sa_flags = SA_RESTART };

		/* Respect nohup. SIGINT is caught regardless: a shell ignores it in any "cmd &". */
		sigaction(signals[i], NULL, &old);
		if (signals[i] != SIGHUP || old.sa_handler != SIG_IGN)
			sigaction(signals[i], &action, NULL);
	}
}

unsigned wait_interrupts(void)
{
	return (unsigned)interrupts;
}

void wait_use_long_slices(void)
{
	max_slice_ns = 2 * NS_PER_S;
}

static void leave_parents_heartbeat(void)
{
	heartbeat = &unshared;
}

const struct heartbeat *wait_share_heartbeat(void)
{
	if (heartbeat != &unshared)
		return heartbeat;
	void *page = mmap(NULL, sizeof(*heartbeat), PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED || pthread_atfork(NULL, NULL, leave_parents_heartbeat))
		return NULL;
	return heartbeat = page;
}

int wait_poll(struct pollfd *fds, size_t count, uint64_t deadline_ns)
{
	uint64_t now_ns = wait_now_ns();
	/* A signal that lands just before the call is noticed when this slice ends. */
	uint64_t slice_ns = deadline_ns > now_ns ? MIN(deadline_ns - now_ns, max_slice_ns) : 0;
	struct timespec slice = { (time_t)(slice_ns / NS_PER_S), (long)(slice_ns % NS_PER_S) };
	bool is_progress = count != 1 || fds->events != POLLOUT;

	heartbeat->is_waiting = is_progress;
	int ready = ppoll(fds, count, &slice, NULL);

	heartbeat->is_waiting = false;
	heartbeat->count += is_progress;
	if (ready >= 0)
		return ready;
	for (size_t i = 0; i < count; i++)
		fds[i].revents = 0;
	return 0;
}

enum wait_result wait_for(int fd, short events, uint64_t deadline_ns)
{
	for (unsigned before = wait_interrupts(); before == wait_interrupts();) {
		if (wait_poll(&(struct pollfd){ fd, events, 0 }, 1, deadline_ns))
			return WAIT_READY;
		if (wait_now_ns() >= deadline_ns)
			return WAIT_TIMEOUT;
	}
	return WAIT_INTERRUPTED;
}

bool wait_readable(int fd, uint64_t deadline_ns)
{
	enum wait_result result = WAIT_INTERRUPTED;

	while (result == WAIT_INTERRUPTED)
		result = wait_for(fd, POLLIN, deadline_ns);
	return result == WAIT_READY;
}
