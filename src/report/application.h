/*
 * application.h: the first screen: the application's methods, each with its line and its main call.
 */
#pragma once

#include "model/charges.h"
#include "report/top.h"

/** The rows that @options allow of the application's methods, and a few of the rest. */
void application_print_table(struct buffer *out, const struct profile *profile,
			     const struct series *series, const struct charges *charges,
			     const struct top_options *options);

/** The same as the member "application". */
void application_add_json(struct json *json, const struct profile *profile,
			  const struct series *series, const struct charges *charges, size_t rows);

/** application_print_table() for all of @series. */
void application_print_series(struct buffer *out, const struct profile *profile,
			      const struct series *series, const struct top_options *options);
