/* writer.c: a flame graph that is complete as a picture, and zooms and searches in a browser. */
#include "format/writer.h"
#include "base/text.h"
#include "format/html/data.h"
#include "format/palette.h"
#include "model/tree.h"
#include "viewer_files.h"

/* In pixels. viewer/svg.js reads what it needs of them from the file. */
#define MARGIN 10
#define GRAPH_WIDTH 1180
#define ROW_HEIGHT 17
#define LINE_HEIGHT 16
#define TITLE_HEIGHT 36
#define FOOTER_HEIGHT 36
#define CHARACTER_WIDTH 6.7
#define TITLE_CHARACTER_WIDTH 10.3
#define MIN_FRAME_WIDTH 0.05
#define MAX_DROPPED_WIDTH 1.6

/* Browsers are slow with a picture larger than the first, and take minutes past the second. */
#define USUAL_BYTES 10000000
#define MAX_BYTES 50000000
#define FRAME_BYTES 150

/* libxml2, which many viewers of pictures use, refuses a text of over 10 MB. */
#define MAX_DATA_BYTES 9900000

/*
 * UTF-8 from this first byte on, U+2000 and up, has the scripts and symbols that take two columns.
 */
#define FIRST_WIDE_BYTE 0xe2

#define NARROW_COLOUR "#d5d9df"

struct picture {
	const struct view *view;
	struct buffer *out;
	struct tree tree;
	uint64_t *baseline; /* by stack of the tree; NULL if there is none */
	double min_width; /* of a frame that is drawn */
	int top, bottom; /* of the frames */
};

static size_t characters_in(double width)
{
	return (size_t)(MAX(width - 6, 0) / CHARACTER_WIDTH);
}

static size_t columns_of_byte(unsigned char byte)
{
	return byte >= FIRST_WIDE_BYTE ? 2 : (byte & 0xc0) != 0x80;
}

static size_t columns_of(const char *text)
{
	size_t columns = 0;

	for (; *text; text++)
		columns += columns_of_byte(*text);
	return columns;
}

static void add_fitted(struct buffer *out, const char *text, size_t room)
{
	size_t size = 0;

	if (columns_of(text) <= room) {
		text_xml(out, text);
	} else if (room > 3) {
		for (size_t used = 0; (used += columns_of_byte(text[size])) < room;)
			size++;
		SCOPED(mem_drop) char *start = mem_strndup(text, size);

		text_xml(out, start);
		buffer_add_text(out, "…");
	}
}

/* A method that does not fit loses its namespaces, then its type, before it loses its end. */
static const char *best_part(const char *name, size_t room)
{
	const char *method = name, *type = name, *c = name;
	int depth = 0;

	if (columns_of(name) <= room || strstr(name, "+0x"))
		return name;
	for (; *c && (depth || *c != '('); c++) {
		depth += (*c == '<' || *c == '[') - (*c == '>' || *c == ']');
		if (*c == '.' && !depth) {
			type = method;
			method = c + 1;
		}
	}
	return columns_of(type) - columns_of(c) < room ? type : method;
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

static double width_of(const struct view *view, uint64_t weight)
{
	return GRAPH_WIDTH * units_percent(weight, view->series->weight) / 100;
}

static int top_of(const struct picture *p, const struct tree_node *node)
{
	return p->bottom - ((int)node->depth + 1) * ROW_HEIGHT;
}

static void write_frame(const struct picture *p, const struct tree_node *node)
{
	const struct view *view = p->view;
	const char *name = profile_frame_name(view->profile, node->frame);
	double x = MARGIN + width_of(view, node->offset), width = width_of(view, node->total);
	double percent = units_percent(node->total, view->series->weight);
	uint32_t colour =
		palette_colour(palette_shade(view->profile, node->frame, node->kind), name);

	buffer_add_text(p->out, "<g><title>");
	text_xml(p->out, name);
	buffer_printf(p->out, " (%s, %.2f%%", series_amount(view->series, node->total).text,
		      percent);
	if (p->baseline) {
		double before = units_percent(p->baseline[node->stack], view->baseline->weight);

		buffer_printf(p->out, ", before %.2f%%", before);
		colour = palette_change(before / 100, percent / 100);
	}
	buffer_printf(p->out,
		      ")</title><rect x=\"%.3f\" y=\"%d\" width=\"%.3f\" height=\"%d\" "
		      "rx=\"2\" fill=\"#%06x\"/><text x=\"%.1f\" y=\"%d\">",
		      x, top_of(p, node), width, ROW_HEIGHT - 1, colour, x + 3,
		      top_of(p, node) + 12);
	add_fitted(p->out, best_part(name, characters_in(width)), characters_in(width));
	buffer_add_text(p->out, "</text></g>\n");
}

static bool is_visible(const struct view *view, const struct tree_node *node, double min_width)
{
	return width_of(view, node->total) >= min_width;
}

static bool write_run(const struct picture *p, const struct tree_node *run)
{
	if (!is_visible(p->view, run, p->min_width))
		return false;
	buffer_printf(p->out, "<rect x=\"%.3f\" y=\"%d\" width=\"%.3f\" height=\"%d\"/>\n",
		      MARGIN + width_of(p->view, run->offset), top_of(p, run),
		      width_of(p->view, run->total), ROW_HEIGHT - 1);
	return true;
}

/*
 * Siblings that are each too narrow are drawn as one, since a gap would read as their caller's own
 * weight. Returns whether there were any.
 */
static bool write_narrow_frames(const struct picture *p)
{
	struct tree_node run = { 0 };
	uint32_t deepest = 0; /* at which a node's caller is drawn */
	bool has_any = false;

	buffer_add_text(p->out, "<g id=\"narrow\" fill=\"" NARROW_COLOUR "\">\n");
	VEC_EACH (node, &p->tree.nodes) {
		if (node->depth > deepest)
			continue;
		bool is_drawn = is_visible(p->view, node, p->min_width);

		deepest = node->depth + is_drawn;
		if (is_drawn)
			continue;
		if (node->depth == run.depth && node->offset == run.offset + run.total) {
			run.total += node->total;
			continue;
		}
		has_any |= write_run(p, &run);
		run = *node;
	}
	has_any |= write_run(p, &run);
	buffer_add_text(p->out, "</g>\n");
	return has_any;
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

/* The script draws what is left out here, once it is zoomed to. */
static double choose_min_width(const struct view *view, const struct tree *tree)
{
	double width = MIN_FRAME_WIDTH;

	while (width < MAX_DROPPED_WIDTH && frames_bytes(view, tree, width) > USUAL_BYTES)
		width *= 2;
	return width;
}

static uint64_t sums_bytes(const struct view *view)
{
	SCOPED(tree_deinit) struct tree tree;

	tree_init(&tree, view->profile, view->series);
	return frames_bytes(view, &tree, MAX_DROPPED_WIDTH);
}

static void write_heading(const struct picture *p)
{
	const struct view *view = p->view;
	struct buffer *out = p->out;
	int width = GRAPH_WIDTH + 2 * MARGIN, height = p->bottom + FOOTER_HEIGHT,
	    y = TITLE_HEIGHT + 8;

	buffer_printf(out,
		      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
		      "viewBox=\"0 0 %d %d\" font-family=\"monospace\" font-size=\"11\" "
		      "data-margin=\"%d\" data-width=\"%d\" data-row=\"%d\" data-top=\"%d\" "
		      "data-bottom=\"%d\">\n<title>",
		      width, height, width, height, MARGIN, GRAPH_WIDTH, ROW_HEIGHT, p->top,
		      p->bottom);
	text_xml(out, view->title);
	buffer_printf(out,
		      "</title>\n<style>:root{margin:auto}"
		      "g:hover>title+rect{stroke:#222;stroke-width:.7}</style>\n"
		      "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
		      "<text id=\"title\" x=\"%d\" y=\"25\" font-size=\"17\" font-weight=\"bold\">",
		      MARGIN);
	add_fitted(out, view->title, (size_t)(GRAPH_WIDTH / TITLE_CHARACTER_WIDTH));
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

/* A swatch and its words, which begin at @x. Returns where the next begins. */
static double write_swatch(const struct picture *p, uint32_t colour, const char *legend, double x)
{
	int y = p->top - LINE_HEIGHT / 2;

	buffer_printf(p->out,
		      "<rect x=\"%.0f\" y=\"%d\" width=\"10\" height=\"10\" rx=\"2\" "
		      "fill=\"#%06x\"/><text x=\"%.0f\" y=\"%d\" fill=\"#555\">%s</text>\n",
		      x, y - 9, colour, x + 14, y, legend);
	return x + (double)strlen(legend) * CHARACTER_WIDTH + 26;
}

/* @shades is the set of those that are drawn. */
static void write_legend(const struct picture *p, unsigned shades)
{
	double x = MARGIN;

	if (p->baseline) {
		x = write_swatch(p, palette_change(0, 1), "share grew", x);
		write_swatch(p, palette_change(1, 0), "share shrank", x);
		return;
	}
	for (enum shade shade = 0; shade < SHADES; shade++)
		if (shades & 1U << shade)
			x = write_swatch(p, palette_colour(shade, ""), palette[shade].legend, x);
}

static void write_note(const struct picture *p, bool has_script)
{
	buffer_printf(p->out,
		      "<text x=\"%d\" y=\"%d\" fill=\"#555\">Not drawn: frames under %.3f%%, "
		      "which are joined in grey. %s</text>\n",
		      MARGIN, p->bottom + LINE_HEIGHT, 100 * p->min_width / GRAPH_WIDTH,
		      has_script ? "In a browser, zoom and search find them" :
				   "There are too many to zoom and search; the html format can");
}

static void write_svg(const struct view *view, struct output *output)
{
	SCOPED(buffer_deinit) struct buffer data = { 0 };
	SCOPED(mem_drop) uint64_t *baseline = weigh_baseline(view);
	struct picture p = { view, &output->buffer, .baseline = baseline };
	unsigned shades = 0;
	int rows = 1;

	html_write_sums(view, &data);
	bool has_script = data.size <= MAX_DATA_BYTES;

	tree_init(&p.tree, view->profile, view->series);
	p.min_width = choose_min_width(view, &p.tree);
	VEC_EACH (node, &p.tree.nodes) {
		if (!is_visible(view, node, p.min_width))
			continue;
		rows = MAX(rows, (int)node->depth + 2); /* one more for its narrow callees */
		shades |= 1U << palette_shade(view->profile, node->frame, node->kind);
	}
	p.top = TITLE_HEIGHT + ((int)view->facts->list.count + 1) * LINE_HEIGHT + 4;
	p.bottom = p.top + rows * ROW_HEIGHT;
	write_heading(&p);
	write_legend(&p, shades);
	buffer_add_text(p.out, "<g id=\"frames\" fill=\"#111\">\n");
	VEC_EACH (node, &p.tree.nodes) {
		if (is_visible(view, node, p.min_width))
			write_frame(&p, node);
		output_drain(output);
	}
	buffer_add_text(p.out, "</g>\n");
	if (write_narrow_frames(&p) || !has_script)
		write_note(&p, has_script);
	if (has_script)
		buffer_printf(p.out,
			      "<script id=\"data\" type=\"application/json\">%s</script>\n"
			      "<script><![CDATA[\n(async () => {\n%s})();\n]]></script>\n",
			      buffer_text(&data), viewer_picture_js);
	buffer_add_text(p.out, "</svg>\n");
	tree_deinit(&p.tree);
}

const struct write_format svg_format = {
	.name = "svg",
	.extensions = { ".svg" },
	.write = write_svg,
	.sums_bytes = sums_bytes,
	.max_bytes = MAX_BYTES,
};
