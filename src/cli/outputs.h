/* outputs.h: the files that a verb will write, opened before the work begins. */
#pragma once

#include "cli/analysis.h"
#include "format/ctf/writer.h"
#include "format/writer.h"

struct planned_output {
	const struct write_format *format;
	struct output *output;
	char *path;
};

struct outputs {
	/* Options. */
	const char *title;
	bool by_thread, with_stacks;
	enum tristate timeline;

	bool are_irreplaceable; /* they are of a live process: see struct output */
	bool has_told_of_move;
	const struct series *baseline; /* as in struct view */
	const char *findings; /* likewise; if NULL, those of the profile are worked out */
	VEC(struct planned_output) list;

	/* CTF is a folder, and takes events as they are read. */
	bool is_part_of_another; /* so the CTF folder is not announced */
	char *ctf_path;
	struct ctf_writer *ctf;
	struct event_queue *events;
};

#define OUTPUTS_OPTIONS(o) \
	{ "--title", "TEXT", OPTION_TEXT, &(o)->title, "The title to show" }, \
		{ "-t, --threads", NULL, OPTION_FLAG, &(o)->by_thread, \
		  "Put each stack under its thread" }, \
		{ "--stacks", NULL, OPTION_FLAG, &(o)->with_stacks, \
		  "For ctf: give each event its stack" }, \
	{ \
		"--timeline", NULL, OPTION_TRISTATE, &(o)->timeline, \
			"Keep a timeline even over 200 MB; false: never keep one" \
	}

void outputs_deinit(struct outputs *outputs);

/** The format called @name, or a usage error that lists the formats. */
MUST_CHECK struct error *outputs_find_format(const char *name,
					     const struct write_format **format_out);

/** @path with the extension of @format in place of its own. The caller frees it. */
char *outputs_rename(const char *path, const struct write_format *format);

/** Open @path for @format; or, if that is NULL, for the format that its extension names. */
MUST_CHECK struct error *outputs_add(struct outputs *outputs, const char *path,
				     const struct write_format *format);

/** outputs_add() for a path that the user did not give. */
MUST_CHECK struct error *outputs_add_made_up(struct outputs *outputs, const char *path,
					     const struct write_format *format);

/** The output that takes the trace itself, or NULL. */
struct output *outputs_trace(const struct outputs *outputs);

/** The name of that output's format, or NULL. */
const char *outputs_trace_format(const struct outputs *outputs);

bool outputs_use_stdout(const struct outputs *outputs);

/** Start @analysis, wanting what the outputs need; samples in any case if @with_samples. */
MUST_CHECK struct error *outputs_start(struct outputs *outputs, struct analysis *analysis,
				       bool with_samples);

/**
 * Take the next bytes of a live recording, for the output that is the trace itself, if there is
 * one. If an output has had to move for lack of room, interrupt the recording, to spare the other
 * disk.
 */
MUST_CHECK struct error *outputs_take_trace(struct outputs *outputs, const void *data, size_t size);

/** Write and publish every output. One that fails does not keep the others from being written. */
MUST_CHECK struct error *outputs_write(struct outputs *outputs, struct analysis *analysis);
