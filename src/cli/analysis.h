/* analysis.h: what the verbs share on the way from a trace to one series of samples. */
#pragma once

#include "cli/args.h"
#include "format/input/input.h"
#include "model/facts.h"
#include "model/filter.h"
#include "model/overlap.h"
#include "runtime/owners.h"
#include "symbols/options.h"

struct analysis {
	/* Options. */
	const char *event, *sample_index;
	const char *input_label; /* KEY, to put each input under a frame "KEY=NAME" */
	bool raw, strict, leak, with_arguments, with_lines, fetches_symbols;
	struct symbol_options symbols;
	struct filter_options filter;
	struct application_patterns app;

	/* What the verb says before analysis_start(). */
	bool wants_all_kinds; /* unless -e names some; the first with samples is then ->series */
	bool is_survey; /* all kinds are read, and ->series is the one that -e names, or none */
	bool prefers_waits; /* without -e, wall-clock time is shown if next to nothing ran */
	bool prints_warnings; /* the answer has those of ->facts, where the user sees it */
	bool is_drawn; /* series are shaped for graphs, and only ->table for a table of methods */

	const char *copy_format; /* of the output that takes the trace itself; or NULL */
	enum sample_kind kind; /* the first that ->event names; else SAMPLE_CPU */
	unsigned kinds; /* 1 << kind for each that it names; else for SAMPLE_CPU */
	bool with_samples;
	unsigned details;
	struct overlap overlap; /* of the inputs that are merged */
	const char *name; /* of what analysis_read_all() has read, for messages */
	const char *lacking[SAMPLE_KINDS]; /* the first of several inputs with no such samples */
	size_t inputs, public_inputs; /* the latter are files that anybody may read */
	struct symbol_server *symbol_server;
	struct profile *profile;
	struct series *series;
	struct series table; /* its sums for a table of methods, if it is inverted */
	struct facts facts;
};

#define ANALYSIS_EVENT_OPTION(a, help) \
	{ \
		"-e, --event", "EVENT", OPTION_TEXT, &(a)->event, help \
	}
#define ANALYSIS_RAW_OPTION(a) \
	{ \
		"--raw", NULL, OPTION_FLAG, &(a)->raw, \
			"The runtime's own names; no folding or repair" \
	}
#define ANALYSIS_LEAK_OPTION(a) \
	{ \
		"--leak", NULL, OPTION_FLAG, &(a)->leak, \
			"Of -e nativemem, only what was not freed" \
	}
#define ANALYSIS_STRICT_OPTION(a) \
	{ \
		"--strict", NULL, OPTION_FLAG, &(a)->strict, "Fail on lost events or damage" \
	}
#define ANALYSIS_ARGUMENTS_OPTION(a) \
	{ \
		"--with-arguments", NULL, OPTION_FLAG, &(a)->with_arguments, \
			"Keep the process's arguments, environment and properties" \
	}
#define ANALYSIS_SYMBOLS_OPTIONS(a) \
	{ \
		"--symbols", "DIR|FILE", OPTION_LIST, &(a)->symbols.paths, \
			"Binaries and debug files to take names from. May be repeated" \
	}
#define ANALYSIS_FETCH_OPTION(a) \
	{ \
		"--fetch-symbols", NULL, OPTION_FLAG, &(a)->fetches_symbols, \
			"Download debug files and PDBs from Microsoft's symbol server and debuginfod" \
	}
#define ANALYSIS_LINES_OPTION(a) \
	{ \
		"--lines", NULL, OPTION_FLAG, &(a)->with_lines, \
			"Make each line a frame of its own, which ends in :LINE" \
	}
#define ANALYSIS_LOAD_ADDRESS_OPTION(a) \
	{ \
		"--load-address", "ADDRESS", OPTION_ADDRESS, &(a)->symbols.load_address, \
			"Of a NativeAOT program, if its trace does not tell" \
	}
#define ANALYSIS_SAMPLE_INDEX_OPTION(a) \
	{ \
		"--sample-index", "NAME", OPTION_TEXT, &(a)->sample_index, \
			"The column of a pprof file to read, such as inuse_space" \
	}
#define ANALYSIS_FILTER_OPTIONS(a) \
	{ "--app", "PATTERN", OPTION_LIST, &(a)->app.texts, \
	  "What counts as the application: 'com.shop.*' or an assembly. May be repeated" }, \
		{ "--from, --begin", "TIME", OPTION_TEXT, &(a)->filter.from, \
		  "Only from this time of day (14:03:07.5) or since the start (2.5s)" }, \
		{ "--to, --end", "TIME", OPTION_TEXT, &(a)->filter.to, "Only up to this time" }, \
		{ "--thread", "LIST", OPTION_LIST, &(a)->filter.threads, \
		  "Only threads of these ids or names; * stands for any text" }, \
		{ "--route", "PATTERN", OPTION_LIST, &(a)->filter.routes, \
		  "Only requests to this route: 'GET /orders/{id}' or '/api/*'. May be repeated" }, \
		{ "-I, --include", "FRAME", OPTION_LIST, &(a)->filter.includes, \
		  "Only stacks with such a frame: Cart.Add, 'java.*' or /regex/" }, \
		{ "-X, --exclude", "FRAME", OPTION_LIST, &(a)->filter.excludes, \
		  "No stacks with such a frame. Both may be repeated" }, \
		{ "--callers", "FRAME", OPTION_TEXT, &(a)->filter.callers, \
		  "Show what calls this method" }, \
	{ \
		"--invert, --reverse", NULL, OPTION_FLAG, &(a)->filter.inverts, \
			"Turn stacks over, so that the innermost frames are the roots" \
	}
#define ANALYSIS_OPTIONS(a) \
	ANALYSIS_EVENT_OPTION( \
		a, \
		"cpu (default), wall, alloc, lock, exception, await, nativemem, page-faults, cycles...; or several: cpu,alloc"), \
		ANALYSIS_FILTER_OPTIONS(a), ANALYSIS_RAW_OPTION(a), ANALYSIS_STRICT_OPTION(a), \
		ANALYSIS_ARGUMENTS_OPTION(a), ANALYSIS_SYMBOLS_OPTIONS(a)

void analysis_deinit(struct analysis *analysis);

/** Create the profile, wanting the samples that the options ask for if @with_samples. */
MUST_CHECK struct error *analysis_start(struct analysis *analysis, bool with_samples,
					unsigned details);

/** Read @path into the profile, showing progress. @copy may be NULL. */
MUST_CHECK struct error *analysis_read(struct analysis *analysis, const char *path,
				       struct output *copy);

/** The same for one or more @paths, which are merged. It sets ->name. */
MUST_CHECK struct error *analysis_read_all(struct analysis *analysis, const char *const *paths,
					   size_t count, struct output *copy);

/** Read @path into a new profile like the analysis's own, and apply the filter to it. */
MUST_CHECK struct error *analysis_read_apart(struct analysis *analysis, const char *path,
					     struct profile **profile_out);

/** Why @series of @profile, which was read from @name, is empty. */
MUST_CHECK struct error *analysis_explain_empty(const struct profile *profile,
						const struct series *series, const char *name);

/**
 * Apply the filter; choose the series, if samples were wanted; work out the facts; and warn of what
 * is missing.
 * @name is the input's. Fails if there are no samples to show.
 */
MUST_CHECK struct error *analysis_conclude(struct analysis *analysis, const char *name);

/** ->series as a table of methods needs it, with the innermost frames last. */
static inline const struct series *analysis_table(const struct analysis *analysis)
{
	return analysis->series->is_inverted ? &analysis->table : analysis->series;
}

/** Whether the options ask about methods as such, whosever they are. */
static inline bool analysis_ranks_all_methods(const struct analysis *analysis)
{
	return analysis->raw || analysis->filter.callers || analysis->filter.inverts;
}

/** Fail if --strict was given and something of @profile was lost. */
MUST_CHECK struct error *analysis_check_whole(const struct analysis *analysis,
					      const struct profile *profile, const char *name);

/** The same for the analysis's own profile. */
MUST_CHECK struct error *analysis_check_strict(const struct analysis *analysis, const char *name);

/** Say what was measured and how. */
void analysis_note_facts(const struct analysis *analysis);
