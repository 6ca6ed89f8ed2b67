/* event_filter.h: which types of event the command line asks for. */
#pragma once

#include "base/text_list.h"
#include "cli/args.h"
#include "model/profile.h"

struct event_filter {
	/* Options. */
	string_list names;

	text_list name_patterns, provider_patterns;
};

#define EVENT_FILTER_OPTIONS(f) \
	{ \
		"-e, --event", "LIST", OPTION_LIST, &(f)->names, \
			"Only events of these names; * stands for any text" \
	}

void event_filter_deinit(struct event_filter *filter);

/** Parse the options. @providers, which may be NULL, are lists of the providers to keep. */
MUST_CHECK struct error *event_filter_init(struct event_filter *filter,
					   const string_list *providers);

bool event_filter_keeps_type(const struct event_filter *filter, const struct event_schema *schema);
