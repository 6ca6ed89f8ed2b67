#include "report/sheet.h"

#include "base/text.h"
#include "report/top.h"

#include <inttypes.h>
#include <stdio.h>

#define LABEL_WIDTH 13
#define GAP 2
#define MIN_TEXT_WIDTH 16
#define MAX_RATE 1e18

static bool is_known(const struct cell *cell)
{
	return cell->type == CELL_TEXT ? cell->text && *cell->text : cell->type != CELL_UNKNOWN;
}

struct label cell_label(struct cell cell)
{
	uint64_t rounded = (uint64_t)MIN(cell.real + 0.5, MAX_RATE);
	struct label label = { "-" };

	if (cell.type == CELL_COUNT)
		return units_count(cell.number);
	if (cell.type == CELL_TIME)
		return units_time(cell.number);
	if (cell.type == CELL_SIZE)
		return units_size(cell.number);
	if (cell.type == CELL_REAL && cell.real >= 100)
		return units_count(rounded);
	if (cell.type == CELL_ID)
		snprintf(label.text, sizeof(label.text), "%" PRIu64, cell.number);
	else if (cell.type == CELL_REAL)
		snprintf(label.text, sizeof(label.text), "%.*f", cell.real < 10 ? 2 : 1, cell.real);
	else if (cell.type == CELL_PERCENT)
		snprintf(label.text, sizeof(label.text), "%.1f%%", cell.real);
	else if (cell.type == CELL_SIZE_RATE)
		snprintf(label.text, sizeof(label.text), "%.30s/s", units_size(rounded).text);
	return label;
}

static void add_json(struct json *json, const struct cell *cell)
{
	if (!is_known(cell))
		json_null(json, cell->key);
	else if (cell->type == CELL_TEXT)
		json_string(json, cell->key, cell->text);
	else if (cell->type >= CELL_REAL)
		json_real(json, cell->key, cell->real);
	else
		json_number(json, cell->key, cell->number);
}

/* Words that the terminal has no room for go on under the first one. */
static void add_wrapped(struct sheet *sheet, const char *text)
{
	size_t room = MAX(sheet->width, LABEL_WIDTH + MIN_TEXT_WIDTH) - LABEL_WIDTH;

	while (sheet->width && text_characters(text) > room) {
		const char *end = memrchr(text, ' ', text_prefix_size(text, room + 1)) ?:
					  strchr(text, ' ');

		if (!end)
			break;
		buffer_printf(sheet->out, "%.*s\n%*s", (int)(end - text), text, LABEL_WIDTH, "");
		text = end + 1;
	}
	buffer_printf(sheet->out, "%s\n", text);
}

void sheet_line(struct sheet *sheet, const char *label, const char *format, ...)
{
	if (sheet->json)
		return;
	SCOPED(mem_drop) char *text = MEM_PRINTF_ARGUMENTS(format);

	buffer_printf(sheet->out, "%-*s ", LABEL_WIDTH - 1, label);
	add_wrapped(sheet, text);
}

void sheet_figure(struct sheet *sheet, struct cell cell)
{
	if (sheet->json)
		add_json(sheet->json, &cell);
	else if (cell.title && is_known(&cell))
		sheet_line(sheet, cell.title, "%s",
			   cell.type == CELL_TEXT ? cell.text : cell_label(cell).text);
}

void sheet_open_table(struct sheet *sheet, const char *key, const char *title)
{
	sheet->title = title;
	sheet->rows = 0;
	if (sheet->json)
		json_open(sheet->json, key, '[');
}

void sheet_add_row(struct sheet *sheet, const struct cell *cells, size_t count)
{
	if (sheet->rows++ >= sheet->max_rows)
		return;
	sheet->columns = count;
	if (sheet->json)
		json_open(sheet->json, NULL, '{');
	for (size_t i = 0; i < count; i++) {
		if (sheet->json)
			add_json(sheet->json, &cells[i]);
		else
			VEC_PUSH(&sheet->cells, cells[i]);
	}
	if (sheet->json)
		json_close(sheet->json, '}');
}

struct column {
	size_t width; /* 0 if it is left out */
	bool is_text;
};

static void measure(const struct sheet *sheet, struct column *columns)
{
	size_t used = 0;

	for (size_t i = 0; i < sheet->cells.count; i++) {
		const struct cell *cell = &sheet->cells.items[i];
		struct column *column = &columns[i % sheet->columns];

		if (!cell->title || !is_known(cell))
			continue;
		column->is_text = cell->type == CELL_TEXT;
		size_t width = column->is_text ? text_characters(cell->text) :
						 strlen(cell_label(*cell).text);

		column->width = MAX(column->width, MAX(width, strlen(cell->title)));
	}
	for (size_t i = 0; i < sheet->columns; i++)
		used += columns[i].width ? columns[i].width + GAP : 0;
	for (; sheet->width && used > sheet->width + GAP; used--) {
		struct column *widest = NULL;

		for (struct column *c = columns; c < columns + sheet->columns; c++)
			if (c->is_text && c->width > (widest ? widest->width : MIN_TEXT_WIDTH))
				widest = c;
		if (!widest)
			break;
		widest->width--;
	}
}

static void print_row(struct sheet *sheet, const struct column *columns, const struct cell *cells,
		      bool is_head)
{
	struct buffer *out = sheet->out;
	size_t blanks = 0;

	for (size_t i = 0; i < sheet->columns; i++) {
		struct label label = cell_label(cells[i]);
		bool has_text = cells[i].type == CELL_TEXT && is_known(&cells[i]);
		const char *text = is_head ? cells[i].title : has_text ? cells[i].text : label.text;

		if (!columns[i].width)
			continue;
		size_t spare = columns[i].width - MIN(text_characters(text), columns[i].width);

		buffer_printf(out, "%*s", (int)(blanks + (columns[i].is_text ? 0 : spare)), "");
		top_add_name(out, text, columns[i].width);
		blanks = GAP + (columns[i].is_text ? spare : 0);
	}
	buffer_add_byte(out, '\n');
}

void sheet_close_table(struct sheet *sheet)
{
	if (sheet->json)
		json_close(sheet->json, ']');
	if (!sheet->cells.count)
		return;
	SCOPED(mem_drop) struct column *columns = mem_alloc(sheet->columns, sizeof(*columns));

	measure(sheet, columns);
	buffer_printf(sheet->out, "\n%s", sheet->title);
	if (sheet->rows > sheet->max_rows)
		buffer_printf(sheet->out, " (%zu of %s)", sheet->max_rows,
			      units_count(sheet->rows).text);
	buffer_add_byte(sheet->out, '\n');
	print_row(sheet, columns, sheet->cells.items, true);
	for (size_t i = 0; i < sheet->cells.count; i += sheet->columns)
		print_row(sheet, columns, sheet->cells.items + i, false);
	free(sheet->cells.items);
	memset(&sheet->cells, 0, sizeof(sheet->cells));
}
