#include "cli/top_view.h"

#include "base/text.h"
#include "cli/terminal.h"

#include <inttypes.h>

#define MAX_WARNING_LINES 3

/* With fewer lines than this, there is only the header and one table. */
#define ROOMY_HEIGHT 12
/* With this many, there is room for the application's methods too. */
#define TALL_HEIGHT 20

static void move(struct top_view *view, int key)
{
	size_t *place = view->lists_threads ? &view->cursor : &view->first_row;
	size_t step = key == KEY_HOME || key == KEY_END		 ? INT32_MAX :
		      key == KEY_PAGE_UP || key == KEY_PAGE_DOWN ? view->page_rows :
								   1;

	if (key == KEY_UP || key == 'k' || key == KEY_PAGE_UP || key == KEY_HOME)
		*place -= MIN(*place, step);
	else
		*place += step;
}

bool top_view_press(struct top_view *view, struct hottest *h, int key)
{
	switch (key) {
	case 's':
		h->by_total = !h->by_total;
		break;
	case 'p':
	case ' ':
		view->is_paused = !view->is_paused;
		return true;
	case 't':
		view->lists_threads = !view->lists_threads;
		view->has_thread = false;
		break;
	case '\n':
	case '\r':
		if (!view->lists_threads || !h->sum->weight)
			return false;
		view->lists_threads = false;
		view->has_thread = true;
		break;
	case KEY_ESCAPE:
		view->lists_threads = view->has_thread = false;
		break;
	case 'j':
	case 'k':
	case KEY_UP ... KEY_END:
		move(view, key);
		return true;
	default:
		return false;
	}
	view->first_row = 0;
	return true;
}

static void flush(struct screen *screen, struct buffer *text, enum line_style style)
{
	screen_add(screen, buffer_text(text), style);
	text->size = 0;
}

/* The rows that a table has from here on, below its heading and above the line of keys. */
static size_t room_in(const struct screen *screen)
{
	size_t used = screen->lines + 1 + (screen->height >= ROOMY_HEIGHT);

	return screen->height - MIN(screen->height, used);
}

static void draw_threads(struct screen *screen, struct top_view *view, const struct hottest *h,
			 const recent_row_list *rows, size_t room)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	size_t first = 0;

	if (view->lists_threads && rows->count) {
		view->cursor = MIN(view->cursor, rows->count - 1);
		view->thread = rows->items[view->cursor].thread;
		view->page_rows = MAX(room, 1);
		first = view->cursor - view->cursor % view->page_rows;
	}
	hottest_print_thread(&text, h, NULL);
	flush(screen, &text, view->lists_threads ? STYLE_BOLD : STYLE_REVERSED);
	for (size_t i = first; i < MIN(first + room, rows->count); i++) {
		hottest_print_thread(&text, h, &rows->items[i]);
		flush(screen, &text,
		      view->lists_threads && i == view->cursor ? STYLE_REVERSED : STYLE_PLAIN);
	}
}

static void draw_methods(struct screen *screen, struct top_view *view, const struct hottest *h)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	SCOPED(recent_row_list_deinit)
	recent_row_list rows = recent_methods(
		h->sum, view->has_thread ? view->thread : RECENT_ALL_THREADS, h->by_total);
	size_t room = view->page_rows = room_in(screen);
	uint64_t whole = 0;

	VEC_EACH (row, &rows)
		whole += row->weight.self;
	view->first_row = MIN(view->first_row, rows.count - MIN(rows.count, room));
	hottest_print_method(&text, h, NULL, 0);
	flush(screen, &text, STYLE_REVERSED);
	for (size_t i = view->first_row; i < MIN(view->first_row + room, rows.count); i++)
		hottest_print_method(&text, h, &rows.items[i], whole);
	if (!rows.count && room && h->sum->span_ns)
		buffer_printf(&text, "No samples in this time%s\n",
			      h->series->kind == SAMPLE_CPU ? "; -e wall shows where threads wait" :
							      "");
	flush(screen, &text, STYLE_PLAIN);
}

static void draw_application(struct screen *screen, const struct hottest *h)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	hottest_print_application(&text, h, room_in(screen) / 3);
	flush(screen, &text, STYLE_PLAIN);
}

static void draw_header(struct screen *screen, const struct top_view *view, struct hottest h)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };
	bool is_roomy = screen->height >= ROOMY_HEIGHT;

	h.warnings.count = is_roomy ? MIN(h.warnings.count, MAX_WARNING_LINES) : 0;
	buffer_add_text(&text, view->is_paused ? "PAUSED  " : "");
	hottest_print_header(&text, &h);
	screen_add(screen, buffer_text(&text), STYLE_PLAIN);
	text.size = 0;
	if (view->has_thread) {
		const struct thread *thread = &h.profile->threads.items[view->thread];

		buffer_printf(&text, "Only thread %" PRIu64 " %s\n", thread->tid,
			      strtab_get(&h.profile->strings, thread->name));
	}
	flush(screen, &text, STYLE_BOLD);
}

static void draw_keys(struct screen *screen, const struct top_view *view, const struct hottest *h)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	while (screen->lines + 1 < screen->height)
		screen_add(screen, "\n", STYLE_PLAIN);
	buffer_printf(&text, "q quit  p %s  r reset  ", view->is_paused ? "go on" : "pause");
	if (view->lists_threads)
		buffer_add_text(&text, "t methods  Enter only this thread");
	else
		buffer_printf(&text, "t threads  s sort by %s%s", h->by_total ? "self" : "total",
			      view->has_thread ? "  Esc all threads" : "");
	flush(screen, &text, STYLE_BOLD);
}

void top_view_draw(struct top_view *view, const struct hottest *shown)
{
	struct screen screen = screen_begin();
	struct hottest h = *shown;
	SCOPED(recent_row_list_deinit) recent_row_list threads = recent_threads(h.sum);
	bool is_roomy = screen.height >= ROOMY_HEIGHT;

	h.width = screen.width;
	draw_header(&screen, view, h);
	if (view->lists_threads) {
		draw_threads(&screen, view, &h, &threads, room_in(&screen));
	} else {
		if (screen.height >= TALL_HEIGHT && !view->has_thread)
			draw_application(&screen, &h);
		if (is_roomy && !view->has_thread)
			draw_threads(&screen, view, &h, &threads, room_in(&screen) / 5);
		draw_methods(&screen, view, &h);
	}
	if (is_roomy)
		draw_keys(&screen, view, &h);
	screen_show(&screen);
}
