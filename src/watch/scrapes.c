#include "watch/scrapes.h"

#include "base/units.h"
#include "base/wait.h"

#define DEFAULT_SECONDS "30"
#define MAX_SECONDS 300
#define MAX_SCRAPES 48 /* Alloy keeps one going for each of a node's pods */

/* Samples may wait 2 s for their names, and scrapers allow about 3 s more than they ask for. */
#define GRACE_NS (2500 * NS_PER_MS)

static void answer(struct scrapes *scrapes, struct scrape *scrape)
{
	SCOPED(buffer_deinit) struct buffer pprof = { 0 };
	struct trace_info *info = &sum_profile(&scrape->sum)->info;
	uint64_t now_ns = wait_now_ns();

	info->start_unix_ns = scrape->start_unix_ns;
	info->duration_ns = MIN(now_ns, scrape->end_ns) - scrape->start_ns;
	if (scrape->is_over && !worker_pool_has_reached(scrapes->pool, scrape->end_ns))
		VEC_PUSH(&info->caveats,
			 mem_strdup("some processes' last samples came too late, and are missing"));
	struct error *err = sum_write(&scrape->sum, SAMPLE_CPU, &pprof);

	if (err)
		exchange_say(scrape->exchange, 500, "%s", err->message);
	else
		exchange_answer(scrape->exchange, 200, "application/octet-stream", &pprof);
	scrapes->answered += !error_ignore(err);
	sum_deinit(&scrape->sum);
	choice_deinit(&scrape->choice);
}

void scrapes_deinit(struct scrapes *scrapes)
{
	VEC_EACH (scrape, &scrapes->list)
		answer(scrapes, scrape);
	free(scrapes->list.items);
}

static struct error *read_query(struct scrape *scrape)
{
	const char *seconds = exchange_argument(scrape->exchange, "seconds");
	const char *selector = exchange_argument(scrape->exchange, "select");
	uint64_t count;

	if (!units_parse_number(seconds ?: DEFAULT_SECONDS, 1, MAX_SECONDS, &count))
		return error_create(ERROR_USAGE, "seconds must be a whole number from 1 to %d",
				    MAX_SECONDS);
	scrape->end_ns = scrape->start_ns + count * NS_PER_S;
	return selector ? choice_add(&scrape->choice, selector, true) : NULL;
}

void scrapes_begin(struct scrapes *scrapes, struct exchange *exchange)
{
	struct scrape scrape = { exchange, .start_ns = wait_now_ns(),
				 .start_unix_ns = wait_unix_ns() };
	struct error *err = read_query(&scrape);

	if (err) {
		exchange_say(exchange, 400, "%s", err->message);
	} else if (scrapes->list.count == MAX_SCRAPES || scrapes->pool->is_stopping) {
		exchange_say(exchange, 503, "%s",
			     scrapes->pool->is_stopping ?
				     "sideflame is stopping" :
				     "too many profiles are being taken at once");
	} else {
		worker_pool_cut(scrapes->pool, (struct cut){ scrape.start_ns });
		VEC_PUSH(&scrapes->list, scrape);
		return;
	}
	error_destroy(err);
	choice_deinit(&scrape.choice);
}

void scrapes_overhear(void *context, pid_t pid, const struct segment *segment, uint64_t end_ns)
{
	struct scrapes *scrapes = context;

	VEC_EACH (scrape, &scrapes->list)
		if (end_ns > scrape->start_ns && end_ns <= scrape->end_ns &&
		    choice_admits(&scrape->choice, &(struct suspect){ pid, segment->labels }))
			journal_warn(scrapes->pool->journal, sum_add(&scrape->sum, segment));
}

uint64_t scrapes_advance(struct scrapes *scrapes, uint64_t now_ns)
{
	uint64_t due_ns = WAIT_FOREVER;
	size_t kept = 0;

	VEC_EACH (scrape, &scrapes->list) {
		/* Cuts must be in order of time, so it ends now and not when it was meant to. */
		if (!scrape->is_over && now_ns >= scrape->end_ns) {
			scrape->is_over = true;
			scrape->end_ns = wait_now_ns();
			worker_pool_cut(scrapes->pool, (struct cut){ scrape->end_ns });
		}
		if (scrape->is_over && (now_ns >= scrape->end_ns + GRACE_NS ||
					worker_pool_has_reached(scrapes->pool, scrape->end_ns))) {
			answer(scrapes, scrape);
			continue;
		}
		due_ns = MIN(due_ns, scrape->end_ns + (scrape->is_over ? GRACE_NS : 0));
		scrapes->list.items[kept++] = *scrape;
	}
	scrapes->list.count = kept;
	return due_ns;
}
