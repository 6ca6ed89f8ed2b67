#include "format/html/data.h"

#include "base/text.h"
#include "format/html/stacks.h"
#include "format/html/timeline.h"
#include "model/filter.h"
#include "model/requests.h"

#include <inttypes.h>

/* A cell takes up to four bytes of the page. The series share the first number between them. */
#define SHARED_CELLS 300000
#define CELLS_PER_STACK 2

/* Up to this size the names stay plain text, which grep finds. */
#define MAX_PLAIN_FRAMES (256 * KIB)

struct page {
	const struct view *view;
	struct buffer *out;
	const struct series *series[SAMPLE_KINDS]; /* the view's own is first */
	size_t count;
	struct time_axis axis;
	struct idmap routes; /* the strings of those that narrow the graph */

	/* The samples of those series, one after the other, with their roots first. */
	struct series all;
	struct page_stacks stacks;
};

static void choose_series(struct page *page)
{
	const struct view *view = page->view;
	const struct series *all = view->profile->series;

	page->series[page->count++] = view->series;
	if (view->baseline) {
		page->series[page->count++] = view->baseline;
		return;
	}
	for (const struct series *series = all; series < all + SAMPLE_KINDS; series++) {
		/* In a trace without waits, wall-clock time is the CPU time over again. */
		bool is_copy = series->kind == SAMPLE_WALL && !series->is_named &&
			       series->weight == all[SAMPLE_CPU].weight;

		if (series->kind != view->series->kind && series->weight && !series->is_fallback &&
		    !is_copy)
			page->series[page->count++] = series;
	}
}

static struct time_axis choose_axis(const struct page *page)
{
	const struct profile *profile = page->view->profile;
	uint64_t start_ns = 0, end_ns = profile->info.duration_ns;
	uint64_t interval_ns = profile->info.interval_ns;

	if (page->view->baseline || !page->view->as_timeline)
		return (struct time_axis){ 0 };
	for (size_t i = 0; i < page->count; i++) {
		if (series_has_times(page->series[i]))
			end_ns = MAX(end_ns, timeline_last_start_ns(page->series[i]->timeline));
		interval_ns = MAX(interval_ns, page->series[i]->blur_ns);
	}
	if (filter_has_range(profile))
		time_range_clip(&profile->filter->range, 0, end_ns, &start_ns, &end_ns);
	return time_axis_over(start_ns, end_ns, interval_ns);
}

static int by_time(const void *left, const void *right)
{
	const struct route_sum *a = left, *b = right;

	return COMPARE(outcome_sum_ns(&b->outcomes), outcome_sum_ns(&a->outcomes)) ?:
		       COMPARE(a->route, b->route);
}

static void write_routes(struct page *page)
{
	const struct profile *profile = page->view->profile;
	VEC(struct route_sum) routes = { 0 };

	if (page->axis.buckets && profile->requests &&
	    profile->records->lists[RECORD_REQUEST].count)
		VEC_EACH (route, &profile->requests->routes)
			VEC_PUSH(&routes, *route);
	VEC_SORT(&routes, by_time);
	buffer_add_text(page->out, "\"routes\":[");
	for (size_t i = 0; i < MIN(routes.count, GRID_MAX_ROUTES); i++) {
		idmap_intern(&page->routes, routes.items[i].route);
		buffer_add_text(page->out, i ? "," : "");
		text_json(page->out, strtab_get(&profile->strings, routes.items[i].route));
	}
	buffer_add_text(page->out, "],\n");
	free(routes.items);
}

/* Events that were added up by slots of time can no longer be told by request. */
static bool has_routes(const struct page *page, const struct series *series)
{
	return page->routes.keys.count && series_has_times(series) &&
	       (sample_kind_is_timed(series->kind) || !series->blur_ns);
}

/* The page turns stacks over by itself. Only the first series decides the kinds of frames. */
static void gather_samples(struct page *page)
{
	for (size_t i = 0; i < page->count; i++) {
		VEC_EACH (sample, &page->series[i]->samples) {
			struct sample copy = { .stack = sample->stack,
					       .weight = i ? 1 : sample->weight };

			if (page->series[i]->is_inverted)
				copy.stack = filter_invert_stack(page->view->profile, copy.stack);
			VEC_PUSH(&page->all.samples, copy);
		}
	}
}

static void page_deinit(struct page *page)
{
	idmap_deinit(&page->routes);
	series_deinit(&page->all);
	page_stacks_deinit(&page->stacks);
}

static void write_facts(struct buffer *out, const char *title, const struct facts *facts)
{
	buffer_add_text(out, "\"title\":");
	text_json(out, title);
	buffer_add_text(out, ",\n\"facts\":[");
	VEC_EACH (fact, &facts->list) {
		buffer_printf(out,
			      "%s{\"warning\":%s,\"label\":", fact == facts->list.items ? "" : ",",
			      fact->is_warning ? "true" : "false");
		text_json(out, fact->label);
		buffer_add_text(out, ",\"text\":");
		text_json(out, fact->text);
		buffer_add_byte(out, '}');
	}
	buffer_add_text(out, "],\n");
}

/* A title that the user gave holds for every series. */
static void describe_series(struct buffer *out, const struct view *view,
			    const struct series *series)
{
	if (series == view->series || view->baseline) {
		write_facts(out, view->title, view->facts);
		return;
	}
	SCOPED(mem_drop) char *usual = facts_title(view->profile, view->series);
	SCOPED(mem_drop) char *title = facts_title(view->profile, series);
	SCOPED(facts_deinit) struct facts facts;

	facts_init(&facts, view->profile, series);
	write_facts(out, strcmp(usual, view->title) ? view->title : title, &facts);
}

static void write_lanes(struct buffer *out, struct profile *profile, const struct grid *grid,
			bool has_threads)
{
	const struct lanes *lanes = &grid->lanes;

	buffer_add_text(out, "\"pools\":[");
	VEC_EACH (pool, &lanes->pools) {
		buffer_add_text(out, pool == lanes->pools.items ? "[" : ",[");
		text_json(out, strtab_get(&lanes->names, pool->name));
		buffer_printf(out, ",%u]", pool->threads);
	}
	buffer_add_text(out, "],\n\"threads\":[");
	for (size_t i = 0; i < lanes->list.count && !grid->by_pool && has_threads; i++) {
		const struct lane *lane = &lanes->list.items[i];

		buffer_add_text(out, i ? ",[" : "[");
		text_json(out, profile_thread_label(profile, lane->thread));
		buffer_printf(out, ",%u]", lane->pool);
	}
	buffer_add_text(out, "],\n");
}

/* @gathered are the copies of the samples of @series. */
static void fill_grid(struct grid *grid, const struct page *page, const struct series *series,
		      const struct sample *gathered)
{
	struct profile *profile = page->view->profile;
	SCOPED(mem_drop)
	uint32_t *nodes = mem_alloc(stacks_count(&profile->stacks), sizeof(*nodes));
	size_t budget = SHARED_CELLS / page->count;

	for (size_t i = 0; i < series->samples.count; i++) {
		uint32_t *node = &nodes[series->samples.items[i].stack];

		budget += *node ? 0 : CELLS_PER_STACK;
		*node = page_stacks_node(&page->stacks, gathered[i].stack);
	}
	grid_init(grid, &(struct grid_source){ profile, series, nodes, page->axis, budget,
					       has_routes(page, series) ? &page->routes : NULL });
}

static void write_series(const struct page *page, const struct series *series,
			 const struct grid *grid)
{
	struct profile *profile = page->view->profile;
	const struct sample_kind_info *kind = series_kind(series);
	struct buffer *out = page->out;

	buffer_printf(out,
		      "\"event\":\"%s\",\"measure\":\"%s\",\"isTimed\":%s,"
		      "\"hasTypes\":%s,\"hasRoutes\":%s,\"samples\":%" PRIu64 ",",
		      kind->name, kind->measure,
		      sample_kind_is_timed(series->kind) ? "true" : "false",
		      sample_kind_has_labels(series->kind) ? "true" : "false",
		      has_routes(page, series) ? "true" : "false", series->count);
	describe_series(out, page->view, series);
	write_lanes(out, profile, grid, series_has_threads(series) && !profile->info.lacks_threads);
	buffer_printf(out, "\"shift\":%u,\"heat\":[", grid->shift);
	for (uint32_t i = 0; i < grid->axis.buckets; i++)
		buffer_printf(out, "%s%" PRIu64, i ? "," : "", grid->heat[i]);
	buffer_add_text(out, "],\n");
}

/* The member "series", with no more than the cells of each unless @describes. */
static void write_all_series(const struct page *page, bool describes)
{
	size_t done = 0;

	buffer_add_text(page->out, "\"series\":[");
	for (size_t i = 0; i < page->count; i++) {
		const struct series *series = page->series[i];
		SCOPED(grid_deinit) struct grid grid;

		fill_grid(&grid, page, series, page->all.samples.items + done);
		done += series->samples.count;
		buffer_printf(page->out, "%s{\"unit\":\"%s\",", i ? ",\n" : "",
			      weight_unit_names[series_kind(series)->unit]);
		if (describes)
			write_series(page, series, &grid);
		buffer_add_text(page->out, "\"cells\":");
		pack_cells(page->out, &grid);
		buffer_add_byte(page->out, '}');
	}
	buffer_add_text(page->out, "]");
}

void html_write_data(const struct view *view, struct buffer *out)
{
	SCOPED(page_deinit) struct page page = { view, out };

	choose_series(&page);
	page.axis = choose_axis(&page);
	buffer_printf(out, "{\"isDiff\":%s,\"isInverted\":%s,\"byThread\":%s,\n\"findings\":%s,",
		      view->baseline ? "true" : "false",
		      view->series->is_inverted ? "true" : "false",
		      view->by_thread ? "true" : "false", view->findings ?: "{}");
	page_write_timeline(view->profile, &page.axis, out);
	write_routes(&page);
	gather_samples(&page);
	page_stacks_init(&page.stacks, view->profile, &page.all, !view->baseline);
	page_stacks_write_charges(&page.stacks, &page.all, out);
	page_stacks_write(&page.stacks, MAX_PLAIN_FRAMES, out);
	write_all_series(&page, true);
	buffer_add_byte(out, '}');
}

void html_write_sums(const struct view *view, struct buffer *out)
{
	SCOPED(series_deinit) struct series sums;
	SCOPED(series_deinit) struct series before = { 0 };
	SCOPED(page_deinit)
	struct page page = { view, out, { &sums, &before }, view->baseline ? 2 : 1 };

	series_copy_sums(&sums, view->series);
	if (view->baseline)
		series_copy_sums(&before, view->baseline);
	gather_samples(&page);
	page_stacks_init(&page.stacks, view->profile, &page.all, false);
	buffer_add_byte(out, '{');
	page_stacks_write(&page.stacks, 0, out);
	write_all_series(&page, false);
	buffer_add_byte(out, '}');
}
