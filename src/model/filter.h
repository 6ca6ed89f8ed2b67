/*
 * filter.h: the part of a profile that was asked for, by time, thread, route and frame.
 *
 * Series apply the time range as samples are added. Threads and frames may get their names only at
 * a trace's end, so filter_apply() does the rest then. A profile without a filter keeps everything.
 */
#pragma once

#include "base/json.h"
#include "model/pattern.h"
#include "model/profile.h"

/** As the command line has them. They must outlast the filter. */
struct filter_options {
	const char *from, *to;
	string_list threads; /* lists of ids and names */
	string_list includes, excludes; /* see pattern.h */
	string_list routes; /* "GET /orders/{id}" or "/orders/{id}"; * stands for any text */
	const char *callers;
	bool inverts;
};

struct stack_verdict {
	uint32_t called; /* the stack up to the outermost match of --callers; or STACK_EMPTY */
	uint8_t matches;
};

struct filter {
	const struct filter_options *options;
	struct time_range range;
	bool is_merged; /* its profile is made of parts that were filtered one by one */
	VEC(uint64_t) tids;
	VEC(char *) thread_names;
	VEC(struct pattern) patterns; /* includes, excludes, callers */
	VEC(uint8_t) frames; /* what each matches, so far */
	VEC(struct stack_verdict) stacks;
};

void filter_options_deinit(struct filter_options *options);

/** Set the ->filter of @profile, unless @options ask for nothing. Call it before profile_want(). */
MUST_CHECK struct error *filter_attach(struct profile *profile,
				       const struct filter_options *options);

static inline bool filter_has_range(const struct profile *profile)
{
	return profile->filter && (profile->filter->options->from || profile->filter->options->to);
}

static inline bool filter_has_threads(const struct profile *profile)
{
	return profile->filter && profile->filter->options->threads.count;
}

static inline bool filter_has_routes(const struct profile *profile)
{
	return profile->filter && profile->filter->options->routes.count;
}

static inline bool filter_has_frames(const struct profile *profile)
{
	return profile->filter && profile->filter->patterns.count;
}

/** Records have neither stacks nor routes, so they pass no filter of those. */
static inline bool filter_drops_records(const struct profile *profile)
{
	return filter_has_frames(profile) || filter_has_routes(profile);
}

/** @time_ns is since the trace began. */
static inline bool filter_keeps_time(const struct profile *profile, uint64_t time_ns)
{
	return !filter_has_range(profile) || time_range_holds(&profile->filter->range, time_ns);
}

/** How much of the trace's duration lies in the time range. */
uint64_t filter_duration_ns(const struct profile *profile);

/** It goes by the name that the thread has in the profile by now. */
bool filter_keeps_tid(const struct profile *profile, uint64_t tid);
bool filter_keeps_thread(const struct profile *profile, const struct thread *thread);

/** @route is a string of the profile, or 0 for what is outside any request. */
bool filter_keeps_route(const struct profile *profile, uint32_t route);

/** Whether it keeps a request or a call. Threads do not count, since both pass among threads. */
static inline bool filter_keeps_request(const struct profile *profile, uint64_t start_ns,
					uint32_t route)
{
	return filter_keeps_time(profile, start_ns) && filter_keeps_route(profile, route);
}

/** What the frame filters leave of the profile's @stack, not inverted; or STACK_DROPPED. */
uint32_t filter_stack(const struct profile *profile, uint32_t stack);

/** The profile's @stack turned over. Past STACK_MAX_NODES it lacks frames. */
uint32_t filter_invert_stack(struct profile *profile, uint32_t stack);

/** Fail if the filter goes by times, threads or routes, and the input has none. */
MUST_CHECK struct error *filter_check_input(const struct profile *profile);

/** Once the trace is read, take from every series and timeline what the filter does not keep. */
void filter_apply(struct profile *profile);

/** Then, for drawing: turn the stacks of @series over, if --invert or --callers was given. */
MUST_CHECK struct error *filter_shape_for_graph(struct profile *profile, struct series *series);

/** Or, for a table of methods: make the direct callers of --callers the innermost frames. */
void filter_shape_for_table(struct profile *profile, struct series *series);

/** "--from 2s --thread 17", or NULL if there is no filter. The caller frees it. */
char *filter_spell(const struct profile *profile);

/** That, and what share of @series it kept, unless @series is NULL. The caller frees it. */
char *filter_describe(const struct profile *profile, const struct series *series);

/** The same as the member "filter", which is null if there is none. */
void filter_print_json(struct json *json, const struct profile *profile,
		       const struct series *series);
