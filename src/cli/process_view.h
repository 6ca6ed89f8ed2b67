/* process_view.h: processes and their diagnoses, for people and as JSON. */
#pragma once

#include "base/json.h"
#include "runtime/discover.h"
#include "target/diagnosis.h"

/** One line for each process, cut to @width unless that is 0. */
void process_view_table(struct buffer *out, const process_list *processes, size_t width,
			bool with_arguments);

/** Add the members that describe @process to the open object. */
void process_view_json(struct json *json, const struct process *process, bool with_arguments);

/** The cause and its remedies, as indented lines. */
void process_view_diagnosis(struct buffer *out, const struct diagnosis *diagnosis);

/** Add the members that hold @diagnosis to the open object. */
void process_view_diagnosis_json(struct json *json, const struct diagnosis *diagnosis);

/** Add @diagnosis to @err's details if it has a cause, and return @err, which may be NULL. */
MUST_CHECK struct error *process_view_explain(struct error *err, const struct diagnosis *diagnosis);
