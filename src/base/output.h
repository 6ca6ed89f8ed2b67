/*
 * output.h: a buffered output file that appears whole or not at all.
 *
 * Until output_publish() the file has no name, so a failure or a kill leaves nothing and harms no
 * existing file. "-" is standard output; pipes and devices are written as they are. The first write
 * error sticks, and is returned by output_flush() and output_publish().
 *
 * A new file is for its owner alone, who under sudo is the user who ran it. One that replaces a
 * file keeps that file's owner and mode; where renaming cannot do that, as over a bind mount, the
 * old file is overwritten in place.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct output {
	struct buffer buffer; /* append here, then call output_drain() */
	uint64_t flushed; /* bytes that have left the buffer */
	char *name; /* for messages */
	int fd, os_errno;
	bool is_stream; /* a pipe, socket or device */
	uint64_t patience_ns; /* unless 0, a stream that takes nothing for so long has failed */
	char *path; /* where to publish, or NULL if there is nothing to do */
	char *temporary; /* the file's name so far, on file systems without unnamed files */
	bool has_path, is_published; /* the first is false for streams and standard output */
	bool is_made_up; /* the user did not give its name */
	bool is_public; /* if set, a new file gets the mode that the umask allows */

	/** If set, it may change the buffer before each write. */
	void (*filter)(void *context, struct buffer *bytes);
	void *filter_context;

	/*
	 * If this is set and a write fails, the file moves to a new temporary folder, and goes on.
	 */
	bool is_irreplaceable;
	struct output *sibling; /* a file that must be in the same folder; or NULL */
	char *moved_to; /* its path there */
	int move_errno; /* why it first moved */
	unsigned moves;
};

/** Create the file now, so that a path that cannot be written fails before any work is done. */
MUST_CHECK struct error *output_open(const char *path, struct output **output_out);

/** The same for a name that we made up: whatever lies there, a link too, is only ever replaced. */
MUST_CHECK struct error *output_open_unfollowed(const char *path, struct output **output_out);

/** Release @output, discarding a file that was not published. Accepts NULL. */
void output_close(struct output *output);

static inline void output_drop(struct output **output)
{
	output_close(*output);
}

void output_write_buffer(struct output *output);

/** Write the buffer out if it has grown large. */
static inline void output_drain(struct output *output)
{
	if (UNLIKELY(output->buffer.size >= 128 * KIB))
		output_write_buffer(output);
}

/** Whether a write has failed, or would since the reader has gone. */
bool output_is_broken(struct output *output);

MUST_CHECK struct error *output_flush(struct output *output);

/** Flush, and give the file its name. More may be written, as a recording does. */
MUST_CHECK struct error *output_publish(struct output *output);

/**
 * Publish for the last time, and check that the file is still there. If it has had to move, the
 * error says where it is.
 */
MUST_CHECK struct error *output_finish(struct output *output);

static inline uint64_t output_size(const struct output *output)
{
	return output->flushed + output->buffer.size;
}
