/* topics.h: the reports on one subject each: gc, alloc, exceptions, locks, jit, threads and
 * requests. */
#pragma once

#include "model/facts.h"
#include "report/figures.h"
#include "report/sheet.h"

struct topic {
	const char *name;
	const char *event; /* the kind of sample that it is about, as -e takes it; or NULL */
	const char *subject; /* "collections" */
	enum record_kind record;
	const char *advice; /* the command that records it, unless the records name another */

	enum coverage (*coverage)(const struct figures *figures);
	void (*print_figures)(struct sheet *sheet, const struct figures *figures);
	void (*print_tables)(struct sheet *sheet, struct figures *figures);
};

extern const struct topic gc_topic, alloc_topic, exceptions_topic, locks_topic, jit_topic,
	threads_topic, requests_topic;

/** The topic called @name in any letter case, or NULL. */
const struct topic *topic_by_name(const char *name);

/** Fail if the trace cannot tell of @topic. */
MUST_CHECK struct error *topic_check(const struct topic *topic, const struct figures *figures);

/** The member "recorded": true, false, or null if the trace does not say. */
void topic_print_coverage(struct json *json, enum coverage coverage);

/** The member "facts". */
void topic_print_facts(struct json *json, const struct facts *facts);

void topic_print(struct sheet *sheet, const struct topic *topic, struct figures *figures,
		 const struct facts *facts);

/** The thread pool's part of threads_topic. */
void threads_print_pool(struct sheet *sheet, const struct figures *figures);
