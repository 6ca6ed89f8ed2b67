/* server.h: answer HTTP requests from within the caller's own loop, with libmicrohttpd. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define SERVER_DEFAULT_ADDRESS "127.0.0.1:6061"
#define SERVER_PROFILE_PATH "/debug/pprof/profile" /* with no token, only for our user and root */
#define SERVER_HEALTH_PATH "/healthz" /* the one that takes no token */

struct server;

/** A GET request that has been let in. It lasts until it is answered, which may be later. */
struct exchange;

struct server_options {
	const char *address; /* "[ADDRESS:]PORT" */
	const char *token_file; /* may be NULL on loopback */
	void (*route)(void *context, struct exchange *exchange, const char *path);
	void *context;
};

/** Fails with ERROR_UNSUPPORTED if there is no library. */
MUST_CHECK struct error *server_open(const struct server_options *options,
				     struct server **server_out);

/** Every request has been answered. Accepts NULL. */
void server_close(struct server *server);

/** "http://ADDRESS:PORT", with the port that was really given. */
const char *server_url(const struct server *server);

/** Store the descriptor to poll for reading. Returns when server_run() is due anyway. */
uint64_t server_watch(struct server *server, int *fd_out);
void server_run(struct server *server);

/** Whether it has the token; or, if there is none, is from our own user or root. */
bool exchange_may_see_names(const struct exchange *exchange);

/** The value of @name in the query, or NULL. */
const char *exchange_argument(struct exchange *exchange, const char *name);

void exchange_answer(struct exchange *exchange, unsigned status, const char *type,
		     const struct buffer *body);

/** Answer with one line of plain text. */
PRINTF_LIKE(3, 4)
void exchange_say(struct exchange *exchange, unsigned status, const char *format, ...);
