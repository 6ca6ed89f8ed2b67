/*
 * reader.h: what a trace format provides. Bytes are pushed into a reader, so the same code reads
 * a file and a recording that is under way.
 */
#pragma once

#include "format/stream.h"
#include "model/profile.h"

struct reader {
	/** Bytes not yet used. The caller appends here, then calls ->advance(). */
	struct buffer *input;

	/** Use what has arrived. Sets ->done at the trace's end, and at damage. */
	struct error *(*advance)(struct reader *reader);

	/**
	 * End of input: complete the profile. @cause is why it ended early, or NULL.
	 */
	struct error *(*finish)(struct reader *reader, const char *cause);
	void (*destroy)(struct reader *reader);
	bool done;

	/**
	 * Optional: put the samples that are settled so far into the profile's series, with names,
	 * and go on reading. Before more bytes come, the caller must empty those series, and may
	 * empty the profile's stacks: the reader keeps no id of one.
	 */
	void (*publish)(struct reader *reader);

	/**
	 * Optional: look ahead in the input before its bytes come. @fd is for pread() and mmap(),
	 * or is -1 if the input is no plain file. It is not called for a recording that is under
	 * way.
	 */
	void (*preview)(struct reader *reader, int fd);

	/** The caller may tell how many bytes are yet to come, at least. */
	uint64_t bytes_to_come;

	/** After ->advance(): how many of the coming bytes it has taken from the previewed file. */
	uint64_t bytes_taken;
};

struct read_format {
	bool (*recognize)(struct bytes head);
	struct reader *(*create)(struct profile *profile);
	const char *name; /* of the output format that is a copy of it; or NULL */
};

static inline void reader_drop(struct reader **reader)
{
	if (*reader)
		(*reader)->destroy(*reader);
}

/** The format of a file that starts with @head, or NULL. Text takes whole lines to recognize. */
const struct read_format *read_format_by_content(struct bytes head, bool is_text);

/** The format of collapsed stacks with two counts, whose columns are "before" and "after". */
#define DIFFERENTIAL_FORMAT_NAME "differential"

/** table.c lists them. */
extern const struct read_format nettrace_format, jfr_format, pprof_input_format,
	speedscope_input_format, perf_script_format, thread_dump_format, differential_text_format,
	collapsed_text_format;
