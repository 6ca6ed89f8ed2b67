/* incidents.h: what happened while processes were watched, in order of time. */
#pragma once

#include "report/problems.h"
#include "report/sheet.h"

enum incident_kind {
	INCIDENT_TRIGGER,
	INCIDENT_END,
	INCIDENT_PEAK, /* a period in which a process was far busier than in its others */
	INCIDENT_STACKS,
	INCIDENT_HEAP,
};

/** Strings are owned and clean. */
struct incident {
	enum incident_kind kind;
	uint64_t unix_ns, pid;
	char *service, *text, *file;
	char *next; /* the command that digs deeper; or NULL */
	bool is_ordinary; /* and so the first to be left out of a long list */
	problem_list problems;
	text_list evidence;
};

struct incidents {
	uint64_t from_unix_ns, to_unix_ns; /* of what was read */
	uint64_t profiles, recordings, processes;
	VEC(struct incident) list;
};

void incidents_deinit(struct incidents *incidents);

/** Add what @figures, which are of its time, say of @incident. Names go into @whole's strings. */
void incident_explain(struct incident *incident, struct figures *figures, struct profile *whole);

void incidents_sort(struct incidents *incidents);

/** As text, or as the members "from_unix_ns", "to_unix_ns" and "events". */
void incidents_print(struct sheet *sheet, const struct incidents *all);

/** For JSON, add the last of each kind to @problems; for text, remove those that were printed. */
void incidents_join_problems(const struct incidents *all, bool is_json, problem_list *problems);

/** Whether any has a problem, or is one. */
bool incidents_are_troubling(const struct incidents *incidents);

/** "2027-01-02 03:12:07", in local time. */
struct label incident_time(uint64_t unix_ns);
