/* lines.h: what the readers of text share: lines, and stacks of symbols that are named last. */
#pragma once

#include "base/slice.h"
#include "format/reader.h"
#include "runtime/dotnet_trace/naming.h"

/** The weight of a CPU sample whose period the file does not give. */
#define TEXT_GUESSED_INTERVAL_NS NS_PER_MS

/** More is a fault of the file; stopping here keeps sums from wrapping. */
#define TEXT_MAX_TOTAL_NS ((uint64_t)1 << 62)

#define TEXT_MAX_THREADS 1000000
#define TEXT_TOO_DEEP "a stack is deeper than the limit of 8,192 frames"

struct text_symbol {
	uint32_t name, module; /* in ->strings */
	enum frame_kind kind;
	uint32_t method; /* in ->methods, or CODE_NONE */
	struct dotnet_frame frame; /* with ->frame + 1, once it is needed */
};

/** The start of a format's own reader. */
struct text_reader {
	struct reader reader;
	struct profile *profile;

	/** @line has no line end. Returns NULL, or what is wrong with it. */
	const char *(*take_line)(struct text_reader *reader, struct slice line);

	struct buffer input;
	size_t searched; /* bytes of ->input with no line end */
	uint64_t line_number, bad_lines, first_bad_line;
	const char *problem;
	const char *limit; /* ->take_line sets it to refuse the file: which limit the line passes */
	bool is_cut; /* the last line has no line end */

	struct strtab strings;
	struct idmap symbol_ids;
	VEC(struct text_symbol) symbols;
	struct idmap spellings; /* see text_reader_memo() */
	id_list memos;
	struct stacks tree; /* of symbols; the series count by its ids until the end */
	struct dotnet_methods methods;
	id_list unfolded;
	dotnet_frame_list frames;
};

/** Take the next line of *@text, without its line end. */
struct slice text_take_line(struct slice *text);

/** @head as text, less a byte order mark; empty if it starts as binary data. */
struct slice text_of(struct bytes head);

struct slice text_strip(struct slice s);

/** Whether @s is only decimal digits, at most 19. */
bool text_parse_number(struct slice s, uint64_t *value_out);

/** Whether @s is a finite number such as 12, 0.4 or 1.5e+12, with no sign. */
bool text_parse_real(struct slice s, double *value_out);

/** Set up all but ->take_line, ->reader.finish and ->reader.destroy. */
void text_reader_init(struct text_reader *r, struct profile *profile, const char *format);
void text_reader_deinit(struct text_reader *r);

/** A frame of ->tree. A .NET method is recognized, and gets its own kind. */
uint32_t text_reader_symbol(struct text_reader *r, struct slice name, struct slice module,
			    enum frame_kind kind);

/**
 * Where the caller keeps what it has made of a frame with this @spelling, so as to parse it only
 * once. It is 0 at first, may be forgotten, and lasts until the next call.
 */
uint32_t *text_reader_memo(struct text_reader *r, struct slice spelling);

/** Take the last line, if it has no line end. */
MUST_CHECK struct error *text_reader_drain(struct text_reader *r);

/** Name the stacks, and tell of bad lines. @cause is why the bytes ended early, or NULL. */
void text_reader_conclude(struct text_reader *r, const char *cause);

/** The id of @text in ->strings. */
uint32_t text_reader_string(struct text_reader *r, struct slice text);

/** Weights are whole numbers, so counts that have fractions are multiplied by this. */
#define TEXT_FRACTION_SCALE 1e6

/** The series for a file that does not say what it counts. Its weights are counts times @scale. */
struct series *text_series_of_counts(struct profile *profile, double scale);
