#include "format/html/data.h"

#include "base/text.h"
#include "format/html/pack.h"
#include "format/palette.h"
#include "model/boxes.h"
#include "model/filter.h"

#include <inttypes.h>

/* A cell takes up to four bytes of the page. The series share the first number between them. */
#define SHARED_CELLS 300000
#define CELLS_PER_STACK 2

/* Up to this size the names stay plain text, which grep finds. */
#define MAX_PLAIN_FRAMES (256 * KIB)

struct page {
	const struct view *view;
	struct output *output;
	const struct series *series[SAMPLE_KINDS]; /* the view's own is first */
	size_t count;
	struct time_axis axis;

	/* The samples of those series, one after the other, with their roots first. */
	struct series all;
	uint32_t *nodes; /* by sample of ->all: its place in the tree, from 1 */
};

struct pauses {
	const struct time_axis *axis;
	struct {
		uint64_t count, total_ns, longest_ns;
	} buckets[AXIS_MAX_BUCKETS];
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

static void find_nodes(struct page *page, const struct tree *tree)
{
	SCOPED(boxes_deinit) struct boxes boxes;

	boxes_init(&boxes, page->view->profile);
	SCOPED(mem_drop) uint32_t *places = mem_alloc(stacks_count(boxes.stacks), sizeof(*places));

	for (uint32_t i = 0; i < tree->nodes.count; i++)
		places[tree->nodes.items[i].stack] = i + 1;
	page->nodes = mem_alloc(page->all.samples.count, sizeof(*page->nodes));
	for (size_t i = 0; i < page->all.samples.count; i++)
		page->nodes[i] = places[boxes_stack(&boxes, page->all.samples.items[i].stack)];
}

static void write_frames(const struct page *page, const struct idmap *frames)
{
	const struct profile *profile = page->view->profile;
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	buffer_add_byte(&text, '[');
	VEC_EACH (key, &frames->keys) {
		const char *name = profile_frame_name(profile, (uint32_t)*key);
		enum frame_kind kind = (enum frame_kind)(*key >> 32);

		buffer_add_text(&text, key == frames->keys.items ? "[" : ",\n[");
		text_json(&text, name);
		buffer_add_byte(&text, ',');
		text_json(&text, profile_frame_module(profile, (uint32_t)*key));
		buffer_printf(&text, ",%d,\"#%06x\"]", kind, palette_colour(kind, name));
	}
	buffer_add_byte(&text, ']');
	if (text.size > MAX_PLAIN_FRAMES)
		pack_bytes(page->output, &text);
	else
		buffer_add(&page->output->buffer, text.data, text.size);
}

static void write_tree(struct page *page)
{
	struct buffer *out = &page->output->buffer;
	SCOPED(idmap_deinit) struct idmap frames = { 0 };
	SCOPED(tree_deinit) struct tree tree;

	gather_samples(page);
	tree_init(&tree, page->view->profile, &page->all);
	find_nodes(page, &tree);
	buffer_add_text(out, "\"tree\":");
	pack_tree(page->output, &tree, &frames);
	buffer_add_text(out, ",\n\"frames\":");
	write_frames(page, &frames);
	buffer_printf(out, ",\n\"labelKind\":%d,\"kinds\":[", FRAME_LABEL);
	for (enum frame_kind kind = 0; kind < FRAME_KINDS; kind++)
		buffer_printf(out, "%s{\"legend\":\"%s\",\"colour\":\"#%06x\"}", kind ? "," : "",
			      palette[kind].legend, palette_colour(kind, ""));
	buffer_add_text(out, "],\n");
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

/* @sample_nodes are those of the samples of @series. */
static void write_series(const struct page *page, const struct series *series,
			 const uint32_t *sample_nodes)
{
	struct profile *profile = page->view->profile;
	const struct sample_kind_info *kind = series_kind(series);
	struct buffer *out = &page->output->buffer;
	SCOPED(mem_drop)
	uint32_t *nodes = mem_alloc(stacks_count(&profile->stacks), sizeof(*nodes));
	SCOPED(grid_deinit) struct grid grid;
	size_t budget = SHARED_CELLS / page->count;

	for (size_t i = 0; i < series->samples.count; i++) {
		uint32_t *node = &nodes[series->samples.items[i].stack];

		budget += *node ? 0 : CELLS_PER_STACK;
		*node = sample_nodes[i];
	}
	grid_init(&grid, &(struct grid_source){ profile, series, nodes, page->axis, budget });
	buffer_printf(out,
		      "{\"event\":\"%s\",\"measure\":\"%s\",\"unit\":\"%s\",\"isTimed\":%s,"
		      "\"hasTypes\":%s,\"samples\":%" PRIu64 ",",
		      kind->name, kind->measure, weight_unit_names[kind->unit],
		      sample_kind_is_timed(series->kind) ? "true" : "false",
		      sample_kind_is_from_runtime(series->kind) ? "true" : "false", series->count);
	describe_series(out, page->view, series);
	write_lanes(out, profile, &grid,
		    series_has_threads(series) && !profile->info.lacks_threads);
	buffer_printf(out, "\"shift\":%u,\"heat\":[", grid.shift);
	for (uint32_t i = 0; i < grid.axis.buckets; i++)
		buffer_printf(out, "%s%" PRIu64, i ? "," : "", grid.heat[i]);
	buffer_add_text(out, "],\n\"cells\":");
	pack_cells(page->output, &grid);
	buffer_add_byte(out, '}');
}

/* A pause counts where it begins. */
static void add_pause(void *context, const struct record *record)
{
	struct pauses *pauses = context;
	const struct time_axis *axis = pauses->axis;

	if (record->flags & RECORD_COUNTER || record->time_ns < axis->start_ns ||
	    (record->time_ns - axis->start_ns) / axis->bucket_ns >= axis->buckets)
		return;
	__auto_type bucket = &pauses->buckets[time_axis_bucket(axis, record->time_ns)];

	bucket->count++;
	bucket->total_ns += record->duration_ns;
	bucket->longest_ns = MAX(bucket->longest_ns, record->duration_ns);
}

static void write_time(const struct page *page)
{
	const struct time_axis *axis = &page->axis;
	struct buffer *out = &page->output->buffer;
	struct pauses pauses = { axis };
	const char *separator = "";

	if (axis->buckets)
		records_replay(page->view->profile->records, RECORD_PAUSE, add_pause, &pauses);
	buffer_printf(out, "\"start\":%" PRIu64 ",\"bucket\":%" PRIu64 ",\"pauses\":[",
		      axis->start_ns, axis->bucket_ns);
	for (uint32_t i = 0; i < axis->buckets; i++) {
		if (!pauses.buckets[i].count)
			continue;
		buffer_printf(out, "%s[%u,%" PRIu64 ",%" PRIu64 ",%" PRIu64 "]", separator, i,
			      pauses.buckets[i].count, pauses.buckets[i].total_ns,
			      pauses.buckets[i].longest_ns);
		separator = ",";
	}
	buffer_add_text(out, "],\n");
}

void html_write_data(const struct view *view, struct output *output)
{
	struct page page = { view, output };
	struct buffer *out = &output->buffer;
	size_t done = 0;

	choose_series(&page);
	page.axis = choose_axis(&page);
	buffer_printf(out, "{\"isDiff\":%s,\"isInverted\":%s,\"byThread\":%s,",
		      view->baseline ? "true" : "false",
		      view->series->is_inverted ? "true" : "false",
		      view->by_thread ? "true" : "false");
	write_time(&page);
	write_tree(&page);
	series_deinit(&page.all);
	buffer_add_text(out, "\"series\":[");
	for (size_t i = 0; i < page.count; i++) {
		buffer_add_text(out, i ? ",\n" : "");
		write_series(&page, page.series[i], page.nodes + done);
		done += page.series[i]->samples.count;
	}
	buffer_add_text(out, "]}");
	free(page.nodes);
}
