/* writer.h: rows of metrics as JSON lines and as CSV. */
#pragma once

#include "base/buffer.h"
#include "model/metric_row.h"

/** Every well-known metric is a member, and null if unknown. Others are members of "counters". */
void metric_rows_json(struct buffer *out, const struct metric_row *row);

/**
 * CSV has a column for each well-known metric, which is empty where that is unknown. Counters may
 * appear at any time, so a file that is to hold them @is_long: it has a line for each known value.
 */
void metric_rows_csv_header(struct buffer *out, bool is_long);
void metric_rows_csv(struct buffer *out, const struct metric_row *row, bool is_long);
