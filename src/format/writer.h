/* writer.h: the formats that a profile can be written in. */
#pragma once

#include "base/output.h"
#include "model/facts.h"

/** Viewers give up on timelines much larger than this. */
#define TIMELINE_MAX_BYTES 200000000

/** Stacks that take a few bytes in one format can take gigabytes in another. */
#define OUTPUT_MAX_BYTES 2000000000

struct sample_label {
	const char *key, *value;
};

/** What to write. */
struct view {
	struct profile *profile;
	const struct series *series;
	const struct facts *facts;
	const char *title;
	bool as_timeline; /* for formats that have one; else samples are added up */
	bool by_thread; /* an interactive format is to open with each stack under its thread */
	/* What ->series is compared with: samples over the same profile's stacks. Else NULL. */
	const struct series *baseline;
	const char *findings; /* for an interactive format: JSON from report/findings.h; or NULL */
	const struct sample_label
		*labels; /* borrowed: of each sample in pprof, of the resource in OTLP */
	size_t label_count;
	bool labels_by_thread; /* ->labels has ->label_count for each thread, replacing its id and
				  name */
};

/** ->series, and then the other kinds that were asked for by name. Returns how many. */
size_t view_all_series(const struct view *view, const struct series **series_out);

/** About what the stacks of all those take, each written whole, at this much for a frame. */
#define VIEW_FRAME_BYTES 2
uint64_t view_frame_bytes(const struct view *view);

/**
 * The frames of a @stack of @series, from its top. A folded frame gives way to the addresses that
 * it stands for, which another tool may name later.
 */
void view_unfold_stack(const struct profile *profile, const struct series *series, uint32_t stack,
		       id_list *frames_out);

struct write_format {
	const char *name;
	const char *extensions[4]; /* the first is given to new files */
	bool is_binary;
	bool is_interactive; /* it holds every kind of sample, and splits them by thread itself */
	unsigned details; /* that it needs: bits of enum sample_detail */

	/** Append the whole file to @output; the caller publishes it. NULL for a copy of the trace,
	 * and for CTF, which is written while the trace is read.
	 */
	void (*write)(const struct view *view, struct output *output);

	/** About how large the file would be as a timeline. NULL if the format has none. */
	uint64_t (*timeline_bytes)(const struct view *view);

	/** About how large it would be with samples added up. NULL if it is proportional to the
	 * profile. */
	uint64_t (*sums_bytes)(const struct view *view);
	uint64_t max_bytes; /* of ->sums_bytes() */
};

/** Fail if @view would be past the limit of @format. A timeline is the caller's to judge. */
MUST_CHECK struct error *write_format_check(const struct write_format *format,
					    const struct view *view);

/** The format called @name in any letter case, or NULL. */
const struct write_format *write_format_by_name(const char *name);

/** The format that the extension of @path stands for, or NULL. */
const struct write_format *write_format_by_path(const char *path);

/** "html, svg, ...", for messages. */
void write_format_list(struct buffer *out);

/** table.c lists them. */
extern const struct write_format html_format, svg_format, speedscope_format, chromium_format,
	pprof_format, otlp_format, collapsed_format, ctf_format, nettrace_copy_format,
	jfr_copy_format;
