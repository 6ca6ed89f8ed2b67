/* hottest.h: the methods and threads of a recent window, as lines of text or a line of JSON. */
#pragma once

#include "model/recent.h"

/** What is to be shown. Everything is borrowed. */
struct hottest {
	const struct profile *profile;
	const struct series *series; /* for its kind and its estimate */
	const struct recent_sum *sum;
	const char *process; /* clean */
	string_list warnings;
	uint64_t elapsed_ns;
	bool by_total;
	bool ranks_all; /* there is no table of the application's methods */
	size_t width; /* that names are shortened for; 0 for names in full */
};

/** The process, the engine, its rate, the loss and the window; then a line for each warning. */
void hottest_print_header(struct buffer *out, const struct hottest *h);

/** Up to @rows of the application's methods, with a heading and the split. */
void hottest_print_application(struct buffer *out, const struct hottest *h, size_t rows);

/** Each prints the names of the columns if @row is NULL. Shares are of @whole. */
void hottest_print_method(struct buffer *out, const struct hottest *h, const struct recent_row *row,
			  uint64_t whole);
void hottest_print_thread(struct buffer *out, const struct hottest *h,
			  const struct recent_row *row);

/** The header, and up to @rows each of methods and threads. */
void hottest_print_text(struct buffer *out, const struct hottest *h, size_t rows);
void hottest_print_json(struct buffer *out, const struct hottest *h, size_t rows);
