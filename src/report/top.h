/* top.h: the methods that weigh most. */
#pragma once

#include "base/json.h"
#include "model/facts.h"

struct top_options {
	size_t rows;
	bool inclusive; /* rank by a method's weight with its callees */
	bool ranks_all; /* a summary is not to charge samples to the application */
	size_t width; /* of the terminal; 0 for names in full */
};

/** Append @name, shortened to @width characters unless that is 0. */
void top_add_name(struct buffer *out, const char *name, size_t width);

void top_print_table(struct buffer *out, const struct profile *profile, const struct series *series,
		     const struct top_options *options);

/** Add the same, and what is known of the samples, to the open object of @json. */
void top_add_json(struct json *json, const struct profile *profile, const struct series *series,
		  const struct facts *facts, const struct top_options *options);
