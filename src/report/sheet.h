/* sheet.h: figures and tables that are stated once, and come out as text or as JSON. */
#pragma once

#include "base/json.h"
#include "base/mem.h"
#include "base/units.h"

enum cell_type {
	CELL_UNKNOWN, /* null in JSON; text leaves it out where it can */
	CELL_TEXT,
	CELL_ID,
	CELL_COUNT,
	CELL_TIME,
	CELL_SIZE,
	CELL_REAL,
	CELL_PERCENT,
	CELL_SIZE_RATE,
};

struct cell {
	const char *key;
	const char *title; /* NULL if it is only for JSON */
	enum cell_type type;
	uint64_t number;
	double real;
	const char *text; /* clean; NULL or empty if unknown */
};

#define TEXT_CELL(key, title, value) ((struct cell){ key, title, CELL_TEXT, .text = (value) })
#define ID_CELL(key, title, value) ((struct cell){ key, title, CELL_ID, .number = (value) })
#define COUNT_CELL(key, title, value) ((struct cell){ key, title, CELL_COUNT, .number = (value) })
#define TIME_CELL(key, title, value) ((struct cell){ key, title, CELL_TIME, .number = (value) })
#define SIZE_CELL(key, title, value) ((struct cell){ key, title, CELL_SIZE, .number = (value) })
#define REAL_CELL(key, title, value) ((struct cell){ key, title, CELL_REAL, .real = (value) })
#define PERCENT_CELL(key, title, part, whole) \
	((struct cell){ key, title, (whole) ? CELL_PERCENT : CELL_UNKNOWN, \
			.real = units_percent(part, whole) })
#define SIZE_RATE_CELL(key, title, value) \
	((struct cell){ key, title, CELL_SIZE_RATE, .real = (value) })

static inline struct cell cell_if(bool is_known, struct cell cell)
{
	cell.type = is_known ? cell.type : CELL_UNKNOWN;
	return cell;
}

/** A cell that is no text, for people. */
struct label cell_label(struct cell cell);

/** How the user would name, in a command, what the verdict is about. Any may be NULL. */
struct command_words {
	const char *process; /* a pid */
	const char *input; /* a recording, ready for a shell */
	const char *pattern; /* a whole command with "{verb}" in it, in place of the others */
};

/** Set the first four or five members. */
struct sheet {
	struct buffer *out;
	struct json *json; /* NULL for text */
	size_t max_rows; /* of a table */
	size_t width; /* of the terminal; 0 for names in full */
	struct command_words words;

	const char *title; /* of the open table */
	size_t rows, columns;
	VEC(struct cell) cells;
};

void sheet_figure(struct sheet *sheet, struct cell cell);

/** A line of text that JSON has no need of. */
PRINTF_LIKE(3, 4) void sheet_line(struct sheet *sheet, const char *label, const char *format, ...);

void sheet_open_table(struct sheet *sheet, const char *key, const char *title);

/** All rows have the same columns. Their texts must last until the table is closed. */
void sheet_add_row(struct sheet *sheet, const struct cell *cells, size_t count);

#define SHEET_ROW(sheet, ...) \
	do { \
		const struct cell cells_[] = { __VA_ARGS__ }; \
		sheet_add_row(sheet, cells_, ARRAY_SIZE(cells_)); \
	} while (0)

/** Text leaves out a table with no rows, and a column with nothing known. */
void sheet_close_table(struct sheet *sheet);
