/* options.h: what watch has been asked to do. */
#pragma once

#include "session/session.h"
#include "watch/choice.h"
#include "watch/trigger.h"

struct push_options {
	const char *url; /* NULL for no push */
	bool is_otlp; /* else it is Pyroscope's API */
	bool is_exact; /* no route is added to ->url */
	const char *auth_file, *ca_file, *tenant;
	const char *spool; /* NULL for the default */
	uint64_t spool_size;
};

struct watch_options {
	struct choice choice;
	struct buffer labels; /* the user's own */
	const char *pod_logs;

	const struct engine *engine; /* NULL for the best */
	bool forbids_agent;
	struct symbol_options symbols;
	unsigned kinds; /* 1 << kind for each kind of sample, CPU time among them */
	uint64_t interval_ns, period_ns;
	uint64_t duration_ns; /* 0 for no limit */
	VEC(struct trigger) triggers;
	uint64_t trigger_duration_ns, cool_down_ns;
	bool with_arguments; /* in recordings */

	const char *folder; /* or NULL */
	uint64_t max_size, max_age_ns;
	struct push_options push;
	const char *address; /* to listen at; NULL for the default, if it can be had */
	const char *token_file;

	/** Takes a line for the log. It is also called in child processes. */
	void (*notice)(bool is_warning, const char *text);

	/** Runs the verb in @argv as the command line would. It is called in child processes. */
	struct error *(*run_verb)(char **argv);
};
