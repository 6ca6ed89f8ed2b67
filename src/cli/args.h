/* args.h: a verb's command line, parsed and explained from one table. */
#pragma once

#include "base/error.h"
#include "base/mem.h"
#include "base/slice.h"

enum option_type {
	OPTION_FLAG, /* bool; takes :true, :false, or a following true or false */
	OPTION_TRISTATE, /* enum tristate; likewise */
	OPTION_TEXT, /* const char * */
	OPTION_LIST, /* string_list; may be repeated */
	OPTION_NUMBER, /* uint64_t, from 1 up */
	OPTION_DURATION, /* uint64_t nanoseconds */
	OPTION_INTERVAL, /* uint64_t nanoseconds */
	OPTION_SIZE, /* uint64_t bytes */
	OPTION_ADDRESS, /* uint64_t, in hex */
};

enum tristate { TRISTATE_UNSET, TRISTATE_FALSE, TRISTATE_TRUE };

struct option {
	const char *names; /* "-p, --process-id" */
	const char *value_name; /* NULL for flags */
	enum option_type type;
	void *value;
	const char *help;
};

struct verb {
	const char *name, *summary;
	const char *usage; /* what follows the verb */
	const char *details; /* for --help; may be NULL */

	/** @argv is what follows the verb. Sets *@status_out for a verdict or another's exit
	 * status.
	 */
	struct error *(*run)(const struct verb *verb, char **argv, int *status_out);
	bool is_gate; /* 1 is its verdict, so every error exits with 2 */
};

struct args {
	string_list words; /* what is not an option */
	char **command; /* what follows "--", for verbs that launch one; else NULL */
};

void args_deinit(struct args *args);

/**
 * Store each option's value, and the rest in @args. @options ends with a zeroed entry.
 * On --help it prints the verb's help and exits.
 */
MUST_CHECK struct error *args_parse(struct args *args, const struct verb *verb,
				    const struct option *options, char **argv);

/** Fail unless there are from @min to @max words. @first names the first in the message. */
MUST_CHECK struct error *args_expect(const struct args *args, size_t min, size_t max,
				     const char *first);

/** The option that is spelled @name, or NULL. */
const struct option *args_find_option(const struct option *options, struct slice name);

bool args_take_command(const struct verb *verb);

/**
 * From now on, args_parse() passes the verb's options to @describe and exits. A table is part of
 * its verb's run(), which must do nothing that shows before it parses.
 */
void args_only_describe(void (*describe)(const struct verb *verb, const struct option *options));

#define usage_error(...) error_create(ERROR_USAGE, __VA_ARGS__)
