/* receiver.h: the server that profiles are pushed to: Pyroscope, or one that speaks OTLP. */
#pragma once

#include "protocol/http.h"
#include "watch/options.h"

struct receiver;

/** Fail if @options could never work. */
MUST_CHECK struct error *receiver_check(const struct push_options *options);

/**
 * OTEL_EXPORTER_OTLP_PROFILES_@name, else OTEL_EXPORTER_OTLP_@name; NULL if neither has a value.
 */
const char *receiver_otlp_setting(const char *name);

/** @options must outlast it. */
MUST_CHECK struct error *receiver_open(const struct push_options *options,
				       struct receiver **receiver_out);

/** Accepts NULL. */
void receiver_close(struct receiver *receiver);

/**
 * Post a @request from the spool. It fails with ERROR_BAD_INPUT if the profile is refused as
 * invalid; with a status of 200 then, part of it may have been taken, and it must not be repeated.
 */
MUST_CHECK struct error *receiver_post(struct receiver *receiver, const struct buffer *request,
				       struct http_response *response_out);
