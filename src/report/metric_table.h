/* metric_table.h: metrics for people: a table with trend lines, or one line for each moment. */
#pragma once

#include "base/buffer.h"
#include "model/metric_row.h"

/**
 * A heading, and a line for each metric that is known, for a terminal of @width; 0 if there is
 * none. With @now, the first figure is that row's and the trend is the recent one. Else they are
 * the last value and the whole series.
 */
void metric_table_print(struct buffer *out, const struct metrics *metrics,
			const struct metric_row *now, size_t width);

/** The chief metrics in columns, and a further line for each counter. */
void metric_line_print_heading(struct buffer *out);
void metric_line_print(struct buffer *out, const struct metric_row *row);
