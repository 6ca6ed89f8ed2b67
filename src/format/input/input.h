/* input.h: read any trace into a profile, whatever its format and compression. */
#pragma once

#include "base/output.h"
#include "format/reader.h"

struct input_options {
	/** Called now and then with the bytes read and the file's size, which is 0 for a pipe. */
	void (*progress)(void *context, uint64_t done, uint64_t total);
	void *context;
	struct output *copy; /* gets the trace's bytes, decompressed; may be NULL */
	const char *copy_format; /* which the trace must be in, if there is a ->copy */
};

/**
 * Read the trace at @path ("-" is standard input) into the series that @profile wants, and into
 * its ->events, which are then finished.
 * Damage after a good start is no error: it is reported in the profile's info.
 */
MUST_CHECK struct error *input_read(const char *path, const struct input_options *options,
				    struct profile *profile);

/** Fail if writing @output would replace one of @paths. */
MUST_CHECK struct error *input_check_not_replaced(const string_list *paths, const char *output);

/** @path as messages name it. */
const char *input_name(const char *path);
