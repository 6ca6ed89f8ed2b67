#include "source/sampling/feeds.h"

#include "base/wait.h"
#include "source/segments.h"

#define CONNECT_RETRY_NS (10 * NS_PER_MS)
#define FEED_TICK_NS (100 * NS_PER_MS)
#define SEGMENTS_TICK_NS NS_PER_S

/*
 * Waking costs more than walking a dozen stacks. But the names of new threads and code must be read
 * before they are gone, so this is only for while there are none.
 */
#define CALM_TICK_NS (250 * NS_PER_MS)

/* While a runtime unloads code before we have looked at it, samples are walked as they come. */
#define HURRIED_TICK_NS (2 * NS_PER_MS)
#define HURRY_NS (2 * NS_PER_S)

static uint64_t watch_feeds(struct sampler *sampler, poll_list *fds, uint64_t tick_ns)
{
	bool is_connecting = companions_watch(&sampler->companions, fds);
	uint64_t due_ns = wait_now_ns() + (is_connecting ? CONNECT_RETRY_NS : tick_ns);

	VEC_EACH (feed, &sampler->library.feeds) {
		code_feed_watch(*feed, fds);
		if ((*feed)->state == FEED_CONNECTING)
			due_ns = wait_now_ns() + CONNECT_RETRY_NS;
	}
	return due_ns;
}

void feeds_note_changes(struct sampler *s, uint64_t now_ns, bool tells_of_code)
{
	uint64_t changes = s->thread_table.threads.count + s->thread_table.endings +
			   (tells_of_code ? 0 : s->table.frames.count);

	if (changes != s->changes)
		s->changed_ns = now_ns;
	s->changes = changes;
}

static bool is_calm(const struct sampler *s)
{
	const struct recording *recording = s->recording;

	return recording->kind == SAMPLE_CPU && !recording->shows_live &&
	       !s->companions.list.count && wait_now_ns() - s->changed_ns >= CALM_TICK_NS;
}

uint64_t sampler_watch(struct sampler *sampler, poll_list *fds)
{
	const struct segments *segments = sampler->recording->segments;
	uint64_t late_ns = sampler->library.unwinding.late_ns;

	if (!segments && late_ns && wait_now_ns() < late_ns + HURRY_NS)
		return watch_feeds(sampler, fds, HURRIED_TICK_NS);
	if (!segments && is_calm(sampler))
		return watch_feeds(sampler, fds, CALM_TICK_NS);
	if (!segments || sampler->cut_ns != WAIT_FOREVER)
		return watch_feeds(sampler, fds, FEED_TICK_NS);
	VEC_PUSH(fds, (struct pollfd){ segments->fd, POLLIN, 0 });
	return watch_feeds(sampler, fds, SEGMENTS_TICK_NS);
}

enum feed_state feeds_advance(struct sampler *s)
{
	enum feed_state least = FEED_ENDED;

	VEC_EACH (feed, &s->library.feeds) {
		code_feed_advance(*feed);
		least = MIN(least, (*feed)->state);
	}
	return least;
}

static enum feed_state advance_all(struct sampler *s)
{
	enum feed_state companions = companions_advance(s), feeds = feeds_advance(s);

	return MIN(companions, feeds);
}

/* Each step has its own deadline. */
void feeds_await(struct sampler *s, enum feed_state wanted)
{
	unsigned interrupts = wait_interrupts();
	poll_list fds = { 0 };

	while (advance_all(s) < wanted && wait_interrupts() == interrupts) {
		if (wanted == FEED_ENDED)
			companions_stop(&s->companions);
		VEC_EACH (feed, &s->library.feeds)
			if (wanted == FEED_ENDED)
				code_feed_stop(*feed);
		fds.count = 0;
		uint64_t due_ns = watch_feeds(s, &fds, FEED_TICK_NS);

		wait_poll(fds.items, fds.count, due_ns);
	}
	free(fds.items);
}
