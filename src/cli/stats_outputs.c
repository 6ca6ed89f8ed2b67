#include "cli/stats_outputs.h"

#include "cli/message.h"
#include "format/metric_rows/writer.h"
#include "report/metric_table.h"

void stats_outputs_deinit(struct stats_outputs *outputs)
{
	VEC_EACH (o, &outputs->list) {
		output_close(o->output);
		sample_file_deinit(&o->file);
	}
	free(outputs->list.items);
}

enum stats_format stats_format_find(const char *name)
{
	static const struct {
		const char *name;
		enum stats_format format;
	} names[] = { { "txt", STATS_TEXT },	      { "text", STATS_TEXT },
		      { "json", STATS_JSON },	      { "jsonl", STATS_JSON },
		      { "ndjson", STATS_JSON },	      { "csv", STATS_CSV },
		      { "nettrace", STATS_RECORDING } };
	const char *dot = strrchr(name, '.');

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (!strcasecmp(dot ? dot + 1 : name, names[i].name))
			return names[i].format;
	return STATS_FORMATS;
}

struct error *stats_outputs_add(struct stats_outputs *outputs, const char *path,
				enum stats_format format)
{
	struct stats_output added = { .format = format };
	bool is_stdout = !strcmp(path, "-");

	if (is_stdout && outputs->takes_stdout)
		return error_create(ERROR_USAGE, "only one output can go to standard output");
	TRY(output_open(path, &added.output));
	VEC_PUSH(&outputs->list, added);
	outputs->takes_stdout |= is_stdout;
	return NULL;
}

static void take_recorded(struct stats_output *o)
{
	struct buffer *bytes = &o->file.writer.out;

	buffer_add(&o->output->buffer, bytes->data, bytes->size);
	bytes->size = 0;
}

static void write_row(const struct stats_outputs *outputs, struct stats_output *o,
		      const struct metric_row *row)
{
	struct buffer *out = &o->output->buffer;

	if (o->format == STATS_JSON) {
		metric_rows_json(out, row);
	} else if (o->format == STATS_CSV) {
		if (!o->has_begun)
			metric_rows_csv_header(out, outputs->has_counters);
		metric_rows_csv(out, row, outputs->has_counters);
	} else if (o->format == STATS_TEXT) {
		if (!o->has_begun)
			metric_line_print_heading(out);
		metric_line_print(out, row);
	} else {
		if (!o->has_begun)
			metrics_file_begin(&o->file, outputs->process, outputs->start_ns);
		metrics_file_add(&o->file, row);
		take_recorded(o);
	}
	o->has_begun = true;
}

struct error *stats_outputs_write(struct stats_outputs *outputs, const struct metric_row *row)
{
	VEC_EACH (o, &outputs->list) {
		write_row(outputs, o, row);
		output_drain(o->output);
		if (outputs->process)
			TRY(output_publish(o->output));
	}
	return NULL;
}

static struct error *finish(struct stats_output *o)
{
	if (o->format == STATS_RECORDING) {
		v6_finish(&o->file.writer);
		take_recorded(o);
	}
	TRY(output_finish(o->output));
	if (o->output->has_path)
		message_note("Wrote %s (%s)", o->output->name,
			     units_size(output_size(o->output)).text);
	return NULL;
}

struct error *stats_outputs_finish(struct stats_outputs *outputs)
{
	struct error *err = NULL;

	VEC_EACH (o, &outputs->list)
		if (o->has_begun)
			err = error_first(err, finish(o));
	return err;
}
