#include "format/html/stacks.h"

#include "base/text.h"
#include "format/html/pack.h"
#include "format/palette.h"
#include "model/boxes.h"
#include "model/charges.h"

/*
 * Lines may add this many nodes to the tree. Past that, only the application keeps them; then none.
 */
#define MAX_LINE_NODES 200000

/* Beside a shade in a frame's key. */
#define WITH_LINE 0x100

enum line_detail { LINES_NONE, LINES_OF_APPLICATION, LINES_ALL };

/* What every attempt at a tree starts from. */
struct outline {
	struct boxes boxes;
	uint8_t *kinds; /* by stack of ->boxes */
	bool *is_used; /* by the profile's stack */
	uint32_t *lines; /* by frame: the first with the same box and line */
};

static void outline_init(struct outline *o, const struct profile *profile,
			 const struct series *series)
{
	SCOPED(idmap_deinit) struct idmap index = { 0 };
	SCOPED(mem_drop) uint32_t *firsts = mem_alloc(profile->frames.count, sizeof(*firsts));
	uint32_t line_count = 0;

	boxes_init(&o->boxes, profile);
	o->kinds = boxes_weigh_kinds(&o->boxes, profile, series);
	o->is_used = mem_alloc(stacks_count(&profile->stacks), sizeof(*o->is_used));
	VEC_EACH (sample, &series->samples)
		for (uint32_t stack = sample->stack; stack && !o->is_used[stack];
		     stack = stacks_parent(&profile->stacks, stack))
			o->is_used[stack] = true;
	o->lines = mem_alloc(profile->frames.count, sizeof(*o->lines));
	for (uint32_t id = 0; id < profile->frames.count; id++) {
		const struct frame *frame = &profile->frames.items[id];
		uint32_t line = idmap_intern(&index, idmap_pair(frame->box, frame->line));

		if (line == line_count)
			firsts[line_count++] = id;
		o->lines[id] = firsts[line];
	}
}

static void outline_deinit(struct outline *o)
{
	boxes_deinit(&o->boxes);
	free(o->kinds);
	free(o->is_used);
	free(o->lines);
}

/* Returns false as soon as the tree has more than @max_nodes. */
static bool grow_tree(struct page_stacks *page, const struct outline *o, enum line_detail detail,
		      size_t max_nodes)
{
	const struct profile *profile = page->profile;

	idmap_deinit(&page->frames);
	stacks_deinit(&page->tree);
	for (uint32_t stack = 1; stack < stacks_count(&profile->stacks); stack++) {
		if (!o->is_used[stack])
			continue;
		uint32_t id = stacks_frame(&profile->stacks, stack);
		const struct frame *frame = &profile->frames.items[id];
		enum shade shade =
			palette_shade(profile, id, o->kinds[boxes_stack(&o->boxes, stack)]);
		bool has_line = frame->line &&
				detail >= (palette[shade].is_application ? LINES_OF_APPLICATION :
									   LINES_ALL);
		uint64_t key = has_line ? idmap_pair(shade | WITH_LINE, o->lines[id]) :
					  idmap_pair(shade, frame->box);

		page->stacks[stack] = stacks_push(
			&page->tree, page->stacks[stacks_parent(&profile->stacks, stack)],
			idmap_intern(&page->frames, key));
		if (stacks_count(&page->tree) > max_nodes)
			return false;
	}
	return true;
}

static void number_nodes(struct page_stacks *page)
{
	uint32_t count = (uint32_t)stacks_count(&page->tree);
	/* First how many descendants each has; then the number that its next child gets. */
	SCOPED(mem_drop) uint32_t *next = mem_alloc(count, sizeof(*next));

	page->nodes = mem_alloc(count, sizeof(*page->nodes));
	for (uint32_t stack = count; --stack;)
		next[stacks_parent(&page->tree, stack)] += next[stack] + 1;
	next[STACK_EMPTY] = 1;
	for (uint32_t stack = 1; stack < count; stack++) {
		uint32_t parent = stacks_parent(&page->tree, stack);

		page->nodes[stack] = next[parent];
		next[parent] += next[stack] + 1;
		next[stack] = page->nodes[stack] + 1;
	}
}

/* pack_tree() needs frames that are numbered as the walk meets them. */
static void walk_tree(struct page_stacks *page)
{
	size_t count = stacks_count(&page->tree);
	SCOPED(mem_drop) uint16_t *depths = stacks_depths(&page->tree);
	SCOPED(idmap_deinit) struct idmap unordered = page->frames;

	page->frames = (struct idmap){ 0 };
	VEC_RESERVE(&page->walk, count);
	page->walk.count = count - 1;
	for (uint32_t stack = 1; stack < count; stack++)
		page->walk.items[page->nodes[stack] - 1] =
			(struct walked_node){ stacks_frame(&page->tree, stack),
					      depths[stack] - 1U };
	VEC_EACH (node, &page->walk)
		node->frame = idmap_intern(&page->frames, unordered.keys.items[node->frame]);
}

void page_stacks_init(struct page_stacks *page, const struct profile *profile,
		      const struct series *series, bool wants_lines)
{
	SCOPED(outline_deinit) struct outline outline;
	enum line_detail detail = wants_lines ? LINES_ALL : LINES_NONE;

	outline_init(&outline, profile, series);
	*page = (struct page_stacks){ profile };
	page->stacks = mem_alloc(stacks_count(&profile->stacks), sizeof(*page->stacks));
	while (!grow_tree(page, &outline, detail,
			  detail ? stacks_count(outline.boxes.stacks) + MAX_LINE_NODES : SIZE_MAX))
		detail--;
	number_nodes(page);
	walk_tree(page);
	stacks_deinit(&page->tree);
}

void page_stacks_deinit(struct page_stacks *page)
{
	idmap_deinit(&page->frames);
	free(page->walk.items);
	free(page->stacks);
	free(page->nodes);
}

/*
 * For each node, twice its frame's number from 1, plus 1 if its thread is idle. The frame is 0 for
 * the innermost of the application's, which the page finds by itself.
 */
void page_stacks_write_charges(struct page_stacks *page, const struct series *series,
			       struct buffer *out)
{
	const struct profile *profile = page->profile;
	size_t count = profile->owners.frames.count ? page->walk.count + 1 : 0;
	SCOPED(mem_drop) uint32_t *charges = mem_alloc(count, sizeof(*charges));
	SCOPED(mem_drop) bool *is_done = mem_alloc(count, sizeof(*is_done));

	for (size_t i = 0; count && i < series->samples.count; i++) {
		uint32_t stack = series->samples.items[i].stack,
			 node = page_stacks_node(page, stack);

		if (is_done[node])
			continue;
		struct charge charge = charge_of(profile, stack);

		is_done[node] = true;
		charges[node] = charge.is_idle;
		if (charge.frame == CHARGE_NONE)
			continue;
		const struct frame *frame = &profile->frames.items[charge.frame];
		enum shade shade = palette_shade(profile, charge.frame, frame->kind);

		if (!palette[shade].is_application)
			charges[node] +=
				2 *
				(idmap_intern(&page->frames, idmap_pair(shade, frame->box)) + 1);
	}
	buffer_add_text(out, "\"charges\":");
	pack_numbers(out, charges, count);
	buffer_add_text(out, ",\n");
}

/* The first frame of a box has its name and module. The others have that one's number. */
static void write_frames(const struct page_stacks *page, struct buffer *out)
{
	const struct profile *profile = page->profile;
	SCOPED(mem_drop) uint32_t *firsts = mem_alloc(profile->frames.count, sizeof(*firsts));

	buffer_add_byte(out, '[');
	for (uint32_t i = 0; i < page->frames.keys.count; i++) {
		uint64_t key = page->frames.keys.items[i];
		const struct frame *frame = &profile->frames.items[(uint32_t)key];
		const char *name = profile_frame_name(profile, frame->box);
		enum shade shade = (uint8_t)(key >> 32);
		SCOPED(mem_drop)
		char *line = key >> 32 & WITH_LINE ? boxes_describe_line(profile, (uint32_t)key) :
						     NULL;

		buffer_printf(out, "%s[%d,\"#%06x\",", i ? ",\n" : "", shade,
			      palette_colour(shade, name));
		text_json(out, line ?: "");
		if (firsts[frame->box]) {
			buffer_printf(out, ",%u]", firsts[frame->box] - 1);
			continue;
		}
		firsts[frame->box] = i + 1;
		buffer_add_byte(out, ',');
		text_json(out, name);
		buffer_add_byte(out, ',');
		text_json(out, profile_frame_module(profile, frame->box));
		buffer_add_byte(out, ']');
	}
	buffer_add_byte(out, ']');
}

void page_stacks_write(const struct page_stacks *page, size_t plain_bytes, struct buffer *out)
{
	SCOPED(buffer_deinit) struct buffer frames = { 0 };

	buffer_add_text(out, "\"tree\":");
	pack_tree(out, page->walk.items, page->walk.count);
	buffer_add_text(out, ",\n\"frames\":");
	write_frames(page, &frames);
	if (frames.size > plain_bytes)
		pack_bytes(out, &frames);
	else
		buffer_add(out, frames.data, frames.size);
	buffer_printf(out, ",\n\"labelShade\":%d,\"shades\":[", FRAME_LABEL);
	for (enum shade shade = 0; shade < SHADES; shade++)
		buffer_printf(out, "%s{\"legend\":\"%s\",\"colour\":\"#%06x\",\"isOwn\":%s}",
			      shade ? "," : "", palette[shade].legend, palette_colour(shade, ""),
			      palette[shade].is_application ? "true" : "false");
	buffer_add_text(out, "],\n");
}
