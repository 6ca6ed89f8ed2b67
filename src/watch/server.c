#include "watch/server.h"

#include "base/library.h"
#include "base/mem.h"
#include "base/text.h"
#include "version.h"

#if SIDEFLAME_SERVES
#include "base/fd.h"
#include "base/wait.h"
#include "watch/address.h"
#include "watch/peer.h"
#include "watch/secret.h"

#include <microhttpd.h>
#include <unistd.h>

#define MAX_CONNECTIONS 256U
#define MAX_CONNECTIONS_EACH 64U
#define IDLE_TIMEOUT_S 20U
#define FAREWELL_NS (200 * NS_PER_MS)
#define BEARER "Bearer "

static struct {
	LIBRARY_POINTER(MHD_start_daemon);
	LIBRARY_POINTER(MHD_stop_daemon);
	LIBRARY_POINTER(MHD_get_daemon_info);
	LIBRARY_POINTER(MHD_get_connection_info);
	LIBRARY_POINTER(MHD_get_timeout);
	LIBRARY_POINTER(MHD_run);
	LIBRARY_POINTER(MHD_lookup_connection_value);
	LIBRARY_POINTER(MHD_suspend_connection);
	LIBRARY_POINTER(MHD_resume_connection);
	LIBRARY_POINTER(MHD_create_response_from_buffer);
	LIBRARY_POINTER(MHD_add_response_header);
	LIBRARY_POINTER(MHD_queue_response);
	LIBRARY_POINTER(MHD_destroy_response);
} api;

struct server {
	struct server_options options;
	struct MHD_Daemon *daemon;
	char *url;
	size_t exchanges;
	bool has_resumed;
};

struct exchange {
	struct server *server;
	struct MHD_Connection *connection;
	struct MHD_Response *response;
	unsigned status; /* 0 until it is answered */
	bool is_suspended;
};

const char *exchange_argument(struct exchange *exchange, const char *name)
{
	return api.MHD_lookup_connection_value(exchange->connection, MHD_GET_ARGUMENT_KIND, name);
}

void exchange_answer(struct exchange *exchange, unsigned status, const char *type,
		     const struct buffer *body)
{
	struct MHD_Response *response =
		api.MHD_create_response_from_buffer(body->size, body->data, MHD_RESPMEM_MUST_COPY);

	exchange->status = status;
	exchange->response = response;
	if (response) {
		api.MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
		api.MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
		/* With this, pprof shows the text of a failure. */
		if (status != MHD_HTTP_OK)
			api.MHD_add_response_header(response, "X-Go-Pprof", "1");
		if (status == MHD_HTTP_UNAUTHORIZED)
			api.MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE,
						    "Bearer");
	}
	if (exchange->is_suspended)
		api.MHD_resume_connection(exchange->connection);
	exchange->server->has_resumed |= exchange->is_suspended;
}

static const char *header(const struct exchange *exchange, const char *name)
{
	return api.MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name) ?: "";
}

/* The time that it takes tells nothing of the token. */
static bool has_token(const struct exchange *exchange)
{
	SCOPED(secret_deinit) struct buffer token = { 0 };
	const char *given = header(exchange, MHD_HTTP_HEADER_AUTHORIZATION);

	if (strncasecmp(given, BEARER, strlen(BEARER)) != 0 ||
	    error_ignore(secret_read(exchange->server->options.token_file, &token)))
		return false;
	given += strlen(BEARER);
	size_t length = strlen(given);
	volatile size_t difference = length ^ token.size;

	for (size_t i = 0; i < length; i++)
		difference |= (uint8_t)(given[i] ^ token.data[i % token.size]);
	return !difference;
}

bool exchange_may_see_names(const struct exchange *exchange)
{
	if (exchange->server->options.token_file)
		return true;
	const union MHD_ConnectionInfo *info = api.MHD_get_connection_info(
		exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD);
	uid_t user;

	return info && peer_find_user(info->connect_fd, &user) && (!user || user == geteuid());
}

static void admit(struct exchange *exchange, const char *method, const char *path)
{
	const struct server_options *options = &exchange->server->options;
	bool is_open = !strcmp(path, SERVER_HEALTH_PATH);

	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		exchange_say(exchange, MHD_HTTP_METHOD_NOT_ALLOWED, "only GET is served");
	else if (!is_open && options->token_file && !has_token(exchange))
		exchange_say(exchange, MHD_HTTP_UNAUTHORIZED,
			     "send the token as 'Authorization: Bearer TOKEN'");
	/* A web page can have its own name lead to loopback. */
	else if (!is_open && !options->token_file &&
		 !address_is_literal(header(exchange, MHD_HTTP_HEADER_HOST)))
		exchange_say(exchange, MHD_HTTP_FORBIDDEN,
			     "with no token, the host must be localhost or an address");
	else if (!strcmp(path, SERVER_PROFILE_PATH) && !exchange_may_see_names(exchange))
		exchange_say(exchange, MHD_HTTP_FORBIDDEN,
			     "profiles go only to sideflame's own user and root; for others, start "
			     "watch with --token-file");
	else
		options->route(options->context, exchange, path);
}

/* It is called for the headers, for each part of a body, at the request's end, and on resuming. */
static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version, const char *body,
			      size_t *body_size, void **state)
{
	struct exchange *exchange = *state;
	struct server *server = context;

	(void)version;
	(void)body;
	if (!exchange) {
		*state = exchange = NEW(struct exchange);
		*exchange = (struct exchange){ server, connection };
		server->exchanges++;
		return MHD_YES;
	}
	if (*body_size) {
		*body_size = 0;
		return MHD_YES;
	}
	if (!exchange->status)
		admit(exchange, method, path);
	if (exchange->status)
		return api.MHD_queue_response(connection, exchange->status, exchange->response);
	exchange->is_suspended = true;
	api.MHD_suspend_connection(connection);
	return MHD_YES;
}

static void complete(void *context, struct MHD_Connection *connection, void **state,
		     enum MHD_RequestTerminationCode code)
{
	SCOPED(mem_drop) struct exchange *exchange = MOVE(*state);

	(void)connection;
	(void)code;
	if (!exchange)
		return;
	((struct server *)context)->exchanges--;
	if (exchange->response)
		api.MHD_destroy_response(exchange->response);
}

static struct error *load(void)
{
	const struct library_function functions[] = {
		LIBRARY_FUNCTION(api, MHD_start_daemon),
		LIBRARY_FUNCTION(api, MHD_stop_daemon),
		LIBRARY_FUNCTION(api, MHD_get_daemon_info),
		LIBRARY_FUNCTION(api, MHD_get_connection_info),
		LIBRARY_FUNCTION(api, MHD_get_timeout),
		LIBRARY_FUNCTION(api, MHD_run),
		LIBRARY_FUNCTION(api, MHD_lookup_connection_value),
		LIBRARY_FUNCTION(api, MHD_suspend_connection),
		LIBRARY_FUNCTION(api, MHD_resume_connection),
		LIBRARY_FUNCTION(api, MHD_create_response_from_buffer),
		LIBRARY_FUNCTION(api, MHD_add_response_header),
		LIBRARY_FUNCTION(api, MHD_queue_response),
		LIBRARY_FUNCTION(api, MHD_destroy_response),
	};

	return library_load((const char *[]){ "libmicrohttpd.so.12", NULL }, functions,
			    ARRAY_SIZE(functions));
}

struct error *server_open(const struct server_options *options, struct server **server_out)
{
	SCOPED(secret_deinit) struct buffer token = { 0 };
	SCOPED(fd_close) int listener = -1;
	struct address address;

	TRY(address_parse(options->address, &address));
	if (!address_is_loopback(&address) && !options->token_file)
		return error_create(ERROR_USAGE, "others could reach %s, so it takes --token-file",
				    options->address);
	if (options->token_file)
		TRY(secret_read(options->token_file, &token));
	TRY(load());
	TRY(error_wrap(address_listen(&address, &listener), "cannot listen on %s",
		       options->address));
	SCOPED(mem_drop) struct server *server = NEW(struct server);

	server->options = *options;
	server->daemon = api.MHD_start_daemon(
		MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, handle, server,
		MHD_OPTION_LISTEN_SOCKET, fd_take(&listener), MHD_OPTION_NOTIFY_COMPLETED, complete,
		server, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
		MHD_OPTION_PER_IP_CONNECTION_LIMIT, MAX_CONNECTIONS_EACH,
		MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_S, MHD_OPTION_END);
	if (!server->daemon)
		return error_create(ERROR_FAILED, "libmicrohttpd cannot start");
	server->url = address_url(&address);
	*server_out = MOVE(server);
	return NULL;
}

const char *server_url(const struct server *server)
{
	return server->url;
}

uint64_t server_watch(struct server *server, int *fd_out)
{
	MHD_UNSIGNED_LONG_LONG pause_ms;

	*fd_out = api.MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
	if (server->has_resumed)
		return 0;
	return api.MHD_get_timeout(server->daemon, &pause_ms) == MHD_YES ?
		       wait_now_ns() + pause_ms * NS_PER_MS :
		       WAIT_FOREVER;
}

void server_run(struct server *server)
{
	server->has_resumed = false;
	api.MHD_run(server->daemon);
}

void server_close(struct server *server)
{
	if (!server)
		return;
	uint64_t deadline_ns = wait_now_ns() + FAREWELL_NS;

	for (server_run(server); server->exchanges && wait_now_ns() < deadline_ns;
	     server_run(server)) {
		int fd;
		uint64_t due_ns = server_watch(server, &fd);

		wait_for(fd, POLLIN, MIN(due_ns, deadline_ns));
	}
	api.MHD_stop_daemon(server->daemon);
	free(server->url);
	free(server);
}
#else
/* Since none can be opened, the others are never called. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

struct error *server_open(const struct server_options *options, struct server **server_out)
{
	return library_absent("libmicrohttpd");
}

void server_close(struct server *server)
{
}

const char *server_url(const struct server *server)
{
	return "";
}

uint64_t server_watch(struct server *server, int *fd_out)
{
	return 0;
}

void server_run(struct server *server)
{
}

bool exchange_may_see_names(const struct exchange *exchange)
{
	(void)exchange;
	return false;
}

const char *exchange_argument(struct exchange *exchange, const char *name)
{
	return NULL;
}

void exchange_answer(struct exchange *exchange, unsigned status, const char *type,
		     const struct buffer *body)
{
}
#endif

void exchange_say(struct exchange *exchange, unsigned status, const char *format, ...)
{
	SCOPED(buffer_deinit) struct buffer line = { 0 };

	SCOPED(mem_drop) char *text = MEM_PRINTF_ARGUMENTS(format);

	text_clean(&line, text, strlen(text));
	buffer_add_byte(&line, '\n');
	exchange_answer(exchange, status, "text/plain; charset=utf-8", &line);
}
