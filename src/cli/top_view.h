/* top_view.h: what top shows on a terminal, and what its keys do to that. */
#pragma once

#include "report/hottest.h"

/** All zeroes is the first view. */
struct top_view {
	bool is_paused, lists_threads;
	bool has_thread; /* only the methods of ->thread are shown */
	uint32_t thread; /* in the list of threads, the one under the cursor */
	size_t first_row, cursor, page_rows;
};

/** Returns false for a key that has no meaning. */
bool top_view_press(struct top_view *view, struct hottest *h, int key);

void top_view_draw(struct top_view *view, const struct hottest *shown);
