/* http.h: a blocking HTTP client, on libcurl, which is loaded at the first use. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/** It keeps its connections open between requests. */
struct http_client;

/** Any may be 0 or NULL. The files are PEM. */
struct http_options {
	const char *ca_file; /* the certificates to trust, in place of the system's */
	const char *certificate_file, *key_file; /* our own */
	uint64_t timeout_ns; /* for a whole request; without it, only a stall ends one */
};

struct http_request {
	const char *url;
	const struct buffer *body; /* to POST. Without one it is a GET, which follows redirects */
	const struct buffer *headers; /* "Name: value", each ending in a zero byte; may be NULL */
	const char *credentials; /* "USER:PASSWORD", or NULL */

	/** Takes the next bytes of the answer; of a failed GET, none. Returns false to give up. */
	bool (*receive)(void *context, const char *data, size_t size);
	/** May be NULL. @total is 0 if unknown. Returns false to give up. */
	bool (*progress)(void *context, uint64_t done, uint64_t total);
	void *context;
};

struct http_response {
	long status; /* 0 if no whole answer came */
	uint64_t retry_after_ns; /* 0 if the server does not say */
};

MUST_CHECK struct error *http_client_open(const struct http_options *options,
					  struct http_client **client_out);

/** Accepts NULL. */
void http_client_close(struct http_client *client);

/**
 * Any status is a success. It fails with ERROR_INTERRUPTED if a callback gave up; the same
 * failure always has the same message.
 */
MUST_CHECK struct error *http_send(struct http_client *client, const struct http_request *request,
				   struct http_response *response_out);

/** @text with each %XX decoded. The caller frees it. */
char *http_unescape(struct http_client *client, const char *text);
