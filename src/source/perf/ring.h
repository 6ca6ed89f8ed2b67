/* ring.h: the buffer that the kernel fills with one processor's records. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

#include <linux/perf_event.h>

struct perf_ring {
	int fd, processor;
	struct perf_event_mmap_page *control;
	size_t size; /* of the data, a power of two */
	uint64_t head, tail;
	bool has_been_full;
};

/** What every event must have for its records to go to such a ring. */
struct perf_event_attr perf_attributes(uint64_t config);

/** perf_event_open(2), with close-on-exec. */
int perf_open(const struct perf_event_attr *attributes, int pid, int processor, unsigned flags);

/** Fails with errno set: EPERM if that is more memory than we may lock. */
bool perf_ring_open(struct perf_ring *ring, int processor, size_t size);
void perf_ring_close(struct perf_ring *ring);

/** A ring of @size is readable each time that this much was written, however much was read. */
size_t perf_ring_watermark(size_t size);

/** Take note of what has arrived. */
void perf_ring_refresh(struct perf_ring *ring);

/** Store the time of the next record of those noted, if there is one. */
bool perf_ring_peek(const struct perf_ring *ring, uint64_t *time_ns_out);

/** That record, with its header. It is in the ring or in @scratch, until perf_ring_skip(). */
struct cursor perf_ring_record(const struct perf_ring *ring, struct buffer *scratch);
void perf_ring_skip(struct perf_ring *ring);

/** Have the kernel write down what it has dropped, which it does only before the next record. */
void perf_ring_ask_for_loss(const struct perf_ring *ring);
