/* events.h: hand a chunk's events to the profile's sink, with their constants filled in. */
#pragma once

#include "format/jfr/names.h"

/** Set ->names. */
struct jfr_events {
	struct jfr_names *names;
	struct buffer payload;
	size_t payload_limit;
};

/** Hand over the event of @type whose fields are all that is left of @c. They have been checked. */
void jfr_events_take(struct jfr_events *events, struct jfr_type *type, struct cursor c,
		     const struct jfr_row *row);
