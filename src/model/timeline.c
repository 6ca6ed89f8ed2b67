/*
 * Each thread fills a small buffer with spans, as three varints each: the signed gap since the last
 * one's end, the duration and the stack. A full buffer goes to the spool as a chunk, which names
 * the place already set aside for the thread's next chunk.
 */
#include "model/timeline.h"

#include "base/cursor.h"
#include "base/mem.h"
#include "base/spool.h"

#define CHUNK_DATA_SIZE 2032
#define MAX_SPAN_SIZE 25

struct chunk {
	uint64_t next_offset, size;
	uint8_t data[CHUNK_DATA_SIZE];
};

struct track {
	struct buffer tail;
	uint64_t end_ns, weight;
	uint64_t chunks, first_offset, next_offset;
};

struct timeline {
	VEC(struct track) tracks;
	struct spool spool;
	uint32_t *map;
	size_t map_count;
	uint64_t last_start_ns;
};

struct timeline *timeline_create(void)
{
	return NEW(struct timeline);
}

void timeline_destroy(struct timeline *timeline)
{
	if (!timeline)
		return;
	VEC_EACH (track, &timeline->tracks)
		buffer_deinit(&track->tail);
	free(timeline->tracks.items);
	spool_deinit(&timeline->spool);
	free(timeline->map);
	free(timeline);
}

static void spill(struct spool *spool, struct track *track)
{
	struct chunk chunk = { .size = track->tail.size };

	if (!track->chunks++)
		track->first_offset = track->next_offset = spool_reserve(spool, sizeof(chunk));
	chunk.next_offset = spool_reserve(spool, sizeof(chunk));
	memcpy(chunk.data, track->tail.data, track->tail.size);
	spool_write(spool, track->next_offset, &chunk, sizeof(chunk));
	track->next_offset = chunk.next_offset;
	track->tail.size = 0;
}

void timeline_add(struct timeline *timeline, uint32_t thread, struct span span)
{
	while (thread >= timeline->tracks.count)
		VEC_PUSH(&timeline->tracks, (struct track){ 0 });
	struct track *track = &timeline->tracks.items[thread];
	uint64_t gap_ns = span.start_ns - track->end_ns;

	if (track->tail.size > CHUNK_DATA_SIZE - MAX_SPAN_SIZE)
		spill(&timeline->spool, track);
	buffer_add_varint(&track->tail, gap_ns << 1 ^ -(gap_ns >> 63));
	buffer_add_varint(&track->tail, span.duration_ns);
	buffer_add_varint(&track->tail, span.stack);
	track->end_ns = span.start_ns + span.duration_ns;
	track->weight += span.duration_ns;
	timeline->last_start_ns = MAX(timeline->last_start_ns, span.start_ns);
}

void timeline_forget(struct timeline *timeline, uint32_t thread)
{
	if (thread >= timeline->tracks.count)
		return;
	buffer_deinit(&timeline->tracks.items[thread].tail);
	timeline->tracks.items[thread] = (struct track){ 0 };
}

void timeline_renumber(struct timeline *timeline, const uint32_t *map, size_t count)
{
	if (!timeline->map) {
		timeline->map = mem_alloc(count, sizeof(*map));
		timeline->map_count = count;
		memcpy(timeline->map, map, count * sizeof(*map));
		return;
	}
	for (size_t i = 0; i < timeline->map_count; i++)
		if (timeline->map[i] != STACK_DROPPED)
			timeline->map[i] = map[timeline->map[i]];
}

struct replay {
	const uint32_t *map;
	bool moves;
	uint64_t end_ns, moved_end_ns;
	void (*visit)(void *context, const struct span *span);
	void *context;
};

static void replay_bytes(struct replay *replay, const void *data, size_t size)
{
	for (struct cursor c = cursor_over(data, size); cursor_left(&c);) {
		uint64_t gap = cursor_varint(&c);
		struct span span = { .start_ns = replay->end_ns + (gap >> 1 ^ -(gap & 1)) };

		span.duration_ns = cursor_varint(&c);
		span.stack = (uint32_t)cursor_varint(&c);
		replay->end_ns = span.start_ns + span.duration_ns;
		if (replay->moves) {
			span.start_ns = MAX(span.start_ns, replay->moved_end_ns);
			replay->moved_end_ns = span.start_ns + span.duration_ns;
		}
		if (replay->map)
			span.stack = replay->map[span.stack];
		if (span.stack != STACK_DROPPED)
			replay->visit(replay->context, &span);
	}
}

static void replay_track(struct timeline *timeline, uint32_t thread, struct replay replay)
{
	if (thread >= timeline->tracks.count)
		return;
	const struct track *track = &timeline->tracks.items[thread];
	struct chunk chunk = { .next_offset = track->first_offset };

	for (uint64_t i = 0; i < track->chunks; i++) {
		spool_read(&timeline->spool, chunk.next_offset, &chunk, sizeof(chunk));
		replay_bytes(&replay, chunk.data, chunk.size);
	}
	replay_bytes(&replay, track->tail.data, track->tail.size);
}

void timeline_replay(struct timeline *timeline, uint32_t thread,
		     void (*visit)(void *context, const struct span *span), void *context)
{
	replay_track(timeline, thread,
		     (struct replay){ timeline->map, true, .visit = visit, .context = context });
}

void timeline_replay_unmoved(struct timeline *timeline, uint32_t thread,
			     void (*visit)(void *context, const struct span *span), void *context)
{
	replay_track(timeline, thread,
		     (struct replay){ timeline->map, false, .visit = visit, .context = context });
}

static void weigh_span(void *weight, const struct span *span)
{
	*(uint64_t *)weight += span->duration_ns;
}

uint64_t timeline_weight(struct timeline *timeline, uint32_t thread)
{
	uint64_t weight = 0;

	if (!timeline->map && thread < timeline->tracks.count)
		return timeline->tracks.items[thread].weight;
	timeline_replay_unmoved(timeline, thread, weigh_span, &weight);
	return weight;
}

uint64_t timeline_last_start_ns(const struct timeline *timeline)
{
	return timeline->last_start_ns;
}

struct error *timeline_error(const struct timeline *timeline)
{
	return spool_error(&timeline->spool);
}
