#include "source/perf/ring.h"

#include "base/fd.h"

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Each waking costs, and a large ring has room to wait. */
#define LARGE_RING (2 * MIB)

struct perf_event_attr perf_attributes(uint64_t config)
{
	/* An unprivileged caller must exclude the kernel in both ways. */
	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.size = PERF_ATTR_SIZE_VER5,
		.config = config,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID,
		.sample_id_all = true,
		.exclude_kernel = true,
		.exclude_callchain_kernel = true,
		.exclude_hv = true,
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC,
	};
}

int perf_open(const struct perf_event_attr *attributes, int pid, int processor, unsigned flags)
{
	/* The kernel writes to it when it objects to its size. */
	struct perf_event_attr copy = *attributes;

	return (int)syscall(SYS_perf_event_open, &copy, pid, processor, -1,
			    flags | PERF_FLAG_FD_CLOEXEC);
}

size_t perf_ring_watermark(size_t size)
{
	return size / (size < LARGE_RING ? 4 : 2);
}

/*
 * The ring belongs to an idle event on ourselves, so that it outlives any of the target's threads.
 */
bool perf_ring_open(struct perf_ring *ring, int processor, size_t size)
{
	struct perf_event_attr attributes = perf_attributes(PERF_COUNT_SW_DUMMY);

	attributes.disabled = true;
	attributes.comm = true;
	attributes.watermark = true;
	attributes.wakeup_watermark = (uint32_t)perf_ring_watermark(size);
	SCOPED(fd_close) int fd = perf_open(&attributes, 0, processor, 0);
	void *memory = fd < 0 ? MAP_FAILED :
				mmap(NULL, size + (size_t)getpagesize(), PROT_READ | PROT_WRITE,
				     MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		return false;
	*ring = (struct perf_ring){ fd_take(&fd), processor, memory, size };
	return true;
}

void perf_ring_close(struct perf_ring *ring)
{
	munmap(ring->control, ring->size + (size_t)getpagesize());
	fd_close(&ring->fd);
}

void perf_ring_refresh(struct perf_ring *ring)
{
	ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
	ring->has_been_full |= ring->head - ring->tail + UINT16_MAX >= ring->size;
}

static const uint8_t *data_at(const struct perf_ring *ring, uint64_t position)
{
	return (const uint8_t *)ring->control + ring->control->data_offset +
	       (position & (ring->size - 1));
}

/* Records are made of aligned words, so a word never wraps around. */
static struct perf_event_header next_header(const struct perf_ring *ring)
{
	struct perf_event_header header;

	memcpy(&header, data_at(ring, ring->tail), sizeof(header));
	return header;
}

bool perf_ring_peek(const struct perf_ring *ring, uint64_t *time_ns_out)
{
	if (ring->tail >= ring->head)
		return false;
	struct perf_event_header header = next_header(ring);
	/* A sample begins with the thread, the time and the event's id; other records end so. */
	size_t offset = header.type == PERF_RECORD_SAMPLE ? 16 : header.size - 16U;

	memcpy(time_ns_out, data_at(ring, ring->tail + offset), sizeof(*time_ns_out));
	return header.size;
}

struct cursor perf_ring_record(const struct perf_ring *ring, struct buffer *scratch)
{
	size_t size = next_header(ring).size, to_end = ring->size - (ring->tail & (ring->size - 1));

	if (size <= to_end)
		return cursor_over(data_at(ring, ring->tail), size);
	scratch->size = 0;
	buffer_add(scratch, data_at(ring, ring->tail), to_end);
	buffer_add(scratch, data_at(ring, 0), size - to_end);
	return cursor_over(scratch->data, size);
}

void perf_ring_skip(struct perf_ring *ring)
{
	ring->tail += next_header(ring).size;
	__atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
}

/* Taking our own name again, on the ring's processor, makes a record. */
void perf_ring_ask_for_loss(const struct perf_ring *ring)
{
	cpu_set_t usual, there;
	char name[16] = "";

	CPU_ZERO(&there);
	CPU_SET(ring->processor, &there);
	if (!ring->has_been_full || sched_getaffinity(0, sizeof(usual), &usual) ||
	    sched_setaffinity(0, sizeof(there), &there))
		return;
	ioctl(ring->fd, PERF_EVENT_IOC_ENABLE, 0);
	prctl(PR_GET_NAME, name);
	prctl(PR_SET_NAME, name);
	ioctl(ring->fd, PERF_EVENT_IOC_DISABLE, 0);
	sched_setaffinity(0, sizeof(usual), &usual);
}
