#include "report/application.h"

#include "base/slice.h"
#include "base/text.h"
#include "model/boxes.h"
#include "model/phases.h"
#include "report/tally.h"

#define SHARE_WIDTH 8
#define GAP 2
#define MIN_NAME_WIDTH 28
#define MAX_PADDED_WIDTH 64
#define MAX_CALL_WIDTH 44
#define MAX_PROCESSES 4
#define OUTSIDE_ROWS 3
#define MIN_PERCENT 0.05 /* less would print as 0.0 */
#define FLAT_PERCENT 5.0 /* of the application's weight: no method with less stands out */
#define PHASE_ROWS 5
#define MINOR_PERCENT 0.5
#define MOSTLY_PERCENT 90.0
#define OUTSIDE_PERCENT 10.0 /* less is left to the line that splits the whole */

static const struct part {
	const char *key, *title;
	unsigned owners;
} parts[] = {
	{ "application", "application", 1U << OWNER_APPLICATION },
	{ "libraries", "libraries",
	  1U << OWNER_PACKAGE | 1U << OWNER_PLATFORM | 1U << OWNER_NATIVE },
	{ "gc", "GC", 1U << OWNER_GC },
	{ "jit", "JIT", 1U << OWNER_JIT },
	{ "runtime", "runtime", 1U << OWNER_RUNTIME },
	{ "kernel", "kernel", 1U << OWNER_KERNEL },
	{ "unknown", "no stack", 1U << OWNER_NONE },
};

struct table {
	const struct profile *profile;
	const struct charges *charges;
	charged_method_list own, outside;
	uint64_t own_weight, outside_weight;
};

static void table_init(struct table *t, const struct profile *profile,
		       const struct charges *charges)
{
	SCOPED(charged_method_list_deinit)
	charged_method_list all = charges_by_method(charges, profile);

	*t = (struct table){ profile, charges };
	VEC_EACH (method, &all) {
		bool is_own = owners_is_application(&profile->owners, method->box);

		VEC_PUSH(is_own ? &t->own : &t->outside, *method);
		*(is_own ? &t->own_weight : &t->outside_weight) += method->weight;
	}
}

static void table_deinit(struct table *t)
{
	charged_method_list_deinit(&t->own);
	charged_method_list_deinit(&t->outside);
}

static uint64_t weigh_part(const struct charges *charges, const struct part *part)
{
	uint64_t weight = 0;

	for (enum owner owner = 0; owner < OWNERS; owner++)
		weight += part->owners & 1U << owner ? charges->running[owner] : 0;
	return weight;
}

static struct tally sort_processes(const struct charges *charges)
{
	const struct charge_sums *sums = &charges->processes;
	struct tally tally = { 0 };

	for (size_t i = 0; i < sums->weights.count; i++)
		tally_add(&tally, (uint32_t)sums->keys.keys.items[i], 0, 0, sums->weights.items[i]);
	tally_sort(&tally);
	return tally;
}

static struct slice without_type_arguments(struct slice name)
{
	return slice_to(name, slice_find_outer(name, '<') ?: name.size);
}

/* "new Regex(...)" or "Enumerable.ToList(...)" */
static void add_short_name(struct buffer *out, const char *name)
{
	struct slice rest = slice_of(name), type = { "" }, method = { "" };
	size_t end = slice_find_outer(rest, '(');
	const char *parameters = end == rest.size ? "" : name[end + 1] == ')' ? "()" : "(...)";

	if (!*parameters) {
		buffer_add_text(out, name);
		return;
	}
	for (rest.size = end; rest.size;) {
		type = method;
		method = without_type_arguments(slice_split(&rest, '.'));
	}
	if (type.size == method.size && !memcmp(type.text, method.text, type.size))
		buffer_add_text(out, "new ");
	else if (type.size)
		buffer_printf(out, "%.*s.", (int)type.size, type.text);
	slice_print(out, method);
	buffer_add_text(out, parameters);
}

static char *describe_call(const struct profile *profile, const struct charged_method *method)
{
	SCOPED(buffer_deinit) struct buffer text = { 0 };

	if (method->callee == CHARGE_NONE)
		return mem_strdup("");
	const char *name = profile_frame_name(profile, method->callee);
	bool is_type = profile->frames.items[method->callee].kind == FRAME_LABEL;

	if (method->callee_weight <= method->weight / 2)
		buffer_add_text(&text, "partly ");
	buffer_add_text(&text, is_type ? "for " : "in ");
	if (is_type)
		slice_print(&text, slice_after_last(slice_of(name), '.'));
	else if (owners_of(&profile->owners, method->callee).owner == OWNER_KERNEL)
		buffer_add_text(&text, "the kernel");
	else if (owners_of(&profile->owners, method->callee).owner == OWNER_RUNTIME && *name != '[')
		buffer_add_text(&text, "the runtime");
	else
		add_short_name(&text, name);
	return buffer_take(&text);
}

static char *describe_line(const struct profile *profile, const struct charged_method *method)
{
	return method->is_whole ? mem_strdup("") : boxes_describe_line(profile, method->frame);
}

static size_t padding(size_t width, const char *text)
{
	return width - MIN(width, text_characters(text));
}

static void print_rows(struct buffer *out, const struct table *t,
		       const charged_method_list *methods, size_t rows, size_t width)
{
	size_t name_width = 0, line_width = 0, call_width = 0;

	rows = MIN(rows, methods->count);
	for (const struct charged_method *m = methods->items; rows && m < methods->items + rows;
	     m++) {
		SCOPED(mem_drop) char *line = describe_line(t->profile, m);
		SCOPED(mem_drop) char *call = describe_call(t->profile, m);

		name_width =
			MAX(name_width, text_characters(profile_frame_name(t->profile, m->box)));
		line_width = MAX(line_width, *line ? text_characters(line) + GAP : 0);
		call_width = MAX(call_width, *call ? text_characters(call) + GAP : 0);
	}
	size_t others = SHARE_WIDTH + line_width + MIN(call_width, MIN(MAX_CALL_WIDTH, width / 3));

	name_width = MIN(name_width,
			 width ? MAX(width, others + MIN_NAME_WIDTH) - others : MAX_PADDED_WIDTH);
	for (size_t i = 0; i < rows; i++) {
		const struct charged_method *m = &methods->items[i];
		SCOPED(mem_drop) char *line = describe_line(t->profile, m);
		SCOPED(mem_drop) char *call = describe_call(t->profile, m);
		SCOPED(buffer_deinit) struct buffer name = { 0 };
		SCOPED(buffer_deinit) struct buffer row = { 0 };

		top_add_name(&name, profile_frame_name(t->profile, m->box), width ? name_width : 0);
		buffer_printf(&row, "%5.1f%%  %s%*s  %s%*s%s",
			      units_percent(m->weight, t->charges->weight), buffer_text(&name),
			      (int)padding(name_width, buffer_text(&name)), "", line,
			      (int)padding(line_width, line), "", call);
		while (row.data[row.size - 1] == ' ')
			row.size--;
		bool is_cut = width > SHARE_WIDTH && text_characters(buffer_text(&row)) > width;

		buffer_add(out, row.data,
			   is_cut ? text_prefix_size(row.data, width - 3) : row.size);
		buffer_add_text(out, is_cut ? "...\n" : "\n");
	}
}

static void print_split(struct buffer *out, const struct charges *charges)
{
	const char *before = "Running in: ";

	for (const struct part *part = parts; part < parts + ARRAY_SIZE(parts); part++) {
		double percent = units_percent(weigh_part(charges, part), charges->weight);

		if (percent < MINOR_PERCENT)
			continue;
		buffer_printf(out, "%s%s %.0f%%", before, part->title, percent);
		before = ", ";
	}
	buffer_add_byte(out, '\n');
}

static void print_processes(struct buffer *out, const struct table *t)
{
	SCOPED(tally_deinit) struct tally processes = sort_processes(t->charges);
	size_t count = processes.sums.count;

	while (count && units_percent(processes.sums.items[count - 1].total, t->charges->weight) <
				MINOR_PERCENT)
		count--;
	for (size_t i = 0; count > 1 && i < MIN(count, MAX_PROCESSES); i++) {
		const struct sum *sum = &processes.sums.items[i];

		buffer_printf(out, "%s%s %.0f%%", i ? ", " : "By process: ",
			      profile_frame_name(t->profile, sum->name) + strlen("Process "),
			      units_percent(sum->total, t->charges->weight));
	}
	if (count > MAX_PROCESSES)
		buffer_printf(out, ", and %zu more", count - MAX_PROCESSES);
	buffer_add_text(out, count > 1 ? "\n" : "");
}

static size_t rows_worth_showing(const struct table *t, const charged_method_list *methods,
				 size_t rows)
{
	rows = MIN(rows, methods->count);
	while (rows > 1 &&
	       units_percent(methods->items[rows - 1].weight, t->charges->weight) < MIN_PERCENT)
		rows--;
	return rows;
}

static void print_phases(struct buffer *out, const struct table *t, const struct series *series,
			 const struct top_options *options)
{
	SCOPED(charged_method_list_deinit)
	charged_method_list phases = phases_find(t->profile, series);

	buffer_add_text(out, "No method stands out. The largest parts, with all that they call:\n");
	print_rows(out, t, &phases, MIN(options->rows, PHASE_ROWS), options->width);
}

void application_print_table(struct buffer *out, const struct profile *profile,
			     const struct series *series, const struct charges *charges,
			     const struct top_options *options)
{
	SCOPED(table_deinit) struct table t;
	SCOPED(mem_drop) char *total = series_describe(series, charges->weight);
	const char *about = series->estimate ? "About " : "", *name = profile->owners.application;

	table_init(&t, profile, charges);
	size_t own_rows = rows_worth_showing(&t, &t.own, options->rows);
	double outside = units_percent(t.outside_weight, charges->weight);

	if (outside >= MOSTLY_PERCENT)
		own_rows = MIN(own_rows, OUTSIDE_ROWS);
	bool has_phases = own_rows && outside < MOSTLY_PERCENT && series->samples.count &&
			  units_percent(t.own.items->weight, t.own_weight) < FLAT_PERCENT;

	if (has_phases)
		own_rows = MIN(own_rows, OUTSIDE_ROWS);
	if (own_rows)
		buffer_printf(out, "%s%s, by application method%s%s%s\n", about, total,
			      name ? " (" : "", name ?: "", name ? ")" : "");
	else if (t.outside.count)
		buffer_printf(out, "%s%s, none of it in application code (see --app)\n", about,
			      total);
	print_rows(out, &t, &t.own, own_rows, options->width);
	if (has_phases)
		print_phases(out, &t, series, options);
	if (own_rows && outside >= OUTSIDE_PERCENT)
		buffer_printf(out, "%.1f%% has no application method on its stack\n", outside);
	if (outside >= OUTSIDE_PERCENT)
		print_rows(out, &t, &t.outside,
			   rows_worth_showing(&t, &t.outside,
					      MAX(has_phases ? 0 : options->rows - own_rows,
						  MIN(options->rows, OUTSIDE_ROWS))),
			   options->width);
	if (charges->idle_weight)
		buffer_printf(out, "Left out: %s of wall-clock time (%.0f%%) in idle threads\n",
			      units_time(charges->idle_weight).text,
			      units_percent(charges->idle_weight,
					    charges->weight + charges->idle_weight));
	if (charges->weight && series->kind != SAMPLE_WALL && !sample_kind_has_labels(series->kind))
		print_split(out, charges);
	print_processes(out, &t);
}

void application_print_series(struct buffer *out, const struct profile *profile,
			      const struct series *series, const struct top_options *options)
{
	SCOPED(charges_deinit) struct charges charges = { 0 };

	charges_add_series(&charges, profile, series);
	application_print_table(out, profile, series, &charges, options);
}

static void add_methods(struct json *json, const char *key, const struct table *t,
			const charged_method_list *methods, size_t rows)
{
	const struct profile *profile = t->profile;

	json_open(json, key, '[');
	for (size_t i = 0; i < MIN(rows, methods->count); i++) {
		const struct charged_method *m = &methods->items[i];
		const struct frame *frame = &profile->frames.items[m->frame];
		bool has_call = m->callee != CHARGE_NONE;

		json_open(json, NULL, '{');
		json_string(json, "name", profile_frame_name(profile, m->box));
		json_string(json, "module", profile_frame_module(profile, m->box));
		json_string(json, "file",
			    frame->file ? strtab_get(&profile->strings, frame->file) : NULL);
		if (frame->line)
			json_number(json, "line", frame->line);
		else
			json_null(json, "line");
		json_number(json, "weight", m->weight);
		json_real(json, "percent", units_percent(m->weight, t->charges->weight));
		json_string(json, "call", has_call ? profile_frame_name(profile, m->callee) : NULL);
		json_number(json, "call_weight", has_call ? m->callee_weight : 0);
		json_close(json, '}');
	}
	json_close(json, ']');
}

void application_add_json(struct json *json, const struct profile *profile,
			  const struct series *series, const struct charges *charges, size_t rows)
{
	SCOPED(table_deinit) struct table t;
	SCOPED(tally_deinit) struct tally processes = sort_processes(charges);

	table_init(&t, profile, charges);
	json_open(json, "application", '{');
	json_string(json, "name", profile->owners.application);
	json_string(json, "unit", weight_unit_names[series_kind(series)->unit]);
	json_number(json, "total", charges->weight);
	json_number(json, "idle", charges->idle_weight);
	add_methods(json, "methods", &t, &t.own, rows);
	add_methods(json, "outside", &t, &t.outside, rows);
	/* An engine that cannot see the GC or the kernel must not say that they took no time. */
	json_open(json, "split", '{');
	for (const struct part *part = parts; part < parts + ARRAY_SIZE(parts); part++)
		if (weigh_part(charges, part))
			json_number(json, part->key, weigh_part(charges, part));
	json_close(json, '}');
	json_open(json, "processes", '[');
	VEC_EACH (sum, &processes.sums) {
		json_open(json, NULL, '{');
		json_string(json, "name", profile_frame_name(profile, sum->name));
		json_number(json, "weight", sum->total);
		json_close(json, '}');
	}
	json_close(json, ']');
	json_close(json, '}');
}
