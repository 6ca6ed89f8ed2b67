/* choice.h: the selectors that say which processes are watched. All zeroes chooses every one. */
#pragma once

#include "runtime/discover.h"

struct term {
	char *key, *pattern;
	bool is_negated;
	bool is_last; /* of its selector */
};

struct choice {
	VEC(struct term) terms;
};

void choice_deinit(struct choice *choice);

/** Add the selector @text as an alternative. With @only_labels, it may use no other keys. */
MUST_CHECK struct error *choice_add(struct choice *choice, const char *text, bool only_labels);

/** What is known of a process so far. */
struct suspect {
	pid_t pid;
	const struct buffer *labels; /* NULL before it has been examined */
	const struct process *process; /* NULL where only the labels are at hand */
};

/** Whether @suspect is chosen; or, if it has not been examined, whether it may be. */
bool choice_admits(const struct choice *choice, const struct suspect *suspect);
