/* writer.c: a flame graph that is complete as a picture, and zooms and searches in a browser. */
#include "format/writer.h"
#include "base/text.h"
#include "format/palette.h"
#include "model/tree.h"
#include "viewer_files.h"

/* In pixels. viewer/svg.js reads the first two from the file. */
#define MARGIN 10
#define GRAPH_WIDTH 1180
#define ROW_HEIGHT 17
#define LINE_HEIGHT 16
#define TITLE_HEIGHT 36
#define FOOTER_HEIGHT 30
#define CHARACTER_WIDTH 6.7
#define MIN_FRAME_WIDTH 0.05
#define MAX_DROPPED_WIDTH 1.6

/* Browsers take minutes over a larger picture. */
#define MAX_BYTES 50000000
#define FRAME_BYTES 150

static size_t characters_in(double width)
{
	return (size_t)(MAX(width - 6, 0) / CHARACTER_WIDTH);
}

static void add_fitted(struct buffer *out, const char *text, size_t room)
{
	if (text_characters(text) <= room) {
		text_xml(out, text);
	} else if (room > 3) {
		SCOPED(mem_drop) char *start = mem_strndup(text, text_prefix_size(text, room - 1));

		text_xml(out, start);
		buffer_add_text(out, "…");
	}
}

/* A method that does not fit loses its namespaces, then its type, before it loses its end. */
static const char *best_part(const char *name, size_t room)
{
	const char *method = name, *type = name, *c = name;
	int depth = 0;

	if (text_characters(name) <= room || strstr(name, "+0x"))
		return name;
	for (; *c && (depth || *c != '('); c++) {
		depth += (*c == '<' || *c == '[') - (*c == '>' || *c == ']');
		if (*c == '.' && !depth) {
			type = method;
			method = c + 1;
		}
	}
	return text_characters(type) - text_characters(c) < room ? type : method;
}

/* For each stack of the tree, its weight in the baseline; NULL if there is none. */
static uint64_t *weigh_baseline(const struct view *view)
{
	if (!view->baseline)
		return NULL;
	uint64_t *totals = mem_alloc(stacks_count(&view->profile->stacks), sizeof(*totals));
	SCOPED(tree_deinit) struct tree tree;

	tree_init(&tree, view->profile, view->baseline);
	VEC_EACH (node, &tree.nodes)
		totals[node->stack] = node->total;
	return totals;
}

static void write_frame(const struct view *view, const struct tree_node *node,
			const uint64_t *baseline, int y, struct buffer *out)
{
	const char *name = profile_frame_name(view->profile, node->frame);
	double x = MARGIN + GRAPH_WIDTH * units_percent(node->offset, view->series->weight) / 100;
	double percent = units_percent(node->total, view->series->weight);
	double width = GRAPH_WIDTH * percent / 100;
	uint32_t colour = palette_colour(node->kind, name);

	buffer_add_text(out, "<g><title>");
	text_xml(out, name);
	buffer_printf(out, " (%s, %.2f%%", series_amount(view->series, node->total).text, percent);
	if (baseline) {
		double before = units_percent(baseline[node->stack], view->baseline->weight);

		buffer_printf(out, ", before %.2f%%", before);
		colour = palette_change(before / 100, percent / 100);
	}
	buffer_printf(out,
		      ")</title><rect x=\"%.3f\" y=\"%d\" width=\"%.3f\" height=\"%d\" "
		      "rx=\"2\" fill=\"#%06x\"/><text x=\"%.1f\" y=\"%d\">",
		      x, y, width, ROW_HEIGHT - 1, colour, x + 3, y + 12);
	add_fitted(out, best_part(name, characters_in(width)), characters_in(width));
	buffer_add_text(out, "</text></g>\n");
}

static bool is_visible(const struct view *view, const struct tree_node *node, double min_width)
{
	return GRAPH_WIDTH * units_percent(node->total, view->series->weight) / 100 >= min_width;
}

/* About how large the frames of at least @min_width are; it stops counting past the limit. */
static uint64_t frames_bytes(const struct view *view, const struct tree *tree, double min_width)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < tree->nodes.count && bytes <= MAX_BYTES; i++) {
		const struct tree_node *node = &tree->nodes.items[i];

		if (is_visible(view, node, min_width))
			bytes += FRAME_BYTES +
				 strlen(profile_frame_name(view->profile, node->frame));
	}
	return bytes;
}

/* Frames that show only after zooming give way first. Their callers keep their weight. */
static double choose_min_width(const struct view *view, const struct tree *tree)
{
	double width = MIN_FRAME_WIDTH;

	while (width < MAX_DROPPED_WIDTH && frames_bytes(view, tree, width) > MAX_BYTES)
		width *= 2;
	return width;
}

static uint64_t sums_bytes(const struct view *view)
{
	SCOPED(tree_deinit) struct tree tree;

	tree_init(&tree, view->profile, view->series);
	return frames_bytes(view, &tree, MAX_DROPPED_WIDTH);
}

static void write_heading(const struct view *view, int height, struct buffer *out)
{
	int width = GRAPH_WIDTH + 2 * MARGIN, y = TITLE_HEIGHT + 8;

	buffer_printf(out,
		      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
		      "viewBox=\"0 0 %d %d\" font-family=\"monospace\" font-size=\"11\" "
		      "data-margin=\"%d\" data-width=\"%d\">\n<title>",
		      width, height, width, height, MARGIN, GRAPH_WIDTH);
	text_xml(out, view->title);
	buffer_printf(
		out,
		"</title>\n<style>:root{margin:auto}#frames g,#reset,#search{cursor:pointer}"
		"#frames g:hover rect{stroke:#222;stroke-width:.7}.match rect{fill:#e879f9}"
		".above{opacity:.55}.hidden{display:none}</style>\n"
		"<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
		"<text id=\"title\" x=\"%d\" y=\"25\" font-family=\"sans-serif\" font-size=\"17\" "
		"font-weight=\"bold\">",
		MARGIN);
	text_xml(out, view->title);
	buffer_add_text(out, "</text>\n");
	VEC_EACH (fact, &view->facts->list) {
		SCOPED(mem_drop) char *line = mem_printf("%s: %s", fact->label, fact->text);

		buffer_printf(out, "<text x=\"%d\" y=\"%d\" fill=\"%s\">", MARGIN, y,
			      fact->is_warning ? "#b45309" : "#555");
		add_fitted(out, line, characters_in(GRAPH_WIDTH));
		buffer_add_text(out, "</text>\n");
		y += LINE_HEIGHT;
	}
}

/* A swatch and its words, which end at @right. Returns where the next to the left ends. */
static double write_swatch(uint32_t colour, const char *legend, double right, int y,
			   struct buffer *out)
{
	double x = right - (double)strlen(legend) * CHARACTER_WIDTH;

	buffer_printf(out,
		      "<rect x=\"%.0f\" y=\"%d\" width=\"10\" height=\"10\" rx=\"2\" "
		      "fill=\"#%06x\"/><text x=\"%.0f\" y=\"%d\" fill=\"#555\">%s</text>\n",
		      x - 14, y - 9, colour, x, y, legend);
	return x - 30;
}

/* @kinds is the set of the kinds of frames that are drawn. */
static void write_legend(const struct view *view, unsigned kinds, int y, struct buffer *out)
{
	double x = MARGIN + GRAPH_WIDTH;

	if (view->baseline) {
		x = write_swatch(palette_change(1, 0), "share shrank", x, y, out);
		write_swatch(palette_change(0, 1), "share grew", x, y, out);
		return;
	}
	for (enum frame_kind kind = FRAME_KINDS; kind-- > 0;)
		if (kinds & 1U << kind)
			x = write_swatch(palette_colour(kind, ""), palette[kind].legend, x, y, out);
}

static void write_svg(const struct view *view, struct output *output)
{
	struct buffer *out = &output->buffer;
	SCOPED(tree_deinit) struct tree tree;
	SCOPED(mem_drop) uint64_t *baseline = weigh_baseline(view);
	unsigned kinds = 0;
	int rows = 1;

	tree_init(&tree, view->profile, view->series);
	double min_width = choose_min_width(view, &tree);
	bool is_thinned = min_width > MIN_FRAME_WIDTH;

	VEC_EACH (node, &tree.nodes) {
		if (!is_visible(view, node, min_width))
			continue;
		rows = MAX(rows, (int)node->depth + 1);
		kinds |= 1U << node->kind;
	}
	int top = TITLE_HEIGHT + 8 + (int)view->facts->list.count * LINE_HEIGHT;
	int bottom = top + is_thinned * LINE_HEIGHT + rows * ROW_HEIGHT;

	write_heading(view, bottom + FOOTER_HEIGHT, out);
	if (is_thinned)
		buffer_printf(
			out,
			"<text x=\"%d\" y=\"%d\" fill=\"#b45309\">Not drawn: frames under "
			"%.3f%%, to keep the file small. The html format has them all</text>\n",
			MARGIN, top, 100 * min_width / GRAPH_WIDTH);
	write_legend(view, kinds, bottom + 19, out);
	buffer_add_text(out, "<g id=\"frames\" fill=\"#111\">\n");
	VEC_EACH (node, &tree.nodes) {
		if (is_visible(view, node, min_width))
			write_frame(view, node, baseline,
				    bottom - ((int)node->depth + 1) * ROW_HEIGHT, out);
		output_drain(output);
	}
	buffer_printf(out,
		      "</g>\n<text id=\"status\" x=\"%d\" y=\"%d\"></text>\n"
		      "<g text-anchor=\"end\" fill=\"#1d4ed8\">"
		      "<text id=\"reset\" class=\"hidden\" x=\"%d\" y=\"25\">Reset zoom</text>"
		      "<text id=\"search\" class=\"hidden\" x=\"%d\" y=\"25\">Search</text></g>\n"
		      "<script><![CDATA[\n%s]]></script>\n</svg>\n",
		      MARGIN, bottom + 19, MARGIN + GRAPH_WIDTH - 60, MARGIN + GRAPH_WIDTH,
		      viewer_svg_js);
}

const struct write_format svg_format = {
	.name = "svg",
	.extensions = { ".svg" },
	.write = write_svg,
	.sums_bytes = sums_bytes,
	.max_bytes = MAX_BYTES,
};
