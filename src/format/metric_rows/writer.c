#include "format/metric_rows/writer.h"

#include "base/text.h"

#include <stdio.h>
#include <time.h>

/* "2025-01-31T14:03:07.250Z"; empty if the trace does not say when it began. */
static struct label time_of(const struct metric_row *row)
{
	uint64_t unix_ns = row->start_unix_ns + row->time_ns;
	time_t seconds = (time_t)(unix_ns / NS_PER_S);
	struct label label = { "" };
	struct tm parts;

	if (!row->start_unix_ns)
		return label;
	size_t size = strftime(label.text, sizeof(label.text), "%Y-%m-%dT%H:%M:%S",
			       gmtime_r(&seconds, &parts));

	snprintf(label.text + size, sizeof(label.text) - size, ".%03uZ",
		 (unsigned)(unix_ns % NS_PER_S / NS_PER_MS));
	return label;
}

static void add_number(struct buffer *out, double value, const char *unknown)
{
	if (isnan(value))
		buffer_add_text(out, unknown);
	else
		buffer_printf(out, fabs(value) >= 1e5 ? "%.0f" : "%.6g", value);
}

static double seconds_of(uint64_t ns)
{
	return (double)ns / (double)NS_PER_S;
}

void metric_rows_json(struct buffer *out, const struct metric_row *row)
{
	struct label time = time_of(row);
	bool has_counters = false;

	buffer_printf(out, *time.text ? "{\"time\": \"%s\"" : "{\"time\": null%s", time.text);
	buffer_printf(out, ", \"elapsed_seconds\": %.3f, \"interval_seconds\": %.3f",
		      seconds_of(row->time_ns), seconds_of(row->window_ns));
	for (enum metric metric = 0; metric < METRICS; metric++) {
		buffer_printf(out, ", \"%s\": ", metric_table[metric].name);
		add_number(out, row->values.items[metric], "null");
	}
	buffer_add_text(out, ", \"counters\": {");
	for (size_t i = METRICS; i < row->values.count; i++) {
		if (isnan(row->values.items[i]))
			continue;
		buffer_add_text(out, has_counters ? ", " : "");
		text_json(out, row->metrics->series.items[i].info.name);
		buffer_add_text(out, ": ");
		add_number(out, row->values.items[i], "");
		has_counters = true;
	}
	buffer_add_text(out, "}}\n");
}

void metric_rows_csv_header(struct buffer *out, bool is_long)
{
	buffer_add_text(out, "time,elapsed_seconds,interval_seconds");
	for (enum metric metric = 0; !is_long && metric < METRICS; metric++)
		buffer_printf(out, ",%s", metric_table[metric].name);
	buffer_add_text(out, is_long ? ",name,value\n" : "\n");
}

static void add_times(struct buffer *out, const struct metric_row *row)
{
	buffer_printf(out, "%s,%.3f,%.3f", time_of(row).text, seconds_of(row->time_ns),
		      seconds_of(row->window_ns));
}

/* A spreadsheet would run a name that starts like a formula. */
static void add_name(struct buffer *out, const char *name)
{
	buffer_add_text(out, strchr("=+-@ ", *name) ? ",\"'" : ",\"");
	for (; *name; name++)
		buffer_add(out, *name == '"' ? "\"\"" : name, *name == '"' ? 2 : 1);
	buffer_add_text(out, "\",");
}

void metric_rows_csv(struct buffer *out, const struct metric_row *row, bool is_long)
{
	if (!is_long) {
		add_times(out, row);
		for (enum metric metric = 0; metric < METRICS; metric++) {
			buffer_add_byte(out, ',');
			add_number(out, row->values.items[metric], "");
		}
		buffer_add_byte(out, '\n');
		return;
	}
	for (size_t i = 0; i < row->values.count; i++) {
		if (isnan(row->values.items[i]))
			continue;
		add_times(out, row);
		add_name(out, row->metrics->series.items[i].info.name);
		add_number(out, row->values.items[i], "");
		buffer_add_byte(out, '\n');
	}
}
