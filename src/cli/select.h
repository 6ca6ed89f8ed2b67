/* select.h: which process the command line means. */
#pragma once

#include "cli/args.h"
#include "runtime/discover.h"
#include "target/diagnosis.h"

struct selection {
	/* Options. */
	uint64_t pid;
	struct selector selector;

	process_list processes;
};

#define SELECTOR_OPTIONS(s) \
	{ "-n, --name", "NAME", OPTION_TEXT, &(s)->selector.name, \
	  "The process with this application or program name" }, \
	{ \
		"--container", "ID", OPTION_TEXT, &(s)->selector.container, \
			"The process in this container (the start of its id) or pod" \
	}
#define SELECTION_OPTIONS(s) \
	{ "-p, --process-id", "PID", OPTION_NUMBER, &(s)->pid, "The process with this id" }, \
		SELECTOR_OPTIONS(s)

void selection_deinit(struct selection *selection);

/** Whether any option names a process. */
bool selection_is_given(const struct selection *selection);

/** Take a pid that is given as a plain word, as async-profiler has it. */
MUST_CHECK struct error *selection_take_words(struct selection *selection, const struct args *args);

/** Find every process that the options allow. If there is none, fail and fill @diagnosis. */
MUST_CHECK struct error *selection_find(struct selection *selection, struct diagnosis *diagnosis);

/** Fail with a list of the candidates unless exactly one was found. */
MUST_CHECK struct error *selection_expect_one(const struct selection *selection);
